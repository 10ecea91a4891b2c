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
func (r *records) seeCall(name string) {
	r.markOver(func(g *grant) bool { return g.Name == name })
}

// seeOffered takes in held IDs that the kubelet has offered as free. Their pods have ended, or the
// kubelet has forgotten the IDs. Either way those pods are not passing them on to a next container.
func (r *records) seeOffered(name string, ids []string) {
	offered := make(map[string]bool, len(ids))
	for _, id := range ids {
		offered[id] = true
		for _, h := range r.bySlot[slot{name, id}] {
			h.admitted = true
		}
	}
	for _, g := range r.grants {
		g.offered = g.offered || g.Name == name && slices.ContainsFunc(g.IDs, func(id string) bool { return offered[id] })
	}
}

// seeCheckpoint takes in a checkpoint of unknown age, which can only add.
func (r *records) seeCheckpoint(file checkpoint, begun tick) {
	for uid, allocations := range file {
		h := r.holders[uid]
		if h == nil {
			h = r.addHolder(uid, allocations)
		}
		known := h.allocations
		for _, a := range allocations {
			if !slices.ContainsFunc(known, a.equal) {
				known = append(slices.Clip(known), a)
				r.attribute(a, h)
			}
		}
		if len(known) > len(h.allocations) {
			r.setAllocations(h, known)
		}
	}
	for uid, h := range r.holders {
		if h.missing = file[uid] == nil; h.missing && h.ended {
			delete(r.holders, uid)
		}
	}
	maps.DeleteFunc(r.deleted, func(uid string, at tick) bool { return at < begun && file[uid] == nil })
}

// attribute hands the oldest grant that an allocation matches over to the allocation's pod. An earlier
// pod's entry for the same IDs is not mistaken for it, because held IDs are granted only after a read.
func (r *records) attribute(a allocation, h *holder) {
	if i := slices.IndexFunc(r.grants, func(g *grant) bool { return g.Name == a.Name && slices.Equal(g.IDs, a.IDs) }); i >= 0 {
		match := r.grants[i]
		h.admitted, h.listAtGrant = h.admitted || match.offered, match.listAtGrant
		r.dropGrants(func(g *grant) bool { return g == match })
	}
}

// seeRewritten takes in a checkpoint that the kubelet wrote after begun. What was known by then and
// is not in it has ended, except for the list-only pods that the list begun at listBegun has just shown.
func (r *records) seeRewritten(file checkpoint, begun, listBegun tick) {
	r.seeCheckpoint(file, begun)
	for uid, h := range r.holders {
		switch {
		case h.seenAt > begun:
		case h.missing && r.stillRuns(h): // the kubelet has lost its checkpoint
		case h.missing:
			r.end(h)
			r.forget(h)
		case len(file[uid]) < len(h.allocations):
			r.replaceAllocations(h, file[uid])
		}
	}
	r.dropGrants(func(g *grant) bool { return g.overAt != 0 && g.overAt < begun })
	r.dropListOnly(func(_ string, s *listOnlyPod) bool { return s.seenAt < listBegun })
}

// stillRuns reports whether the kubelet and the API server both have a pod as live.
func (r *records) stillRuns(h *holder) bool {
	pod, exists := r.pods[h.uid]
	return r.watching && exists && pod.Reported && !pod.Finished && r.list != nil && r.list.has(pod.Name)
}

// seeList takes in an answer of PodResources, or nil for a failure. Holders are known by UID and
// listed pods by name, and a slot joins the two. That is sound because the holders were read first:
// if the slot has changed hands since, it is the dead pod that gets the wrong name. Only our own names
// can join, since the kubelet may have given another plugin's ID to two live pods.
func (r *records) seeList(list *podList, begun tick, ourName func(string) bool) {
	r.seeArrivals(list, begun)
	if list == nil {
		return
	}
	r.seeConnection(list, begun)
	r.recallRunning()
	shown, listOnly := map[*holder]bool{}, map[string][]slot{}
	for pod, slots := range list.pods {
		for _, s := range slots {
			known := false
			for _, h := range r.bySlot[s] {
				if h.name == "" && ourName(s.name) {
					r.rename(h, pod)
				}
				shown[h], known = shown[h] || h.name == pod, known || h.name == pod || h.name == ""
			}
			if !known && !slices.ContainsFunc(r.grants, func(g *grant) bool { return g.has(s) }) {
				listOnly[pod] = append(listOnly[pod], s)
			}
		}
	}
	for _, h := range r.holders {
		switch {
		case shown[h]:
			h.shownOn = list.connection
		case h.shownOn == list.connection && h.fromAPIServer():
			// A kubelet that has just started lists only some of its pods, so only the same one counts.
			r.end(h)
		default:
			h.shownOn = 0
		}
	}
	r.setListOnly(listOnly, list.connection)
}

// seeArrivals compares a list with the one before. The kubelet lists a pod before it admits it, and
// admits one at a time. So if a pod is new, every admission that had begun by the earlier list is over.
func (r *records) seeArrivals(list *podList, begun tick) {
	before, beforeAt := r.list, r.listedAt
	r.list, r.listedAt = list, begun
	if list == nil {
		return
	}
	arrived := before != nil && list.addsTo(before)
	if arrived {
		r.admitted = before
		r.markOver(func(g *grant) bool { return g.madeAt < beforeAt })
		for _, h := range r.holders {
			h.admitted = h.admitted || h.seenAt < beforeAt
		}
	}
	if arrived || before == nil || len(before.pods) != len(list.pods) || before.connection != list.connection {
		r.listChanges++
	}
}

// addsTo reports whether l has a pod that other lacks.
func (l *podList) addsTo(other *podList) bool {
	for pod := range l.pods {
		if !other.has(pod) {
			return true
		}
	}
	return false
}

func (l *podList) has(pod string) bool {
	_, listed := l.pods[pod]
	return listed
}

func (r *records) setListOnly(shown map[string][]slot, connection int) {
	if len(shown) > 0 {
		// A 1.30 or 1.31 kubelet goes on listing the devices of a finished pod.
		for _, pod := range r.pods {
			if pod.Finished {
				delete(shown, pod.Name)
			}
		}
	}
	r.dropListOnly(func(pod string, s *listOnlyPod) bool { return shown[pod] == nil && s.shownOn == connection })
	for pod, slots := range shown {
		slices.SortFunc(slots, func(x, y slot) int { return cmp.Or(cmp.Compare(x.name, y.name), cmp.Compare(x.id, y.id)) })
		s := &listOnlyPod{slots: slices.Compact(slots), shownOn: connection, seenAt: r.tick()}
		if old := r.listOnly[pod]; old == nil || !slices.Equal(old.slots, s.slots) {
			r.put(listOnlyOwner(pod), core.Holder{Pod: pod, Allocations: s.allocations(), Partial: true})
		}
		r.listOnly[pod] = s
	}
}

func (r *records) dropListOnly(chosen func(pod string, s *listOnlyPod) bool) {
	for pod, s := range r.listOnly {
		if chosen(pod, s) {
			delete(r.listOnly, pod)
			r.drop(listOnlyOwner(pod))
		}
	}
}

func listOnlyOwner(pod string) core.Owner { return core.Owner("listed/" + pod) }

func (s *listOnlyPod) allocations() (all []core.Allocation) {
	for _, slot := range s.slots {
		if len(all) == 0 || all[len(all)-1].Name != slot.name {
			all = append(all, core.Allocation{Name: slot.name})
		}
		last := &all[len(all)-1]
		last.IDs = append(last.IDs, slot.id)
	}
	return all
}

// seeWatch takes in the state of the Pod watch. It reports whether the kubelet may have news too.
func (r *records) seeWatch(pods core.Pods, working bool) (news bool) {
	news = working != r.watching
	for uid, before := range r.pods {
		if _, ok := pods[uid]; !ok {
			r.deleted[uid] = r.tick()
			delete(r.forgotten, uid)
			news = news || len(before.Requests) > 0
		}
	}
	for uid, pod := range pods {
		before := r.pods[uid]
		news = news || len(pod.Requests) > 0 && (pod.Reported != before.Reported || pod.Finished != before.Finished)
	}
	r.pods, r.watching = pods, working
	for _, h := range r.holders {
		r.judgeByAPI(h)
	}
	return news
}

func (r *records) judgeByAPI(h *holder) {
	pod, exists := r.pods[h.uid]
	if exists {
		r.rename(h, pod.Name)
	}
	if _, deleted := r.deleted[h.uid]; h.fromAPIServer() && (deleted || pod.Finished) {
		r.end(h)
	}
}

// seeFreshPods takes in a list of the API server, which unlike the watch is complete as of begun.
func (r *records) seeFreshPods(pods core.Pods, begun tick) {
	for uid, h := range r.holders {
		if pod, exists := pods[uid]; h.seenAt < begun && h.fromAPIServer() && (!exists || pod.Finished) {
			r.end(h)
		}
	}
	// A static pod is admitted before the API server hears of it, but the kubelet lists it.
	known := &podList{pods: map[string][]slot{}}
	if r.admitted != nil {
		maps.Copy(known.pods, r.admitted.pods)
	}
	for _, pod := range pods {
		known.pods[pod.Name] = nil
	}
	if r.list == nil || r.list.addsTo(known) {
		return
	}
	r.markOver(func(g *grant) bool { return g.madeAt < min(begun, r.listedAt) && !awaitsAdmission(pods, g.Name) })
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
