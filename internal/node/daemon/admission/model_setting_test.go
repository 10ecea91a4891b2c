package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pgregory.net/rapid"
)

// modelCard is a piece of hardware, whether or not its vendor lists it at the moment.
type modelCard struct {
	id, resource string
	vendor       int
	numa         []int64
	gib          int
	// shareOf is set if the ID is one of the vendor's own shares of that card.
	shareOf string
}

// hardware is the same for the shares of one card.
func (c modelCard) hardware() string { return cmp.Or(c.shareOf, c.id) }

// shares returns every ID that the vendor lists for c's card.
func (c modelCard) shares() []modelCard {
	return slices.DeleteFunc(slices.Clone(modelCards), func(other modelCard) bool { return other.hardware() != c.hardware() })
}

const (
	modelNVIDIA = iota
	modelIntel
)

var modelCards = []modelCard{
	{"GPU-a", "nvidia.com/gpu", modelNVIDIA, []int64{0}, 4, ""},
	{"GPU-b", "nvidia.com/gpu", modelNVIDIA, []int64{1}, 6, ""},
	modelPartitions[0], modelPartitions[1],
	{"card0-0", "gpu.intel.com/i915", modelIntel, nil, 5, ""},
	{"card::x", "gpu.intel.com/i915", modelIntel, []int64{1}, 2, ""},
	{"card1-0", "gpu.intel.com/i915", modelIntel, nil, 3, "card1"},
	{"card1-1", "gpu.intel.com/i915", modelIntel, nil, 3, "card1"},
}

// modelPartitions are two layouts of one card. Only one exists at a time.
var modelPartitions = [2]modelCard{
	{"MIG-c", "nvidia.com/mig-1g.4gb", modelNVIDIA, []int64{0, 1}, 4, ""},
	{"MIG-d", "nvidia.com/mig-2g.6gb", modelNVIDIA, []int64{0, 1}, 6, ""},
}

// modelCardOf returns the card behind one of the kubelet's IDs.
func modelCardOf(id string) (modelCard, bool) {
	for _, c := range modelCards {
		index, shared := strings.CutPrefix(id, c.id+"::")
		if _, err := strconv.Atoi(index); id == c.id || shared && err == nil {
			return c, true
		}
	}
	return modelCard{}, false
}

const (
	modelWhole   = "example.com/whole"
	modelShared  = "example.com/shared"
	modelStrict  = "example.com/strict" // packed, with requireDistinct and maxPerContainer
	modelSliced  = "example.com/sliced" // replicaMemory, in slices of the setting's size
	modelSliced2 = "example.com/cut"    // the same, in the other size
	modelMemory  = "example.com/memory"
	modelMemory2 = "example.com/vram"
	modelOwnName = "the vendor's"

	modelStrictMax = 2
)

// modelSetting is everything that an administrator decides: the config and the node's labels.
type modelSetting struct {
	rules    [3]modelRule
	unitGiB  int
	sliceGiB int  // 1 or 2
	packed   bool // the policy of the memory offers
	inPool   bool
	count    int // the replicas label, or 0 for none
}

// sliceOf returns the size of a name's slices in GiB, or 0 if it has none.
func (s modelSetting) sliceOf(name string) int {
	switch {
	case strings.HasPrefix(name, modelSliced):
		return s.sliceGiB
	case strings.HasPrefix(name, modelSliced2):
		return 3 - s.sliceGiB
	}
	return 0
}

func modelIsStrict(name string) bool { return strings.HasPrefix(name, modelStrict) }

func modelIsMemory(name string) bool {
	return strings.HasPrefix(name, modelMemory) || strings.HasPrefix(name, modelMemory2)
}

// modelRule has a name for each kind of offer that it makes.
type modelRule struct {
	cards                 []string
	poolOnly, labelled    bool
	whole, shared, memory string
	replicas, gib         int
	viaDRA                bool
	// second is one more name for replicas or slices, which only DRA can offer.
	second string
}

// sharedNames returns the names of the rule's replicas and slices.
func (r modelRule) sharedNames() []string {
	if r.viaDRA && r.second != r.shared {
		return []string{r.shared, r.second}
	}
	return []string{r.shared}
}

type modelKind string

const (
	modelExclusive modelKind = "exclusive"
	modelReplica   modelKind = "replica"
	modelSlice     modelKind = "slice"
	modelUnit      modelKind = "memory"
	modelShare     modelKind = "vendor's share"
)

// modelOffer is one way in which a card can be had.
type modelOffer struct {
	name string
	kind modelKind
	// unitGiB is the size of a memory unit or a slice, and cardGiB the size that the rule gives the card.
	slots, unitGiB, cardGiB int
	viaDRA                  bool
}

// offers is the model's own reading of the rules. A card that its vendor shares is offered once, under
// its first ID, if a rule divides it; otherwise each of its IDs is one share.
func (s modelSetting) offers(c modelCard) []modelOffer {
	offers := s.offersOfID(c)
	if c.shareOf == "" {
		return offers
	}
	for _, share := range c.shares() {
		divided := s.offersOfID(share)
		if !slices.ContainsFunc(divided, func(o modelOffer) bool { return o.kind != modelExclusive }) {
			continue
		} else if c.id == c.shares()[0].id {
			return divided
		}
		return nil
	}
	for i := range offers {
		offers[i].kind = modelShare
	}
	return offers
}

func (s modelSetting) offersOfID(c modelCard) (offers []modelOffer) {
	var r modelRule // the one that takes the card
	add := func(name string, kind modelKind, slots, unitGiB int) {
		if name == modelOwnName {
			name = c.resource
		}
		if kind == modelReplica && slots == 1 {
			kind = modelExclusive
		}
		if name != "" {
			offers = append(offers, modelOffer{name, kind, slots, unitGiB, cmp.Or(r.gib, c.gib), r.viaDRA})
		}
	}
	for _, r = range s.rules {
		if !slices.Contains(r.cards, c.id) || r.poolOnly && !s.inPool {
			continue
		}
		if r.labelled {
			r.replicas = cmp.Or(s.count, r.replicas)
		}
		add(r.whole, modelExclusive, 1, 0)
		for _, name := range r.sharedNames() {
			if gib := s.sliceOf(name); gib > 0 {
				add(name, modelSlice, cmp.Or(r.gib, c.gib)/gib, gib)
			} else {
				add(name, modelReplica, r.replicas, 0)
			}
		}
		add(r.memory, modelUnit, cmp.Or(r.gib, c.gib)/s.unitGiB, s.unitGiB)
		return offers
	}
	r = modelRule{}
	add(modelOwnName, modelExclusive, 1, 0)
	return offers
}

func (s modelSetting) labels() map[string]string {
	labels := map[string]string{"pool": strconv.FormatBool(s.inPool)}
	if s.count > 0 {
		labels["replicas"] = strconv.Itoa(s.count)
	}
	return labels
}

func (s modelSetting) yaml() string {
	text := "version: v1\nrules:\n"
	for _, r := range s.rules {
		text += fmt.Sprintf("- {from: '*', devices: {ids: ['%s']}", strings.Join(r.cards, "', '"))
		if r.poolOnly {
			text += ", nodes: pool=true"
		}
		if r.gib > 0 {
			text += fmt.Sprintf(", deviceMemory: %dGi", r.gib)
		}
		if r.viaDRA {
			text += ", via: dra"
		}
		var offers []string
		add := func(name, keys string) {
			if modelIsStrict(name) {
				keys += fmt.Sprint(", policy: packed, requireDistinct: true, maxPerContainer: ", modelStrictMax)
			}
			if name == modelOwnName {
				offers = append(offers, "{"+keys+"}")
			} else if name != "" {
				offers = append(offers, "{name: "+name+", "+keys+"}")
			}
		}
		add(r.whole, "replicas: 1")
		for _, name := range r.sharedNames() {
			switch {
			case s.sliceOf(name) > 0:
				add(name, fmt.Sprintf("replicaMemory: %dGi", s.sliceOf(name)))
			case r.labelled:
				add(name, fmt.Sprint("replicasLabel: replicas, replicas: ", r.replicas))
			default:
				add(name, fmt.Sprint("replicas: ", r.replicas))
			}
		}
		policy := map[bool]string{false: "least-used", true: "packed"}[s.packed]
		add(r.memory, fmt.Sprintf("memoryUnit: %dGi, policy: %s", s.unitGiB, policy))
		text += ", offer: [" + strings.Join(offers, ", ") + "]}\n"
	}
	return text
}

// modelPick draws evenly. Rapid's own choices lean to the first, which would starve the rest.
func modelPick[T any](t *rapid.T, label string, among ...T) T {
	n := 0
	for range 10 {
		if n *= 2; rapid.Bool().Draw(t, label) {
			n++
		}
	}
	return among[n%len(among)]
}

func modelDrawRule(t *rapid.T) modelRule {
	r := modelRule{
		poolOnly: modelPick(t, "poolOnly", false, false, true),
		labelled: modelPick(t, "labelled", false, true),
		whole:    modelPick(t, "whole", "", "", modelOwnName, modelWhole),
		shared:   modelPick(t, "shared", "", modelShared, modelShared, modelShared, modelStrict, modelStrict, modelOwnName, modelWhole, modelSliced, modelSliced, modelSliced2),
		memory:   modelPick(t, "memory", "", "", modelMemory, modelMemory, modelMemory, modelMemory2),
		replicas: modelPick(t, "replicas", 2, 3, 4),
		gib:      modelPick(t, "deviceMemory", 0, 0, 3),
	}
	if r.whole == r.shared {
		r.whole = ""
	}
	for _, c := range modelCards {
		if rapid.Bool().Draw(t, c.id) {
			r.cards = append(r.cards, c.id)
		}
	}
	if r.cards == nil {
		r.cards = []string{modelCards[0].id}
	}
	return r
}

func modelDrawSetting(t *rapid.T) modelSetting {
	return modelSetting{
		rules:    [3]modelRule{modelDrawRule(t), modelDrawRule(t), modelDrawRule(t)},
		unitGiB:  modelPick(t, "unit", 1, 1, 1, 2),
		sliceGiB: modelPick(t, "slice", 1, 2),
		packed:   rapid.Bool().Draw(t, "packed"),
		inPool:   rapid.Bool().Draw(t, "inPool"),
		count:    modelPick(t, "count", 0, 1, 2, 3, 5),
	}
}
