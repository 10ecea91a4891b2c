// Package counts reads replica counts from a node's labels.
package counts

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/share-proxy/share-proxy/config"
)

// ErrUnread stands for nil labels.
var ErrUnread = errors.New("the node's labels have not been read from the API server yet")

// Bad describes a label that is no count.
func Bad(key, value string) error {
	return fmt.Errorf("the node label %s=%q is not a number of replicas; set it to a whole number from 1, or remove it", key, value)
}

func parse(key, value string) (int, error) {
	n, err := strconv.ParseInt(value, 10, 32)
	if err != nil || n < 1 {
		return 0, Bad(key, value)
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
// The error describes such labels; the result is usable all the same.
func Keep(rules []config.Rule, labels, last map[string]string) (map[string]string, error) {
	kept, bad := maps.Clone(labels), map[string]error{}
	for _, r := range rules {
		for _, o := range r.Offers {
			key := o.ReplicasLabel
			value, set := labels[key]
			if _, err := parse(key, value); set && err != nil {
				if n, lastErr := parse(key, last[key]); lastErr == nil {
					kept[key], err = last[key], fmt.Errorf("%w (the last good count, %d, stays in use)", err, n)
				}
				bad[key] = err
			}
		}
	}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(bad)) {
		errs = append(errs, bad[key])
	}
	return kept, errors.Join(errs...)
}
