// Package counts reads replica counts from a node's labels.
package counts

import (
	"errors"
	"fmt"
	"maps"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/config"
)

// ErrUnread stands for nil labels.
var ErrUnread = errors.New("the node's labels have not been read from the API server yet")

// BadLabel is a label that is no count.
type BadLabel struct {
	Key, Value string
	// LastGood is the count that stays in use, or 0 if there is none.
	LastGood int
}

func (b BadLabel) Error() string {
	text := fmt.Sprintf("the node label %s=%q is not a number of replicas; set it to a whole number from 1, or remove it", b.Key, b.Value)
	if b.LastGood > 0 {
		text += fmt.Sprintf(" (the last good count, %d, stays in use)", b.LastGood)
	}
	return text
}

// BadLabels are sorted by key.
type BadLabels []BadLabel

// Err returns nil if there are none.
func (all BadLabels) Err() error {
	var errs []error
	for _, bad := range all {
		errs = append(errs, bad)
	}
	return errors.Join(errs...)
}

func parse(key, value string) (int, error) {
	n, err := strconv.ParseInt(value, 10, 32)
	if err != nil || n < 1 {
		return 0, BadLabel{Key: key, Value: value}
	}
	return int(n), nil
}

// Replicas returns an offer's count on a node.
func Replicas(o config.Offer, labels map[string]string) (int, error) {
	value, set := labels[o.ReplicasLabel]
	switch {
	case o.ReplicasLabel != "" && labels == nil:
		return 0, ErrUnread
	case !set:
		return o.Replicas, nil
	}
	return parse(o.ReplicasLabel, value)
}

// Keep returns the labels to judge the rules by. They are the node's, except that a
// replicasLabel that is no count keeps its value from last, the result of the call before.
// It also returns such labels.
func Keep(rules []config.Rule, labels, last map[string]string) (kept map[string]string, bad BadLabels) {
	keys := sets.New[string]()
	for _, r := range rules {
		for _, o := range r.Offers {
			keys.Insert(o.ReplicasLabel)
		}
	}
	kept = maps.Clone(labels)
	for _, key := range sets.List(keys) {
		value, set := labels[key]
		if _, err := parse(key, value); !set || err == nil {
			continue
		}
		lastGood, err := parse(key, last[key])
		if err == nil {
			kept[key] = last[key]
		}
		bad = append(bad, BadLabel{Key: key, Value: value, LastGood: lastGood})
	}
	return kept, bad
}
