package holds

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
)

// This file says what each piece of evidence proves. The parameter begun is the tick at which
// the read of that evidence began.

// seeCall takes in a call of the kubelet for a name. The kubelet serves one container at a time and
// asks once for each of its names, so the containers that got this name before are done.
func (r *records) seeCall(name string) {
	r.markOver(func(g *grant) bool { return g.Name == name })
}

// seeOffered takes in held IDs that the kubelet has offered as free. Their pods have ended, or the
// kubelet has forgotten the IDs. Either way those pods are not passing them on to a next container.
func (r *records) seeOffered(name string, ids []string) {
	for _, id := range ids {
		for _, h := range r.bySlot[device.Slot{Name: name, ID: id}] {
			h.admitted = true
		}
	}
	offered := sets.New(ids...)
	for _, g := range r.grants {
		if !g.offered && g.Name == name {
			g.offered = offered.HasAny(g.IDs...)
		}
	}
}

// seeCheckpoint takes in a checkpoint of unknown age. It may be outdated, so it can start holds but ends none.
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
		h.missing = file[uid] == nil
		if h.missing && h.ended {
			delete(r.holders, uid)
		}
	}
	maps.DeleteFunc(r.deleted, func(uid string, at tick) bool { return at < begun && file[uid] == nil })
}

// attribute hands the oldest grant that an allocation matches over to the allocation's pod. An earlier
// pod's entry for the same IDs is not mistaken for it, because held IDs are granted only after a read.
func (r *records) attribute(a allocation, h *holder) {
	i := slices.IndexFunc(r.grants, func(g *grant) bool { return g.Name == a.Name && g.Card == a.Card && slices.Equal(g.IDs, a.IDs) })
	if i < 0 {
		return
	}
	match := r.grants[i]
	h.admitted = h.admitted || match.offered
	h.listAtGrant = match.listAtGrant
	r.dropGrants(func(g *grant) bool { return g == match })
}

// seeRewritten takes in a checkpoint that the kubelet wrote after begun. What was known by then and
// is not in it has ended, except for the list-only pods that the list begun at listBegun has just shown.
func (r *records) seeRewritten(file checkpoint, begun, listBegun tick) {
	r.seeCheckpoint(file, begun)
	for uid, h := range r.holders {
		switch {
		case h.seenAt > begun: // it may be newer than the file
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

// seeList takes in an answer of PodResources, or nil for a failure.
func (r *records) seeList(list *podList, begun tick, ourName func(string) bool) {
	r.seeArrivals(list, begun)
	if list == nil {
		return
	}
	r.seeConnection(list, begun)
	r.recallRunning()
	shown, listOnly := r.matchHolders(list, ourName)
	for _, h := range r.holders {
		switch {
		case shown.Has(h):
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

// matchHolders gives holders the names of their pods. It returns the holders that the list shows with a
// slot, and for each pod the slots that no holder or grant accounts for.
//
// Holders are known by UID and listed pods by name, and a slot joins the two. That is sound because the
// holders were read first: if the slot has changed hands since, it is the dead pod that gets the wrong
// name. Only our own names can join, since the kubelet may have given another plugin's ID to two live pods.
func (r *records) matchHolders(list *podList, ourName func(string) bool) (shown sets.Set[*holder], listOnly map[string][]device.Slot) {
	shown = sets.New[*holder]()
	listOnly = map[string][]device.Slot{}
	for pod, slots := range list.pods {
		for _, s := range slots {
			known := false
			for _, h := range r.bySlot[s] {
				if h.name == "" && ourName(s.Name) {
					r.rename(h, pod)
				}
				if h.name == pod {
					shown.Insert(h)
				}
				known = known || h.name == pod || h.name == ""
			}
			if !known && !r.isGranted(s) {
				listOnly[pod] = append(listOnly[pod], s)
			}
		}
	}
	return shown, listOnly
}

// seeArrivals compares a list with the one before. The kubelet lists a pod before it admits it, and
// admits one at a time. So if a pod is new, every admission that had begun by the earlier list is over.
func (r *records) seeArrivals(list *podList, begun tick) {
	before := r.list
	beforeAt := r.listedAt
	r.list = list
	r.listedAt = begun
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

// setListOnly holds the slots that only PodResources shows. It ends those that the same kubelet showed before and no longer does.
func (r *records) setListOnly(shown map[string][]device.Slot, connection int) {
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
		slices.SortFunc(slots, func(x, y device.Slot) int { return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(x.ID, y.ID)) })
		s := &listOnlyPod{slots: slices.Compact(slots), shownOn: connection, seenAt: r.tick()}
		if old := r.listOnly[pod]; old != nil && slices.Equal(old.slots, s.slots) {
			s.allocations = old.allocations
		} else {
			s.allocations = r.allocationsOf(pod, s.slots)
			r.put(listOnlyOwner(pod), core.Holder{Pod: pod, Allocations: s.allocations, Partial: true})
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

// allocationsOf groups a pod's sorted slots by name and card, since the records do not keep their containers.
func (r *records) allocationsOf(pod string, slots []device.Slot) (all []core.Allocation) {
	for _, slot := range slots {
		for _, card := range r.cardsLastHeld(pod, slot) {
			i := slices.IndexFunc(all, func(a core.Allocation) bool { return a.Name == slot.Name && a.Card == card })
			if i < 0 {
				i = len(all)
				all = append(all, core.Allocation{Name: slot.Name, Card: card})
			}
			all[i].IDs = append(all[i].IDs, slot.ID)
		}
	}
	return all
}

// seeWatch takes in the state of the Pod watch. It reports whether the kubelet's records may have
// changed too, and so are worth reading.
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
		progressed := pod.Reported != before.Reported || pod.Finished != before.Finished
		if progressed && len(pod.Requests) > 0 {
			news = true
		}
	}
	r.pods = pods
	r.watching = working
	for _, h := range r.holders {
		r.judgeByAPI(h)
	}
	return news
}

// judgeByAPI names a holder after its pod, and ends it if the Pod watch has shown that pod as finished or deleted.
func (r *records) judgeByAPI(h *holder) {
	pod, exists := r.pods[h.uid]
	if exists {
		r.rename(h, pod.Name)
	}
	_, deleted := r.deleted[h.uid]
	if h.fromAPIServer() && (deleted || pod.Finished) {
		r.end(h)
	}
}

// seeFreshPods takes in a list of the API server, which unlike the watch is complete as of begun.
func (r *records) seeFreshPods(pods core.Pods, begun tick) {
	for uid, h := range r.holders {
		pod, exists := pods[uid]
		if h.seenAt < begun && h.fromAPIServer() && (!exists || pod.Finished) {
			r.end(h)
		}
	}
	// A static pod is admitted before the API server hears of it, but the kubelet lists it.
	known := &podList{pods: map[string][]device.Slot{}}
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
