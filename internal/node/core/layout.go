package core

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/counts"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Layout is what a config makes of a node's devices, before any pod holds one. It is read-only.
type Layout struct {
	// Labels are those that the rules were judged by; nil if none have been given.
	Labels map[string]string
	// BadLabels is set while a replicasLabel is not a valid count.
	BadLabels error
	Cordon    Cordon
	// Idle is the plan of the node without holds.
	Idle *replicas.Plan
	// Published are the devices for DRA, which that plan does not list.
	Published pool.Published
	// WantsDRA is set if a rule with via: dra has taken a device, even if its offers are withheld.
	WantsDRA bool
	// Devices have only the offers that are listed, and Problems explain the rest.
	Devices  []rename.Assignment
	Problems []string
}

// Inputs are what a layout is made of.
type Inputs struct {
	Config *config.Config
	Labels map[string]string
	// Cordon has the entries of the Node's annotation.
	Cordon  []string
	Devices []rename.Device
	// LastLabels and Published are those of the layout before. A label that is not a valid count keeps its last value.
	LastLabels map[string]string
	Published  pool.Published
	// DRAUnusable says why the DRA driver cannot run, if so.
	DRAUnusable error
	// CannotKill has the cause and the fix if the proxy was started without what a kill takes.
	CannotKill string
}

// LayOut is the one path from a config, labels and devices to a plan, for a running proxy and a
// preview alike.
func LayOut(in Inputs) (l Layout) {
	labels, badLabels := counts.Keep(in.Config.Rules, in.Labels, in.LastLabels)
	l.Labels = labels
	l.BadLabels = badLabels.Err()
	in.Devices, l.Cordon = applyCordon(in.Cordon, in.Devices)
	assignments := rename.Assign(in.Config.Rules, l.Labels, in.Devices)
	if in.CannotKill != "" {
		withholdLimitsByKill(assignments, in.CannotKill)
	}

	l.WantsDRA = slices.ContainsFunc(assignments, usesDRA)
	if l.WantsDRA {
		pool.Withhold(assignments, in.DRAUnusable)
		l.Published = in.Published.Next(pool.Offered(assignments))
	} else {
		l.Published = in.Published.Next(nil)
	}
	l.Published.KeepFromPlugin(assignments)

	l.Idle = replicas.New(assignments)
	l.Devices = make([]rename.Assignment, len(in.Devices))
	for i, d := range l.Idle.Occupancy() {
		l.Devices[i] = d.Assignment
	}
	l.Problems = problemsOf(l.Devices, l.Cordon, badLabels)
	return l
}

func problemsOf(devices []rename.Assignment, cordon Cordon, badLabels counts.BadLabels) []string {
	problems := sets.New[string]()
	namedLabels := sets.New[string]()
	for _, d := range devices {
		problems.Insert(d.Problems...)
		namedLabels.Insert(d.BadLabels...)
	}
	if cordon.Problem != "" {
		problems.Insert(cordon.Problem)
	}
	// A label without a last good count is already named by the rule that it stops.
	unnamed := slices.DeleteFunc(slices.Clone(badLabels), func(bad counts.BadLabel) bool { return namedLabels.Has(bad.Key) })
	if err := unnamed.Err(); err != nil {
		problems.Insert(err.Error())
	}
	return sets.List(problems)
}

// withholdLimitsByKill takes off each device the offers whose limit only a kill could hold there.
func withholdLimitsByKill(assignments []rename.Assignment, cannotKill string) {
	pool.WithholdEach(assignments, func(a *rename.Assignment, o config.Offer) string {
		if o.MemoryLimitPercent == 0 || a.Facts.DriverLimits {
			return ""
		}
		return fmt.Sprintf("rules[%d] has %s withheld, since nothing can hold its memoryLimit. The driver cannot: %s. Nor can a kill: %s",
			a.Rule, o.Name, a.Facts.WhyNoLimit, cannotKill)
	})
}

func usesDRA(a rename.Assignment) bool {
	return slices.ContainsFunc(a.Offers, func(o config.Offer) bool { return o.DRA })
}
