package holds

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/node/core"
)

// This file is about a kubelet that has lost its checkpoint. Its containers keep running with their
// devices, but it has no record of them. A container that restarts is allocated anew, so the checkpoint
// can then show a pod with only some of its containers.

// replaceAllocations takes in a rewritten checkpoint's entries for a pod. A container that they lack
// may still run, unless the pod is a static one that has ended and come back.
func (r *records) replaceAllocations(h *holder, recorded []allocation) {
	next := recorded
	if h.fromAPIServer() || r.stillRuns(h) {
		next = slices.Concat(notReplaced(h.allocations, recorded), recorded)
	}
	if len(next) < len(h.allocations) {
		r.setAllocations(h, next)
	}
}

// notReplaced returns the old allocations whose container has no newer one of that name.
func notReplaced(old, newer []allocation) []allocation {
	return slices.DeleteFunc(slices.Clone(old), func(a allocation) bool { return slices.ContainsFunc(newer, a.sameRequest) })
}

// sameRequest reports whether both are for the same container and name.
func (a allocation) sameRequest(b allocation) bool {
	return a.container == b.container && a.Name == b.Name
}

// allocatedTwice reports whether one of the holder's allocations has been replaced, and has yet to end.
func (h *holder) allocatedTwice() bool {
	for i, a := range h.allocations {
		if slices.ContainsFunc(h.allocations[:i], a.sameRequest) {
			return true
		}
	}
	return false
}

// served counts the holder's containers that have an allocation of a name.
func (h *holder) served(name string) (count int) {
	for i, a := range h.allocations {
		if a.Name == name && !slices.ContainsFunc(h.allocations[:i], a.sameRequest) {
			count++
		}
	}
	return count
}

// forget drops a holder that a rewritten checkpoint lacks. A lost checkpoint can look the same as pods
// that ended while the kubelet was down, so a holder from before its restart is put aside.
func (r *records) forget(h *holder) {
	delete(r.holders, h.uid)
	if h.fromAPIServer() && h.seenAt < r.connectedAt {
		r.forgotten[h.uid] = h
	}
}

// addHolder starts the record of a pod. If the pod was forgotten, it has been running all along, since a
// UID is never used again. It then gets back what its containers had, except for those that are recorded.
func (r *records) addHolder(uid string, recorded []allocation) *holder {
	h := &holder{uid: uid, seenAt: r.tick(), missing: len(recorded) == 0}
	r.holders[uid] = h
	if before := r.forgotten[uid]; before != nil {
		delete(r.forgotten, uid)
		h.name = before.name
		r.setAllocations(h, notReplaced(before.allocations, recorded))
	}
	r.judgeByAPI(h)
	return h
}

// recallRunning brings back the forgotten pods that turn out to run. A kubelet that has just started
// can rewrite its checkpoint before it lists its pods, and the Pod watch may have been down.
func (r *records) recallRunning() {
	for uid, h := range r.forgotten {
		if r.stillRuns(h) {
			r.addHolder(uid, nil)
		}
	}
}

// seeConnection notes the first list of each run of the kubelet, and the first of all.
func (r *records) seeConnection(list *podList, begun tick) {
	if list.connection != r.connection {
		r.connection = list.connection
		r.connectedAt = begun
	}
	if r.unrecorded == nil {
		r.firstListAt = begun
		r.unrecorded = sets.New[string]()
		for pod, slots := range list.pods {
			if len(slots) == 0 {
				r.unrecorded.Insert(pod)
			}
		}
	}
	for pod := range r.unrecorded {
		if !list.has(pod) { // a later pod may take the name
			r.unrecorded.Delete(pod)
		}
	}
}

// markPartial judges whether each holder lists all the slots of its pod.
func (r *records) markPartial(ourName func(string) bool) {
	for uid, h := range r.holders {
		if h.ended {
			continue
		}
		pod, specKnown := r.pods[uid]
		// A name that the config has dropped stays ours for the pods that were seen to lack it.
		h.lacking = h.unserved(pod, func(name string) bool { return ourName(name) || slices.Contains(h.lacking, name) })
		// Without its spec, the only sign is that the pod was already running before it got a slot.
		ranUnrecorded := !specKnown && h.seenAt > r.firstListAt && r.unrecorded.Has(h.name)
		partial := len(h.lacking) > 0 || ranUnrecorded || r.listOnly[h.name] != nil
		if partial != h.partial {
			h.partial = partial
			r.publish(h)
		}
	}
}

// unserved returns those of our names that more of a pod's containers ask for than have an allocation.
func (h *holder) unserved(pod core.Pod, ourName func(string) bool) (names []string) {
	for name, containers := range pod.Requests {
		if ourName(name) && h.served(name) < containers {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// lossNotes names the running pods with a container whose slots nothing shows.
func (r *records) lossNotes(ourName func(string) bool) (notes []string) {
	if len(r.grants) > 0 { // they may be those slots
		return nil
	}
	for uid, pod := range r.pods {
		h := r.holders[uid]
		if h == nil {
			h = &holder{uid: uid}
		}
		lacking := h.unserved(pod, ourName)
		if len(lacking) > 0 && !h.ended && r.stillRuns(h) && r.listOnly[pod.Name] == nil {
			notes = append(notes, fmt.Sprintf("the kubelet has no record of all that %s got of %s, "+
				"as happens when its checkpoint is lost. "+
				"Other pods can be given the same slots; delete that pod and create it again", pod.Name, strings.Join(lacking, ", ")))
		}
	}
	return notes
}
