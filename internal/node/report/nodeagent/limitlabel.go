package nodeagent

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
)

// This file decides on [api.MemoryLimitLabel]. Rules can select on it, so it changes only on evidence.

// limitLabelPatch brings the label in line. While the inventory may lack cards, only a card
// that cannot hold a limit changes it.
func limitLabelPatch(node *corev1.Node, settings config.Node, inventory facts.Inventory, mayLackCards bool) (p patch) {
	allKnownCan := limitingCards(inventory) == len(inventory.Cards)
	want := map[string]string{}
	switch {
	case !settings.Facts || !allKnownCan:
	case mayLackCards || inventory.Partial:
		return p
	case len(inventory.Cards) > 0:
		want[api.MemoryLimitLabel] = string(status.HeldByDriver)
	}
	p.Metadata.Labels = diff(node.Labels, want, func(key string) bool { return key == api.MemoryLimitLabel })
	return p
}

// limitingCards counts the cards whose driver can hold a limit on each of their devices, MIG devices included.
func limitingCards(inventory facts.Inventory) (count int) {
	cannot := map[string]bool{} // by card
	for id, f := range inventory.ByID {
		card := cmp.Or(f.PCIAddress, f.Parent, id)
		cannot[card] = cannot[card] || !f.DriverLimits
	}
	for card := range cannot {
		if !cannot[card] {
			count++
		}
	}
	return count
}

// labelledCards counts the cards that a Node's product labels tell of.
func labelledCards(node *corev1.Node) (count int) {
	for key, value := range node.Labels {
		if n, err := strconv.Atoi(value); err == nil && strings.HasPrefix(key, api.ProductLabelPrefix) {
			count += n
		}
	}
	return count
}
