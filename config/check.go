package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/wildcard"
)

// checkRules finds the mistakes that show only when rules and offers are compared.
func checkRules(rules []placedRule) {
	type first struct {
		Offer
		at value
	}
	byName := map[string]first{}
	var catchAlls []placedRule
	for _, r := range rules {
		if r.flawed {
			continue
		}
		if i := slices.IndexFunc(catchAlls, r.isShadowedBy); i >= 0 {
			r.at.Failf("can never match, because %s takes all its devices first; move it above that one, or remove it",
				catchAlls[i].at.Path())
		} else if r.Nodes == nil && reflect.ValueOf(r.Devices).IsZero() && len(catchAlls) < maxCompared {
			catchAlls = append(catchAlls, r)
		}
		checkKinds(r)
		for i, o := range r.Offers {
			for _, name := range r.namesOf(o) {
				f, seen := byName[name]
				if !seen {
					byName[name] = first{Offer: o, at: r.offersAt[i]}
				} else if key := difference(f.Offer, o); key != "" {
					r.offersAt[i].Failf("offers %s with a different %s than %s does; offers of one name may differ only in "+
						"replicas, replicasLabel and overuse, so make them agree or choose another name", name, key, f.at.Path())
				}
			}
		}
	}
}

// maxCompared bounds the search for shadowed rules, which would otherwise be quadratic in a huge file.
const maxCompared = 64

func (r placedRule) isShadowedBy(earlier placedRule) bool {
	patterns := earlier.From[:min(len(earlier.From), maxCompared)]
	return !slices.ContainsFunc(r.From, func(from string) bool { return !wildcard.MatchAny(patterns, from) })
}

// namesOf returns the names that o feeds, as far as they are known without a node.
func (r Rule) namesOf(o Offer) []string {
	if o.Name != "" {
		return []string{o.Name}
	}
	return slices.DeleteFunc(slices.Clone(r.From), func(from string) bool { return strings.Contains(from, "*") })
}

func checkKinds(r placedRule) {
	kinds := map[device.Kind]value{}
	taken := map[string]value{}
	for i, o := range r.Offers {
		at := r.offersAt[i]
		if other, ok := kinds[o.kind()]; ok && o.kind() != device.Replicas {
			at.Failf("is a second %s offer after %s, and a device has at most one of each kind; remove one", o.kind(), other.Path())
		} else if ok && !o.DRA {
			at.Failf("is a second replicas offer after %s, and a device can have several only under \"via: dra\"; remove one", other.Path())
		}
		kinds[o.kind()] = at
		for _, name := range append(r.namesOf(o), o.Name) {
			if other, ok := taken[name]; ok && other != at {
				at.Failf("has the same name as %s; give each offer of a rule a name of its own", other.Path())
				break
			}
			taken[name] = at
		}
	}
}

// kind is that of an offer as written. One with a replicasLabel may be shared on some node, and
// slices count as replicas.
func (o Offer) kind() device.Kind {
	return device.KindOf(o.Replicas != 1 || o.ReplicasLabel != "", o.MemoryUnitMiB, 0)
}

// difference names a key in which two offers of one name disagree.
func difference(a, b Offer) string {
	switch {
	case a.MemoryUnitMiB != b.MemoryUnitMiB:
		return "memoryUnit"
	case a.ReplicaMemoryMiB != b.ReplicaMemoryMiB:
		return "replicaMemory"
	case a.Packed != b.Packed:
		return "policy"
	case a.MaxPerContainer != b.MaxPerContainer:
		return "maxPerContainer"
	case a.RequireDistinct != b.RequireDistinct:
		return "requireDistinct"
	case a.MemoryLimitPercent != b.MemoryLimitPercent:
		return "memoryLimit"
	case a.MemoryOverheadMiB != b.MemoryOverheadMiB:
		return "memoryOverhead"
	case !maps.Equal(a.Env, b.Env):
		return "env"
	}
	return ""
}
