package rename

import (
	"slices"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/lib/wildcard"
)

// ruleIndex finds the few rules that could take a device, so that the cost of a plan is not the
// product of its rules and its devices. It may name a rule that does not match, but never leaves
// out one that matches or cannot be judged. An index serves the devices of one class.
type ruleIndex struct {
	// always has the rules that no key narrows.
	always []int
	// byKey has the others, under the texts that their selector looks for.
	byKey map[ruleKey][]int
	// cuts has the lengths of the keys that are the start or the end of an ID.
	cuts []cut
}

// class is what devices must have in common to share an index.
type class struct {
	resource, product string
	nvidia            bool
	// A selector cannot be judged without its fact, so no key narrows it then.
	knowsPCI, knowsIndex, knowsCard bool
}

type ruleKey struct {
	field keyField
	text  string
}

type keyField int

const (
	idStart keyField = iota
	idEnd
	pciIdentity
	cardIndex
)

type cut struct {
	field  keyField
	length int
}

func classOf(d Device) class {
	f := d.Facts
	return class{
		resource:   d.Resource,
		product:    f.Product,
		nvidia:     d.isNVIDIA(),
		knowsPCI:   f.PCIModel != "" && f.PCIAddress != "",
		knowsIndex: f.Index != nil,
		knowsCard:  !d.lacksParent(),
	}
}

// newRuleIndex indexes the rules for the class of d. onNode has the verdict of each rule's nodes.
func newRuleIndex(rules []config.Rule, onNode []verdict, d Device) *ruleIndex {
	x := &ruleIndex{byKey: map[ruleKey][]int{}}
	c := classOf(d)
	for i, r := range rules {
		if onNode[i] == no || !wildcard.MatchAny(r.From, d.Resource) || matchDevice(config.Devices{Product: r.Devices.Product}, d, 0) == no {
			continue
		}
		if !c.knowsIndex && !c.nvidia && (r.Devices.Indexes != nil || r.Devices.MIGIndexes != nil) {
			continue // only NVIDIA's devices have an index
		}
		keys := c.keysOf(r.Devices)
		if keys == nil {
			x.always = append(x.always, i)
		}
		for _, key := range keys {
			x.byKey[key] = append(x.byKey[key], i)
			at := cut{field: key.field, length: len(key.text)}
			if key.field <= idEnd && !slices.Contains(x.cuts, at) {
				x.cuts = append(x.cuts, at)
			}
		}
	}
	return x
}

// keysOf returns keys of which a device must have one to match, or nil if there are none such.
func (c class) keysOf(want config.Devices) (keys []ruleKey) {
	switch {
	case want.IDs != nil && (c.knowsCard || !slices.ContainsFunc(want.IDs, mayNameCard)):
		for _, pattern := range want.IDs {
			start, _, _ := strings.Cut(pattern, "*")
			if end := pattern[strings.LastIndex(pattern, "*")+1:]; len(end) > len(start) {
				keys = append(keys, ruleKey{field: idEnd, text: end})
			} else {
				keys = append(keys, ruleKey{field: idStart, text: start})
			}
		}
	case want.PCI != nil && c.knowsPCI:
		for _, identity := range want.PCI {
			keys = append(keys, ruleKey{field: pciIdentity, text: identity})
		}
	case want.Indexes != nil && c.knowsIndex:
		for _, index := range want.Indexes {
			keys = append(keys, ruleKey{field: cardIndex, text: strconv.Itoa(index)})
		}
	}
	return keys
}

// first returns the earliest rule for which judge does not say no, or -1.
func (x *ruleIndex) first(d Device, judge func(rule int) verdict) (rule int, v verdict) {
	rule = -1
	v = no
	try := func(candidates []int) {
		for _, i := range candidates {
			if rule >= 0 && i >= rule {
				return
			}
			if w := judge(i); w != no {
				rule = i
				v = w
			}
		}
	}
	for _, id := range d.aliases() {
		for _, at := range x.cuts {
			if at.length > len(id) {
				continue
			}
			text := id[:at.length]
			if at.field == idEnd {
				text = id[len(id)-at.length:]
			}
			try(x.byKey[ruleKey{field: at.field, text: text}])
		}
	}
	try(x.byKey[ruleKey{field: pciIdentity, text: d.Facts.PCIModel}])
	try(x.byKey[ruleKey{field: pciIdentity, text: d.Facts.PCIAddress}])
	if d.Facts.Index != nil {
		try(x.byKey[ruleKey{field: cardIndex, text: strconv.Itoa(*d.Facts.Index)}])
	}
	try(x.always)
	return rule, v
}
