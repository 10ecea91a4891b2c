package replicas

import (
	"slices"
)

// list is one name's slots, kept as runs so that its size does not depend on the replica count.
type list struct {
	runs []run
	// feedRuns gives each feed's part of runs.
	feedRuns []struct{ from, to int }
}

// run is the slots from ≤ index < to of one device.
type run struct {
	id       string
	from, to int
	healthy  bool
	numa     []int64
}

func (p *Plan) newList(name string, held heldUnder) *list {
	var feeds []feed
	if o := p.offered[name]; o != nil {
		feeds = o.feeds
	}
	l := &list{runs: make([]run, 0, len(feeds)), feedRuns: make([]struct{ from, to int }, len(feeds))}
	advertised := p.advertised(feeds)
	slices.Sort(held.devices)
	others := slices.DeleteFunc(slices.Compact(held.devices), func(dev int) bool {
		_, offered := slices.BinarySearchFunc(feeds, dev, func(f feed, dev int) int { return f.device - dev })
		return offered
	})
	for i, f := range feeds {
		r := p.roomOf(f, nil)
		first := 0
		if f.offer.Exclusive() {
			first = bare
		}
		l.feedRuns[i].from = len(l.runs)
		p.appendRuns(l, name, f.device, first, r.free, r.closed == "" && (advertised < 0 || advertised == i))
		l.feedRuns[i].to = len(l.runs)
	}
	for _, dev := range others {
		p.appendRuns(l, name, dev, 0, 0, false)
	}
	// From 1.34 the kubelet panics on a held ID that its plugin does not list.
	slices.Sort(held.lost)
	for _, id := range slices.Compact(held.lost) {
		l.runs = append(l.runs, run{id: id, from: bare, to: bare + 1})
	}
	return l
}

// appendRuns lists a device's held slots, and as free ones the lowest other indexes from next on.
// While the held ones are within the configured count, the IDs therefore never change.
func (p *Plan) appendRuns(l *list, name string, dev, next, free int, freeHealthy bool) {
	d := &p.devices[dev]
	start := len(l.runs)
	add := func(from, to int, healthy bool) {
		if last := len(l.runs) - 1; last >= start && l.runs[last].to == from && l.runs[last].healthy == healthy {
			l.runs[last].to = to
		} else if from < to {
			l.runs = append(l.runs, run{id: d.ID, from: from, to: to, healthy: healthy, numa: d.NUMA})
		}
	}
	for _, index := range p.heldSlots(name, dev) {
		n := min(free, max(0, index-next))
		add(next, next+n, freeHealthy)
		add(index, index+1, !d.Faulty)
		next = max(next, index+1)
		free -= n
	}
	add(next, next+free, freeHealthy)
}

// heldSlots returns the sorted indexes that name lists as held on a device.
func (p *Plan) heldSlots(name string, dev int) (indexes []int) {
	for _, u := range p.uses[dev] {
		if u.listed && u.Name == name {
			indexes = append(indexes, u.index)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// advertised returns the one feed of a memory name whose free units are healthy, or -1 for all.
// The scheduler sees only a total, so that total must be what a single device can give.
func (p *Plan) advertised(feeds []feed) int {
	if len(feeds) == 0 || feeds[0].offer.MemoryUnitMiB == 0 || feeds[0].offer.MaxPerContainer == 1 {
		return -1
	}
	best := 0
	most := 0
	for i, f := range feeds {
		free := p.roomOf(f, nil).grantable()
		recent := slices.ContainsFunc(p.uses[f.device], func(u use) bool { return u.Recent && u.Name == f.offer.Name })
		if recent && free > 0 {
			return i
		}
		if free > most {
			best = i
			most = free
		}
	}
	return best
}

// has reports whether the list has this slot of a feed.
func (l *list) has(feed, index int) bool {
	runs := l.runs[l.feedRuns[feed].from:l.feedRuns[feed].to]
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
	return feed, index, ok && (index == bare) == o.feeds[feed].offer.Exclusive() && l.has(feed, index)
}
