package configsync

import (
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
)

// unofferedNames returns the config's fixed names that no node with that revision offers, as after a misspelt from.
// It returns none if no such node has a card.
func (f fleet) unofferedNames(cfg *config.Config, revision string) []string {
	var cards []summary.Card
	for _, p := range f.proxies {
		if p.node.Summary.ConfigRevision == revision {
			cards = append(cards, p.node.Summary.Cards...)
		}
	}
	if len(cards) == 0 {
		return nil
	}
	offered := map[string]bool{}
	for _, c := range cards {
		for _, o := range c.Offers {
			if !isLeaving(cfg, o) {
				offered[o.Name] = true
			}
		}
	}
	return slices.DeleteFunc(manifests.FixedNames(cfg), func(name string) bool { return offered[name] })
}

// isLeaving reports whether an offer is retired, or is moving to a front end on which the config does not give its name.
func isLeaving(cfg *config.Config, o summary.Offer) bool {
	movesAway := o.MovingTo != "" && !manifests.CanGiveVia(cfg, o.Name, o.MovingTo == summary.ViaDRA)
	return o.Kind == summary.Retired || movesAway
}

func describeUnoffered(names []string) string {
	return fmt.Sprintf("No node with this config offers %s yet. That is fine if the nodes for it are still to be added or labelled. "+
		"Otherwise compare the rule's from and selectors with kubectl share-proxy status NODE.", listSome(names))
}
