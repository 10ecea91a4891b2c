package configsync

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/paged"
)

// findingsAnnotation keeps the findings on each generated object, for a later run that cannot see every node.
const findingsAnnotation = api.Prefix + "from-nodes"

// findings are what the nodes have told of the cluster.
type findings struct {
	// LargestCardMiB is 0 if it is not known.
	LargestCardMiB int64 `json:"largestCardMiB,omitempty"`
	// Overridden is set if the config has a deviceMemory. The size may then be that, and is of no use under another config.
	Overridden bool `json:"overridden,omitempty"`
	// Names come from wildcards or {product}.
	Names []string `json:"names,omitempty"`
}

// learn combines the summaries with the last run's findings. The doubt says why a larger card may exist, if so.
func (j *job) learn(f fleet, last findings) (found findings, doubt string) {
	// A name stays for as long as the config can give it, since its nodes may only be scaled to zero.
	names := slices.Clone(last.Names)
	var unknown []string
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
		found.LargestCardMiB = max(found.LargestCardMiB, largestCard(s))
		names = append(names, offeredNames(s)...)
	}
	found.Names = manifests.NamesFromNodes(j.config, names)
	found.Overridden = slices.ContainsFunc(j.config.Rules, func(r config.Rule) bool { return r.DeviceMemoryMiB > 0 })
	switch {
	case len(unknown) > 0:
		doubt = "the cards of " + listSome(unknown) + " are not known"
	case f.missing() > 0 || !f.observed:
		doubt = "some nodes have no proxy yet"
	case found.LargestCardMiB == 0:
		doubt = "no node has a card of a known size"
	default:
		return found, ""
	}
	if last.LargestCardMiB == 0 || last.Overridden {
		found.LargestCardMiB = 0
	} else {
		found.LargestCardMiB = max(found.LargestCardMiB, last.LargestCardMiB)
	}
	return found, doubt
}

// addOtherNodes counts the cards of other releases too. They may offer the same names, and a policy judges every pod.
func (j *job) addOtherNodes(ctx context.Context, found findings, own fleet) (findings, error) {
	if found.LargestCardMiB == 0 {
		return found, nil
	}
	err := paged.Each(ctx, j.client.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) {
		if _, isOwn := own.proxies[node.Name]; !isOwn {
			found.LargestCardMiB = max(found.LargestCardMiB, largestCard(nodes.Read(node).Summary))
		}
	})
	if err != nil {
		return findings{}, fmt.Errorf("list the nodes: %w", err)
	}
	return found, nil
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

func describeLargestCard(found findings, doubt string) string {
	const fix = "Run helm upgrade again later, or set configSync.largestCard."
	switch {
	case doubt == "":
		return fmt.Sprintf("The largest card has %d MiB. After adding a larger one, run helm upgrade again.", found.LargestCardMiB)
	case found.LargestCardMiB > 0:
		return fmt.Sprintf("The largest card known so far has %d MiB, but %s. %s", found.LargestCardMiB, doubt, fix)
	}
	return fmt.Sprintf("The policies check no sizes, since %s. %s", doubt, fix)
}
