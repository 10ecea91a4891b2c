package replicas

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Preference is the answer to the kubelet's offer of free IDs.
type Preference struct {
	// IDs has the size asked for, if that many were offered, and includes the must-include IDs.
	IDs []string
	// Freed are the offered IDs that the plan has as held. Their pods have most likely ended, so they
	// do not count as load, but they are chosen only where no other ID will do as well.
	Freed []string
	// Resource is set when the choice is among exclusive devices of one vendor resource, whose
	// plugin knows their links better. Candidates are those it may choose from.
	Resource   string
	Candidates []string
}

// choice is one device's part in a preference.
type choice struct {
	feed
	must, offered []int
	// freed are the offered slots that the plan has as held. They are not in offered.
	freed []int
	// room is how many slots the container can have here, and load how many others hold.
	room, load int
	taken      int
}

// Prefer chooses size IDs: distinct devices first, then by the offer's policy, then in a fixed
// order. Memory units all come from one device. It always answers; Check has the last word.
func (p *Plan) Prefer(name string, available, mustInclude []string, size int) (pref Preference) {
	must := sets.New[string]()
	for _, id := range mustInclude {
		if !must.Has(id) {
			must.Insert(id)
			pref.IDs = append(pref.IDs, id)
		}
	}
	if p.prefersPacked(name, available, size) {
		p.preferPacked(name, available, must, size, &pref)
		return pref
	}
	choices := p.gather(name, available, must, &pref)
	for _, c := range choices {
		// A name's devices can differ in this, when some pass through.
		if most := c.offer.MaxPerContainer; most > 0 && most < size {
			c.room = 0
		}
	}
	p.keepOneSharePerCard(choices)
	if need := size - len(pref.IDs); len(choices) > 0 && need > 0 {
		if choices[0].offer.MemoryUnitMiB > 0 {
			takeMemory(choices, need)
		} else {
			p.askVendor(choices, size, &pref)
			takeInRounds(choices, need)
		}
	}
	for _, c := range choices {
		for _, index := range c.chosen() {
			pref.IDs = append(pref.IDs, slotID(p.devices[c.device].ID, index))
		}
	}
	pref.IDs = topUp(pref.IDs, available, size)
	return pref
}

// chosen returns the lowest slots, the freed ones last.
func (c *choice) chosen() []int {
	switch {
	case c.taken == 0:
		return nil
	case c.taken == 1 && len(c.offered) > 0:
		return []int{slices.Min(c.offered)}
	}
	slices.Sort(c.offered)
	slices.Sort(c.freed)
	return append(c.offered, c.freed...)[:c.taken]
}

// keepOneSharePerCard closes all but one of a vendor's shares of a card, under requireDistinct.
func (p *Plan) keepOneSharePerCard(choices []*choice) {
	if len(p.cards) == 0 {
		return
	}
	kept := map[*card]*choice{}
	for _, c := range choices {
		if !c.offer.RequireDistinct || c.room == 0 || p.sharesOffered(c.device) == 1 {
			continue
		}
		card := p.cardOf(p.devices[c.device].ID)
		if other := kept[card]; other == nil {
			kept[card] = c
		} else if len(c.must) > 0 {
			other.room = 0
			kept[card] = c
		} else {
			c.room = 0
		}
	}
}

// gather sorts the offered IDs by device, in the order of the feeds, and finds the freed ones.
func (p *Plan) gather(name string, available []string, must sets.Set[string], pref *Preference) []*choice {
	o := p.offered[name]
	l := p.lists[name]
	if l == nil {
		return nil
	}
	var choices []choice
	if o != nil {
		choices = make([]choice, len(o.feeds))
	}
	for id := range must {
		if i, index, ok := l.slot(o, id); ok {
			choices[i].must = append(choices[i].must, index)
		}
	}
	var unusable []string
	for _, id := range available {
		i, index, ok := l.slot(o, id)
		switch {
		case len(must) > 0 && must.Has(id):
		case !ok:
			unusable = append(unusable, id)
		case choices[i].offered == nil:
			choices[i].offered = append(make([]int, 0, min(len(available), o.feeds[i].offer.Replicas)), index)
		default:
			choices[i].offered = append(choices[i].offered, index)
		}
	}
	pref.Freed = p.heldAmong(name, unusable)
	var useful []*choice
	for i := range choices {
		if c := &choices[i]; len(c.offered)+len(c.must) > 0 {
			c.feed = o.feeds[i]
			p.measure(name, c, pref)
			useful = append(useful, c)
		}
	}
	return useful
}

func (p *Plan) heldAmong(name string, ids []string) []string {
	if len(ids) == 0 {
		return nil
	}
	held := sets.New[string]()
	for _, uses := range p.uses {
		for _, u := range uses {
			if u.Name == name {
				held.Insert(u.ID)
			}
		}
	}
	return slices.DeleteFunc(ids, func(id string) bool { return !held.Has(id) })
}

func (p *Plan) measure(name string, c *choice, pref *Preference) {
	var ignore sets.Set[int]
	if held := p.heldSlots(name, c.device); len(held) > 0 {
		ignore = sets.New(c.must...)
		c.offered = slices.DeleteFunc(c.offered, func(index int) bool {
			_, isHeld := slices.BinarySearch(held, index)
			if isHeld {
				ignore.Insert(index)
				c.freed = append(c.freed, index)
				pref.Freed = append(pref.Freed, slotID(p.devices[c.device].ID, index))
			}
			return isHeld
		})
	}
	r := p.roomOf(c.feed, ignore)
	c.room = min(r.grantable(), len(c.must)+len(c.offered)+len(c.freed))
	c.load = c.offer.Replicas - r.free
}

func (c *choice) size() int { return len(c.must) + c.taken }

// takeInRounds gives every device a first slot before any gets a second.
func takeInRounds(choices []*choice, need int) {
	packed := slices.ContainsFunc(choices, func(c *choice) bool { return c.offer.Packed })
	open := slices.Clone(choices)
	slices.SortStableFunc(open, func(a, b *choice) int {
		// Loads are compared as shares, so a card with twice the replicas takes twice the pods.
		order := cmp.Compare(a.load*b.offer.Replicas, b.load*a.offer.Replicas)
		if packed {
			order = -order
		}
		return cmp.Or(order, cmp.Compare(min(len(b.offered), 1), min(len(a.offered), 1)))
	})
	for round := 0; need > 0 && len(open) > 0; round++ {
		open = slices.DeleteFunc(open, func(c *choice) bool { return c.size() >= c.room })
		for _, c := range open {
			if need > 0 && c.size() <= round {
				c.taken++
				need--
			}
		}
	}
}

// takeMemory stays on the device that the pod is on already, or else takes the emptiest that fits.
func takeMemory(choices []*choice, need int) {
	best := slices.MinFunc(choices, func(a, b *choice) int {
		return cmp.Or(
			cmp.Compare(len(b.must), len(a.must)),
			cmp.Compare(min(b.room, need), min(a.room, need)),
			cmp.Compare(b.offer.Replicas-b.load, a.offer.Replicas-a.load))
	})
	best.taken = min(need, len(best.offered)+len(best.freed))
}

// askVendor finds the first vendor resource that can fill an exclusive request by itself.
func (p *Plan) askVendor(choices []*choice, size int, pref *Preference) {
	if slices.ContainsFunc(choices, func(c *choice) bool { return !c.offer.Exclusive() }) {
		return
	}
	candidates := map[string][]string{}
	must := map[string]int{}
	for _, c := range choices {
		if d := &p.devices[c.device]; c.room > 0 {
			candidates[d.Resource] = append(candidates[d.Resource], d.ID)
			must[d.Resource] += len(c.must)
		}
	}
	for _, c := range choices {
		if resource := p.devices[c.device].Resource; len(candidates[resource]) >= size && must[resource] == len(pref.IDs) {
			pref.Resource = resource
			pref.Candidates = candidates[resource]
			return
		}
	}
}

// topUp fills a short answer with what the kubelet would otherwise add at random.
func topUp(ids, available []string, size int) []string {
	if len(ids) >= size {
		return ids
	}
	have := sets.New(ids...)
	for _, id := range slices.Sorted(slices.Values(available)) {
		if len(ids) < size && !have.Has(id) {
			have.Insert(id)
			ids = append(ids, id)
		}
	}
	return ids
}
