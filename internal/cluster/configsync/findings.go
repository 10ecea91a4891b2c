package configsync

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
)

// findingsAnnotation keeps the findings on each generated object, for a later run that cannot see every node.
const findingsAnnotation = api.Prefix + "from-nodes"

const findingsVersion = 1

// storedFindings is the annotation's format.
type storedFindings struct {
	Version int `json:"version"`
	findings
}

// parseFindings takes a damaged annotation, or one of another version, for empty findings.
func parseFindings(text string) findings {
	var stored storedFindings
	if json.Unmarshal([]byte(text), &stored) != nil || stored.Version != findingsVersion {
		return findings{}
	}
	return stored.findings
}

// findings are what the nodes have told of the cluster. They outlast a node, whose pool may only be scaled to zero:
// if a policy rejected that pool's pods, no autoscaler would bring it back.
type findings struct {
	// LargestCardMiB is the most that any run has seen since the chart's values last gave a size.
	LargestCardMiB int64 `json:"largestCardMiB,omitempty"`
	// Complete is set once that size was given, or a run has seen every node with no deviceMemory hiding a card's own.
	Complete bool `json:"complete,omitempty"`
	// Names come from wildcards or {product}.
	Names []string `json:"names,omitempty"`
	// Elsewhere has the config's names that nodes outside the release offer too, each with one such node.
	Elsewhere map[string]string `json:"elsewhere,omitempty"`

	// doubt says why this run may have missed a larger card, if so.
	doubt string
}

// limitMiB is the size above which to reject a request, or 0 if none is certain enough.
func (f findings) limitMiB() int64 {
	if f.doubt != "" && !f.Complete {
		return 0
	}
	return f.LargestCardMiB
}

// learn combines what the nodes say with the last run's findings.
func (j *job) learn(f fleet, all clusterNodes, last findings) (found findings) {
	// A name stays for as long as the config can give it.
	names := slices.Clone(last.Names)
	var unknown []string
	var ownLargestMiB int64
	for name, p := range f.proxies {
		s := p.node.Summary
		// Under another config, a summary has other names, and perhaps another deviceMemory.
		if s.ConfigRevision != j.revision {
			unknown = append(unknown, name)
			continue
		}
		if !describesCards(s) && !p.node.NoGPU() {
			unknown = append(unknown, name)
		}
		ownLargestMiB = max(ownLargestMiB, largestCard(s))
		names = append(names, offeredNames(s)...)
	}
	found.Names = manifests.NamesFromNodes(j.config, names)
	found.Elsewhere = all.namesOutside(f, j.config, last.Elsewhere)
	if j.Given.LargestCardMiB > 0 {
		found.LargestCardMiB = j.Given.LargestCardMiB
		found.Complete = true
		return found
	}

	switch {
	case len(unknown) > 0:
		found.doubt = "the cards of " + listSome(unknown) + " are not known"
	case f.missing() > 0 || !f.observed:
		found.doubt = "some nodes have no proxy yet"
	case ownLargestMiB == 0:
		found.doubt = "no node has a card of a known size"
	}
	overridden := slices.ContainsFunc(j.config.Rules, func(r config.Rule) bool { return r.DeviceMemoryMiB > 0 })
	found.Complete = last.Complete || (found.doubt == "" && !overridden)
	found.LargestCardMiB = max(ownLargestMiB, all.largestCardOutside(f), last.LargestCardMiB)
	return found
}

// largestCard is the usable memory, or a rule's deviceMemory, since a summary has the size that a card is offered with.
func largestCard(s summary.Node) (mib int64) {
	for _, c := range s.Cards {
		mib = max(mib, c.MemoryMiB)
	}
	return mib
}

func offeredNames(s summary.Node) (names []string) {
	for _, c := range s.Cards {
		for _, o := range c.Offers {
			if o.Kind != summary.Retired {
				names = append(names, o.Name)
			}
		}
	}
	return names
}

// usesSizes reports whether the largest card makes a difference to the policies.
func usesSizes(cfg *config.Config) bool {
	bySize := func(o config.Offer) bool { return o.MemoryUnitMiB > 0 || (o.DRA && o.ReplicaMemoryMiB > 0) }
	return slices.ContainsFunc(cfg.Rules, func(r config.Rule) bool { return slices.ContainsFunc(r.Offers, bySize) })
}

func describeLargestCard(found findings) string {
	const fix = "Run helm upgrade again later, or set configSync.largestCard."
	switch {
	case found.doubt == "":
		return fmt.Sprintf("The largest card seen so far has %d MiB. After adding a larger one, run helm upgrade again. "+
			"Only configSync.largestCard lowers it.", found.LargestCardMiB)
	case found.limitMiB() > 0:
		return fmt.Sprintf("The largest card seen so far has %d MiB, but %s. %s", found.LargestCardMiB, found.doubt, fix)
	}
	return fmt.Sprintf("The policies check no sizes, since %s. %s", found.doubt, fix)
}
