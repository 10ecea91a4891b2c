package holds

import (
	"cmp"
	"maps"
	"slices"

	"github.com/share-proxy/share-proxy/internal/core"
)

// This file says what each piece of evidence proves. A read is given with the tick at which it began.

// seeCall takes in a call of the kubelet for a name. The kubelet serves one container at a time and
// asks once for each of its names, so the containers that got this name before are done.
func (b *books) seeCall(name string) {
	b.markOver(func(g *grant) bool { return g.Name == name })
}

// seeOffered takes in held IDs that the kubelet has offered as free. Their pods have ended, or the
// kubelet has forgotten the IDs. Either way those pods are not passing them on to a next container.
func (b *books) seeOffered(name string, ids []string) {
	offered := make(map[string]bool, len(ids))
	for _, id := range ids {
		offered[id] = true
		for _, h := range b.bySlot[slot{name, id}] {
			h.admitted = true
		}
	}
	for _, g := range b.grants {
		g.offered = g.offered || g.Name == name && slices.ContainsFunc(g.IDs, func(id string) bool { return offered[id] })
	}
}

// seeCheckpoint takes in a checkpoint of unknown age, which can only add.
func (b *books) seeCheckpoint(file checkpoint, begun tick) {
	for uid, allocations := range file {
		h := b.holders[uid]
		if h == nil {
			h = &holder{uid: uid, seenAt: b.tick()}
			b.holders[uid] = h
			b.judgeByAPI(h)
		}
		known := h.allocations
		for _, a := range allocations {
			if !slices.ContainsFunc(known, a.equal) {
				known = append(slices.Clip(known), a)
				b.attribute(a, h)
			}
		}
		if len(known) > len(h.allocations) {
			b.setAllocations(h, known)
		}
	}
	for uid, h := range b.holders {
		if h.missing = file[uid] == nil; h.missing && h.ended {
			delete(b.holders, uid)
		}
	}
	maps.DeleteFunc(b.deleted, func(uid string, at tick) bool { return at < begun && file[uid] == nil })
}

// attribute hands the oldest grant that an allocation matches over to the allocation's pod. An earlier
// pod's entry for the same IDs is not mistaken for it, because held IDs are granted only after a read.
func (b *books) attribute(a allocation, h *holder) {
	if i := slices.IndexFunc(b.grants, func(g *grant) bool { return g.Name == a.Name && slices.Equal(g.IDs, a.IDs) }); i >= 0 {
		match := b.grants[i]
		h.admitted, h.during = h.admitted || match.offered, match.during
		b.dropGrants(func(g *grant) bool { return g == match })
	}
}

// seeRewritten takes in a checkpoint that the kubelet wrote after begun. What was known by then and
// is not in it has ended, except for the strays that the list begun at listBegun has just shown.
func (b *books) seeRewritten(file checkpoint, begun, listBegun tick) {
	b.seeCheckpoint(file, begun)
	for uid, h := range b.holders {
		switch {
		case h.seenAt > begun:
		case h.missing:
			b.end(h)
			delete(b.holders, uid)
		case len(file[uid]) < len(h.allocations): // a static pod has come back, and has other IDs now
			b.setAllocations(h, file[uid])
		}
	}
	b.dropGrants(func(g *grant) bool { return g.overAt != 0 && g.overAt < begun })
	b.dropStrays(func(_ string, s *stray) bool { return s.seenAt < listBegun })
}

// seeList takes in an answer of PodResources, or nil for a failure. Holders are known by UID and
// listed pods by name, and a slot joins the two. That is sound because the holders were read first:
// if the slot has changed hands since, it is the dead pod that gets the wrong name.
func (b *books) seeList(list *podList, begun tick) {
	b.seeArrivals(list, begun)
	if list == nil {
		return
	}
	shown, strays := map[*holder]bool{}, map[string][]slot{}
	for pod, slots := range list.pods {
		for _, s := range slots {
			known := false
			for _, h := range b.bySlot[s] {
				if h.name == "" || h.name == pod {
					b.rename(h, pod)
					shown[h], known = true, true
				}
			}
			if !known && !slices.ContainsFunc(b.grants, func(g *grant) bool { return g.has(s) }) {
				strays[pod] = append(strays[pod], s)
			}
		}
	}
	for _, h := range b.holders {
		// A kubelet that has just started lists only some of its pods, so only the same one counts.
		if shown[h] {
			h.shownOn = list.connection
		} else if h.shownOn == list.connection && h.fromAPIServer() {
			b.end(h)
		} else {
			h.shownOn = 0
		}
	}
	b.setStrays(strays, list.connection)
}

// seeArrivals compares a list with the one before. The kubelet lists a pod before it admits it, and
// admits one at a time. So if a pod is new, every admission that had begun by the earlier list is over.
func (b *books) seeArrivals(list *podList, begun tick) {
	before, beforeAt := b.list, b.listedAt
	b.list, b.listedAt = list, begun
	if list == nil {
		return
	}
	arrived := before != nil && list.addsTo(before)
	if arrived {
		b.markOver(func(g *grant) bool { return g.madeAt < beforeAt })
		for _, h := range b.holders {
			h.admitted = h.admitted || h.seenAt < beforeAt
		}
	}
	if arrived || before == nil || len(before.pods) != len(list.pods) || before.connection != list.connection {
		b.listChanges++
	}
}

// addsTo reports whether l has a pod that other lacks.
func (l *podList) addsTo(other *podList) bool {
	for pod := range l.pods {
		if _, listed := other.pods[pod]; !listed {
			return true
		}
	}
	return false
}

func (b *books) setStrays(shown map[string][]slot, connection int) {
	if len(shown) > 0 {
		// A 1.30 or 1.31 kubelet goes on listing the devices of a finished pod.
		for _, pod := range b.pods {
			if pod.Finished {
				delete(shown, pod.Name)
			}
		}
	}
	b.dropStrays(func(pod string, s *stray) bool { return shown[pod] == nil && s.shownOn == connection })
	for pod, slots := range shown {
		slices.SortFunc(slots, func(x, y slot) int { return cmp.Or(cmp.Compare(x.name, y.name), cmp.Compare(x.id, y.id)) })
		s := &stray{slots: slices.Compact(slots), shownOn: connection, seenAt: b.tick()}
		if old := b.strays[pod]; old == nil || !slices.Equal(old.slots, s.slots) {
			b.put(strayOwner(pod), core.Holder{Pod: pod, Bookings: s.bookings()})
		}
		b.strays[pod] = s
	}
}

func (b *books) dropStrays(chosen func(pod string, s *stray) bool) {
	for pod, s := range b.strays {
		if chosen(pod, s) {
			delete(b.strays, pod)
			b.drop(strayOwner(pod))
		}
	}
}

func strayOwner(pod string) core.Owner { return core.Owner("listed/" + pod) }

func (s *stray) bookings() (all []core.Booking) {
	for _, slot := range s.slots {
		if len(all) == 0 || all[len(all)-1].Name != slot.name {
			all = append(all, core.Booking{Name: slot.name})
		}
		last := &all[len(all)-1]
		last.IDs = append(last.IDs, slot.id)
	}
	return all
}

// seeWatch takes in the state of the Pod watch. It reports whether the kubelet may have news too.
func (b *books) seeWatch(pods core.Pods, working bool) (news bool) {
	news = working != b.watching
	for uid, before := range b.pods {
		if _, ok := pods[uid]; !ok {
			b.deleted[uid] = b.tick()
			news = news || len(before.Requests) > 0
		}
	}
	for uid, pod := range pods {
		before := b.pods[uid]
		news = news || len(pod.Requests) > 0 && (pod.Reported != before.Reported || pod.Finished != before.Finished)
	}
	b.pods, b.watching = pods, working
	for _, h := range b.holders {
		b.judgeByAPI(h)
	}
	return news
}

func (b *books) judgeByAPI(h *holder) {
	pod, exists := b.pods[h.uid]
	if exists {
		b.rename(h, pod.Name)
	}
	if _, deleted := b.deleted[h.uid]; h.fromAPIServer() && (deleted || pod.Finished) {
		b.end(h)
	}
}

// seeFreshPods takes in a list of the API server, which unlike the watch is complete as of begun.
func (b *books) seeFreshPods(pods core.Pods, begun tick) {
	for uid, h := range b.holders {
		if pod, exists := pods[uid]; h.seenAt < begun && h.fromAPIServer() && (!exists || pod.Finished) {
			b.end(h)
		}
	}
	// A static pod is admitted before the API server hears of it, but the kubelet lists it.
	known := &podList{pods: map[string][]slot{}}
	for _, pod := range pods {
		known.pods[pod.Name] = nil
	}
	if b.list == nil || b.list.addsTo(known) {
		return
	}
	b.markOver(func(g *grant) bool { return g.madeAt < min(begun, b.listedAt) && !awaitsAdmission(pods, g.Name) })
}

// awaitsAdmission reports whether a pod that asks for name may still be in admission.
func awaitsAdmission(pods core.Pods, name string) bool {
	for _, pod := range pods {
		if pod.Requests[name] > 0 && !pod.Reported && !pod.Finished {
			return true
		}
	}
	return false
}
