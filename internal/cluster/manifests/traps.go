package manifests

import (
	"maps"
	"slices"

	"github.com/share-proxy/share-proxy/internal/api"
)

// traps are, by name, the ways in which a pod that can run may still surprise its owner.
type traps struct {
	// sameCard has the other names under which a name's cards are offered, and sameCardViaDRA those of DRA rules.
	sameCard, sameCardViaDRA map[string][]string
	// preemption says how preempting for a name goes wrong.
	preemption map[string]string
	// variables has, for each name that a pod can ask for through DRA, the environment variables that its CDI spec may set.
	variables map[string][]string
}

func trapsOf(resources []resource) traps {
	t := traps{
		sameCard:       map[string][]string{},
		sameCardViaDRA: map[string][]string{},
		preemption:     map[string]string{},
		variables:      map[string][]string{},
	}
	for _, r := range resources {
		for _, other := range resources {
			if shareCards(r, other) {
				t.sameCard[r.name] = append(t.sameCard[r.name], other.name)
			}
			if shareCards(r.only(viaDRA), other) {
				t.sameCardViaDRA[r.name] = append(t.sameCardViaDRA[r.name], other.name)
			}
		}
		if why := preemptionTrap(r); why != "" {
			t.preemption[r.name] = why
		}
		if r.has(byLimitViaDRA) {
			t.variables[r.name] = variablesOf(r.only(byLimitViaDRA))
		}
	}
	return t
}

// shareCards reports whether two offers of one rule feed the two names.
func shareCards(a, b resource) bool {
	return a.name != b.name && a.has(func(f feed) bool {
		return b.has(func(g feed) bool { return f.ruleIndex == g.ruleIndex && f.offerIndex != g.offerIndex })
	})
}

func preemptionTrap(r resource) string {
	switch {
	case r.has(func(f feed) bool { return !f.DRA && byMemory(f) }):
		return "can evict the wrong pods or none, since the scheduler does not see which card has the memory"
	case r.has(func(f feed) bool { return !f.DRA && len(f.rule.Offers) > 1 }):
		return "can evict the wrong pods or none, since its cards are also offered under other names"
	case r.has(countedViaDRA):
		return noPreemption
	}
	return ""
}

const noPreemption = "evicts no pod where that name is offered through DRA"

// leaveToController drops the trap that share-proxy-controller removes: it preempts where the scheduler finds no victims.
func (t traps) leaveToController() {
	maps.DeleteFunc(t.preemption, func(_, why string) bool { return why == noPreemption })
}

func variablesOf(r resource) []string {
	all := []string{api.EnvVisibleDevices, api.EnvResource}
	for _, f := range r.feeds {
		all = slices.AppendSeq(all, maps.Keys(f.Env))
		if f.ReplicaMemoryMiB > 0 {
			all = append(all, api.EnvMemoryMiB, api.EnvSliceMiB)
		}
		if byMemory(f) {
			all = append(all, api.EnvMemoryMiB)
		}
		if hasMemoryLimit(f) {
			all = append(all, api.EnvLimit)
		}
	}
	return union(all)
}
