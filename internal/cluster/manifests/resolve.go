package manifests

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wildcard"
)

// resource is a name that pods can ask for, with every offer that may feed it on some node.
type resource struct {
	name  string
	feeds []feed
	// passesThrough is set if a vendor may list the name itself, for devices that no rule takes.
	passesThrough bool
	// elsewhere is set if nodes without this config offer the name too. It then also passes through.
	elsewhere bool
}

// feed is an offer, with the rule that makes it and its place in the config.
type feed struct {
	config.Offer
	rule                  *config.Rule
	ruleIndex, offerIndex int
	// converted is set on a memory offer under DRA if a limit on its name becomes a claim.
	converted bool
}

// vendorNames are listed by well-known plugins, even on a cluster whose config does not mention them.
var vendorNames = []string{
	"nvidia.com/gpu", "nvidia.com/mig-*",
	"amd.com/gpu", "amd.com/*px_nps*",
	"gpu.intel.com/i915", "gpu.intel.com/xe", "npu.intel.com/accel",
}

// IsWellKnown reports whether the plugin of NVIDIA, AMD or Intel may list this name itself.
func IsWellKnown(name string) bool { return wildcard.MatchAny(vendorNames, name) }

func (r resource) has(is func(feed) bool) bool { return slices.ContainsFunc(r.feeds, is) }

func (r resource) all(is func(feed) bool) bool { return len(r.only(is).feeds) == len(r.feeds) }

// only returns the resource without the feeds that fail the test.
func (r resource) only(keep func(feed) bool) resource {
	r.feeds = slices.DeleteFunc(slices.Clone(r.feeds), func(f feed) bool { return !keep(f) })
	return r
}

func viaDRA(f feed) bool        { return f.DRA }
func memoryViaDRA(f feed) bool  { return f.DRA && f.MemoryUnitMiB > 0 }
func countedViaDRA(f feed) bool { return f.DRA && f.MemoryUnitMiB == 0 }

// resolve returns, sorted, the names that the rules spell out and those that the user has added.
func resolve(rules []config.Rule, added []string) (resources []resource, err error) {
	all := slices.Clone(added)
	for _, r := range rules {
		for _, o := range r.Offers {
			all = append(all, slices.DeleteFunc(patterns(r, o), needsNode)...)
		}
	}
	slices.Sort(all)
	for _, name := range slices.Compact(all) {
		r := resource{name: name, feeds: feedsOf(rules, name), passesThrough: passesThrough(rules, name)}
		if bad := api.CheckResource(name); bad != nil {
			err = errors.Join(err, fmt.Errorf("--name: %w", bad))
		} else if len(r.feeds) > 0 {
			resources = append(resources, r)
		} else if slices.Contains(added, name) {
			err = errors.Join(err, fmt.Errorf("--name: no offer of the config can give the name %s; "+
				"write it as share-proxy status shows it on a node", name))
		}
	}
	return resources, err
}

func markElsewhere(resources []resource, names []string) {
	for i, r := range resources {
		if slices.Contains(names, r.name) {
			resources[i].elsewhere = true
			resources[i].passesThrough = true
		}
	}
}

// CanGive reports whether an offer of the config can give a name.
func CanGive(cfg *config.Config, name string) bool { return len(feedsOf(cfg.Rules, name)) > 0 }

// CanGiveVia is like [CanGive] for one front end: DRA, or else the device plugin API.
func CanGiveVia(cfg *config.Config, name string, dra bool) bool {
	return slices.ContainsFunc(feedsOf(cfg.Rules, name), func(f feed) bool { return f.DRA == dra })
}

// FixedNames returns, sorted, the names that the config's offers give without a wildcard or {product}.
func FixedNames(cfg *config.Config) (names []string) {
	spelledOut, _ := resolve(cfg.Rules, nil) // only an added name can be wrong
	for _, r := range spelledOut {
		names = append(names, r.name)
	}
	return names
}

// NamesFromNodes returns, sorted, those of some names that belong in [Options.Names]: an offer can give
// them through a wildcard or {product}, and a DeviceClass can serve them if they need one.
func NamesFromNodes(cfg *config.Config, names []string) []string {
	fixed := FixedNames(cfg)
	return slices.DeleteFunc(union(names), func(name string) bool {
		r := resource{name: name, feeds: feedsOf(cfg.Rules, name)}
		known := slices.Contains(fixed, name)
		return known || api.CheckResource(name) != nil || len(r.feeds) == 0 || (r.has(viaDRA) && checkClass(r) != nil)
	})
}

// patterns returns an offer's names as the config writes them.
func patterns(r config.Rule, o config.Offer) []string {
	if o.Name != "" {
		return []string{o.Name}
	}
	return slices.Clone(r.From)
}

func needsNode(pattern string) bool {
	return strings.Contains(pattern, "*") || strings.Contains(pattern, api.PlaceholderProduct)
}

func feedsOf(rules []config.Rule, name string) (feeds []feed) {
	taken := false // whether earlier rules leave no device that the vendor lists under this name
	listed := vendorMayList(rules, name)
	offered := offeredAs(rules, name)
	for i, r := range rules {
		takesName := listed && !taken && wildcard.MatchAny(r.From, name)
		for j, o := range r.Offers {
			keepsName := o.Name == "" && takesName
			givesName := o.Name != "" && o.Name == offered
			if keepsName || givesName {
				feeds = append(feeds, feed{Offer: o, rule: &rules[i], ruleIndex: i, offerIndex: j})
			}
		}
		taken = taken || takesAll(r, name)
	}
	return feeds
}

// offeredAs returns the name as an offer writes it. That is the name itself if the config spells it out. Otherwise it is
// the longest name with {product} that can become it, so t4-memory comes from {product}-memory and not from {product}.
func offeredAs(rules []config.Rule, name string) (best string) {
	if isVendorsName(rules, name) {
		return name
	}
	for _, r := range rules {
		for _, o := range r.Offers {
			if o.Name == name {
				return name
			}
			if len(o.Name) > len(best) && canBecome(o.Name, name) {
				best = o.Name
			}
		}
	}
	return best
}

// isVendorsName reports whether the name is a well-known plugin's, or is spelt out in a rule's from.
func isVendorsName(rules []config.Rule, name string) bool {
	spellsOut := func(r config.Rule) bool { return slices.Contains(r.From, name) }
	return IsWellKnown(name) || slices.ContainsFunc(rules, spellsOut)
}

// vendorMayList reports whether a vendor's plugin may list this name itself. A match with a wildcard in from
// counts only if no offer spells the name out.
func vendorMayList(rules []config.Rule, name string) bool {
	if isVendorsName(rules, name) {
		return true
	}
	matches := func(r config.Rule) bool { return wildcard.MatchAny(r.From, name) }
	return offeredAs(rules, name) != name && slices.ContainsFunc(rules, matches)
}

func passesThrough(rules []config.Rule, name string) bool {
	return vendorMayList(rules, name) && !slices.ContainsFunc(rules, func(r config.Rule) bool { return takesAll(r, name) })
}

// takesAll reports whether a rule takes every device of a vendor's resource, on every node.
func takesAll(r config.Rule, resource string) bool {
	return r.Nodes == nil && reflect.ValueOf(r.Devices).IsZero() && wildcard.MatchAny(r.From, resource)
}

// canBecome reports whether some product turns an offer's name into this one.
func canBecome(offered, name string) bool {
	before, _, hasProduct := strings.Cut(offered, api.PlaceholderProduct)
	if !hasProduct || !strings.HasPrefix(name, before) {
		return offered == name
	}
	for end := len(before) + 1; end <= len(name); end++ {
		product := name[len(before):end]
		if api.Slug(product) == product && strings.ReplaceAll(offered, api.PlaceholderProduct, product) == name {
			return true
		}
	}
	return false
}

// unresolved describes the offers whose names only a node knows, and of which none has been added.
func unresolved(rules []config.Rule, added []string) (notes []string) {
	for i, r := range rules {
		for j, o := range r.Offers {
			open := slices.DeleteFunc(patterns(r, o), func(p string) bool { return !needsNode(p) })
			feedsIt := func(name string) bool {
				return slices.ContainsFunc(feedsOf(rules, name), func(f feed) bool { return f.ruleIndex == i && f.offerIndex == j })
			}
			if len(open) == 0 || slices.ContainsFunc(added, feedsIt) {
				continue
			}
			lack := "the policies do not cover them"
			if o.DRA {
				lack = "they get no DeviceClass, and no pod can have them"
			}
			notes = append(notes, fmt.Sprintf("only a node knows the names of rules[%d].offer[%d] (%s), so %s; "+
				"add each with --name, as share-proxy status shows it", i, j, strings.Join(open, ", "), lack))
		}
	}
	return notes
}
