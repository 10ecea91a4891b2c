package core

import (
	"maps"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/util/counts"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Layout is what a config makes of a node's devices, before any pod holds one. It is read-only.
type Layout struct {
	// Labels are those that the rules were judged by; nil if none have been given.
	Labels map[string]string
	// BadLabels is set while a replicasLabel is not a valid count.
	BadLabels error
	// Idle is the plan of the node without holds.
	Idle *replicas.Plan
	// Devices have only the offers that are listed, and Problems explain the rest.
	Devices  []rename.Assignment
	Problems []string
}

// LayOut is the one path from a config, labels and devices to a plan, for a running proxy and a
// preview alike. A label that is not a valid count keeps its value from lastLabels.
func LayOut(cfg *config.Config, labels, lastLabels map[string]string, devices []rename.Device) (l Layout) {
	l.Labels, l.BadLabels = counts.Keep(cfg.Rules, labels, lastLabels)
	l.Idle = replicas.New(rename.Assign(cfg.Rules, l.Labels, devices))
	l.Devices = make([]rename.Assignment, len(devices))
	problems := map[string]bool{}
	for i, u := range l.Idle.Usage() {
		l.Devices[i] = u.Assignment
		for _, problem := range u.Problems {
			problems[problem] = true
		}
	}
	l.Problems = slices.Sorted(maps.Keys(problems))
	if l.BadLabels != nil {
		// A label without a last good count is already named by the rule that it stops.
		text := l.BadLabels.Error()
		if !slices.ContainsFunc(l.Problems, func(problem string) bool { return strings.HasSuffix(problem, text) }) {
			l.Problems = append(l.Problems, text)
		}
	}
	return l
}
