package replicas

import (
	"slices"
)

// list is one name's slots, kept as runs so that its size does not depend on the replica count.
type list struct {
	runs []run
	// feedRuns gives each feed's part of runs, and packedRuns that of the packed IDs.
	feedRuns   []span
	packedRuns span
}

// run is the slots from ≤ index < to of one device.
type run struct {
	id       string
	from, to int
	healthy  bool
	numa     []int64
}

// span is a part of a list's runs.
type span struct{ from, to int }

// freeSlots are count slots to be listed, with the lowest indexes from first on that are not held. The lowest of them are healthy.
type freeSlots struct{ first, count, healthy int }

func (p *Plan) newList(name string, held heldUnder) *list {
	o := p.offered[name]
	if o == nil {
		o = &offering{}
	}
	l := &list{runs: make([]run, 0, len(o.feeds)), feedRuns: make([]span, len(o.feeds))}
	advertised := p.advertised(o)
	slices.Sort(held.devices)
	others := slices.DeleteFunc(slices.Compact(held.devices), func(dev int) bool {
		_, offered := slices.BinarySearchFunc(o.feeds, dev, func(f feed, dev int) int { return f.device - dev })
		return offered
	})
	var packed freeSlots
	for i, f := range o.feeds {
		r := p.roomOf(f, nil)
		free := freeSlots{count: r.free}
		if r.closed == "" && (advertised < 0 || advertised == i) {
			free.healthy = r.free
		}
		if f.offer.Exclusive() {
			free.first = bare
		}
		if o.packed {
			packed.count += free.count
			packed.healthy += free.healthy
			free = freeSlots{}
		}
		l.feedRuns[i].from = len(l.runs)
		p.appendDevice(l, name, f.device, free)
		l.feedRuns[i].to = len(l.runs)
	}
	for _, dev := range others {
		p.appendDevice(l, name, dev, freeSlots{})
	}
	if o.packed {
		// If one ID had a NUMA node, a strict Topology Manager would find no free ID on any node, and refuse every pod.
		for i := range l.runs {
			l.runs[i].numa = nil
		}
	}
	l.appendPacked(held.packed, packed)
	// From 1.34 the kubelet panics on a held ID that its plugin does not list.
	slices.Sort(held.lost)
	for _, id := range slices.Compact(held.lost) {
		l.runs = append(l.runs, run{id: id, from: bare, to: bare + 1})
	}
	return l
}

// appendDevice lists the slots whose IDs name a device.
func (p *Plan) appendDevice(l *list, name string, dev int, free freeSlots) {
	d := &p.devices[dev]
	l.appendRuns(run{id: d.ID, numa: d.NUMA}, p.heldSlots(name, dev), func(int) bool { return !d.Faulty }, free)
}

// appendRuns lists held and free slots, with the ID and the NUMA nodes of like. Held is sorted.
// While the held ones are within the configured count, the IDs never change.
func (l *list) appendRuns(like run, held []int, heldIsHealthy func(index int) bool, free freeSlots) {
	start := len(l.runs)
	add := func(from, to int, healthy bool) {
		if last := len(l.runs) - 1; last >= start && l.runs[last].to == from && l.runs[last].healthy == healthy {
			l.runs[last].to = to
		} else if from < to {
			l.runs = append(l.runs, run{id: like.id, from: from, to: to, healthy: healthy, numa: like.numa})
		}
	}
	addFree := func(count int) {
		healthy := min(count, free.healthy)
		add(free.first, free.first+healthy, true)
		add(free.first+healthy, free.first+count, false)
		free.count -= count
		free.healthy -= healthy
	}
	for _, index := range held {
		addFree(min(free.count, max(0, index-free.first)))
		add(index, index+1, heldIsHealthy(index))
		free.first = max(free.first, index+1)
	}
	addFree(free.count)
}

// heldSlots returns the sorted indexes that name lists as held on a device, apart from packed ones.
func (p *Plan) heldSlots(name string, dev int) (indexes []int) {
	for _, u := range p.uses[dev] {
		if u.listed && u.Name == name && u.index >= bare {
			indexes = append(indexes, u.index)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// advertised returns the one feed of a memory name whose free units are healthy, or -1 for all.
// The scheduler sees only a total, so that total must be what a single device can give.
func (p *Plan) advertised(o *offering) int {
	feeds := o.feeds
	if len(feeds) == 0 || feeds[0].offer.MemoryUnitMiB == 0 || feeds[0].offer.MaxPerContainer == 1 {
		return -1
	}
	best := 0
	most := 0
	for i, f := range feeds {
		free := p.roomOf(f, nil).grantable()
		recent := slices.ContainsFunc(p.uses[f.device], func(u use) bool { return u.Recent && u.Name == f.offer.Name })
		if recent && free > 0 && !o.packed {
			return i
		}
		if free > most {
			best = i
			most = free
		}
	}
	return best
}

// has reports whether a part of the list has a slot with this index.
func (l *list) has(part span, index int) bool {
	runs := l.runs[part.from:part.to]
	for len(runs) > 1 {
		if half := len(runs) / 2; index < runs[half].from {
			runs = runs[:half]
		} else {
			runs = runs[half:]
		}
	}
	return len(runs) == 1 && runs[0].from <= index && index < runs[0].to
}

// slot finds an ID that name lists for an offer that still stands.
func (l *list) slot(o *offering, id string) (feed, index int, ok bool) {
	feed, index, ok = o.find(id)
	return feed, index, ok && (index == bare) == o.feeds[feed].offer.Exclusive() && l.has(l.feedRuns[feed], index)
}
