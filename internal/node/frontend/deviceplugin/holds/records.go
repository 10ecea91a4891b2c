// Package holds learns which slots pods hold under the device plugin API, and tells the core.
//
// The kubelet never says that a slot was released, so the answer is put together from its checkpoint,
// its PodResources API, the API server and the proxy's own grants. Any of them can start a hold.
// Only evidence that the pod is gone ends one:
//
//   - The API server shows that the pod has finished or was deleted.
//   - The kubelet showed the pod with its devices, and the same kubelet no longer does.
//   - The kubelet has rewritten its checkpoint without the pod, and does not still run it.
//
// One container's hold also ends when the kubelet has allocated to that container again.
//
// A grant is held until the checkpoint names its pod. If that never happens, it ends when the
// admission is known to be over and a checkpoint rewritten after that lacks it.
//
// The kubelet's offer of an ID as free is no evidence, since it can forget an ID that it has just
// allocated, if a PodResources List comes during the Allocate.
package holds

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
)

// tick orders events. The records have no clock.
type tick int

// records has the evidence so far. Its methods do no I/O, and the tracker's lock guards it.
type records struct {
	now tick

	grants   []*grant                // oldest first
	holders  map[string]*holder      // by pod UID
	listOnly map[string]*listOnlyPod // by namespace/name
	// bySlot has the holders that have not ended.
	bySlot map[device.Slot][]*holder

	// list is the latest answer of PodResources, asked for at listedAt. It is nil after a failure.
	list     *podList
	listedAt tick
	// connectedAt is when the first list of the latest connection was asked for.
	connection  int
	connectedAt tick
	// admitted is the latest list whose pods are all known to be through admission, or nil.
	admitted *podList
	// listChanges counts the changes in the set of pods that the kubelet lists.
	listChanges int

	// forgotten has, by UID, the holders that a restarted kubelet left out of its checkpoint.
	// They count as ended, but may come back if it had lost the file.
	forgotten map[string]*holder
	// unrecorded has the names of the pods that had no slot in the first list, asked for at firstListAt.
	unrecorded  sets.Set[string]
	firstListAt tick

	pods     core.Pods
	watching bool
	// deleted has the UIDs that the API server showed as deleted, until the checkpoint lacks them too.
	deleted map[string]tick

	// update is what the core has yet to be told.
	update core.Update
}

// grant is an Allocate that the proxy has answered, and that the checkpoint has not shown yet.
type grant struct {
	owner core.Owner
	core.Allocation
	madeAt tick
	// overAt is when the admission of its container was known to be over, or 0.
	overAt tick
	// offered is set once the kubelet has offered one of its IDs as free.
	offered bool
	// listAtGrant is a list taken during the Allocate, or nil. It has the pod that asked, and no later one.
	listAtGrant *podList
}

// holder is a pod that the checkpoint has shown.
type holder struct {
	uid, name   string
	allocations []allocation
	seenAt      tick
	// shownOn is the connection on which PodResources last showed it with a device, or 0.
	shownOn int
	// missing is set if the latest checkpoint lacked it.
	missing bool
	// admitted is set once it is known to have no container left to allocate.
	admitted bool
	// listAtGrant is that of its latest grant.
	listAtGrant *podList
	// ended is set once it is known to be gone, though the checkpoint may go on listing it.
	ended bool
	// partial is [core.Holder.Partial].
	partial bool
	// lacking has our names that more of its containers ask for than have an allocation.
	lacking []string
}

// listOnlyPod is a pod whose slots only PodResources shows. An earlier proxy granted them, and the
// checkpoint does not have them yet or cannot be read.
type listOnlyPod struct {
	slots []device.Slot // sorted
	// allocations has the same slots, as the core was told of them.
	allocations []core.Allocation
	shownOn     int
	seenAt      tick
}

func newRecords() *records {
	return &records{
		holders:   map[string]*holder{},
		listOnly:  map[string]*listOnlyPod{},
		bySlot:    map[device.Slot][]*holder{},
		forgotten: map[string]*holder{},
		deleted:   map[string]tick{},
	}
}

func (r *records) tick() tick {
	r.now++
	return r.now
}

// takeUpdate returns the changes since the last call.
func (r *records) takeUpdate() core.Update {
	u := r.update
	r.update = core.Update{}
	return u
}

func (r *records) put(owner core.Owner, h core.Holder) {
	if r.update.Holders == nil {
		r.update.Holders = map[core.Owner]core.Holder{}
	}
	r.update.Holders[owner] = h
}

func (r *records) drop(owner core.Owner) {
	delete(r.update.Holders, owner)
	r.update.Ended = append(r.update.Ended, owner)
}

func (r *records) addGrant(owner core.Owner, allocation core.Allocation, listAtGrant *podList) {
	r.grants = append(r.grants, &grant{owner: owner, Allocation: allocation, madeAt: r.tick(), listAtGrant: listAtGrant})
}

func (r *records) dropGrants(chosen func(*grant) bool) {
	r.grants = slices.DeleteFunc(r.grants, func(g *grant) bool {
		drop := chosen(g)
		if drop {
			r.drop(g.owner)
		}
		return drop
	})
}

// markOver notes that the admissions behind the chosen grants are over.
func (r *records) markOver(chosen func(*grant) bool) {
	for _, g := range r.grants {
		if g.overAt == 0 && chosen(g) {
			g.overAt = r.tick()
		}
	}
}

// isGranted reports whether a slot belongs to a grant that the checkpoint has not shown yet.
func (r *records) isGranted(s device.Slot) bool {
	return slices.ContainsFunc(r.grants, func(g *grant) bool { return g.Name == s.Name && hasID(g.IDs, s.ID) })
}

func hasID(sorted []string, id string) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}

func (h *holder) owner() core.Owner { return core.Owner("pod/" + h.uid) }

// fromAPIServer reports whether the UID is an API object's. A static pod's is a hash of its
// manifest, without hyphens, and comes back with the manifest.
func (h *holder) fromAPIServer() bool { return len(h.uid) == 36 && h.uid[8] == '-' }

// setAllocations replaces what a holder has.
func (r *records) setAllocations(h *holder, allocations []allocation) {
	if h.ended {
		h.allocations = allocations
		return
	}
	r.unindex(h)
	h.allocations = allocations
	r.index(h)
	r.publish(h)
}

// index adds a holder to bySlot.
func (r *records) index(h *holder) {
	for _, a := range h.allocations {
		for _, id := range a.IDs {
			s := device.Slot{Name: a.Name, ID: id}
			if !slices.Contains(r.bySlot[s], h) {
				r.bySlot[s] = append(r.bySlot[s], h)
			}
		}
	}
}

// unindex removes a holder from bySlot.
func (r *records) unindex(h *holder) {
	for _, a := range h.allocations {
		for _, id := range a.IDs {
			s := device.Slot{Name: a.Name, ID: id}
			r.bySlot[s] = slices.DeleteFunc(r.bySlot[s], func(other *holder) bool { return other == h })
			if len(r.bySlot[s]) == 0 {
				delete(r.bySlot, s)
			}
		}
	}
}

func (r *records) rename(h *holder, name string) {
	if h.name == name {
		return
	}
	h.name = name
	if !h.ended {
		r.publish(h)
	}
}

// publish adds a holder to the update for the core.
func (r *records) publish(h *holder) {
	held := core.Holder{Pod: h.label(), UID: h.uid, Partial: h.partial}
	for _, a := range h.allocations {
		held.Allocations = append(held.Allocations, a.Allocation)
	}
	r.put(h.owner(), held)
}

// label is the pod as status shows it.
func (h *holder) label() string {
	if h.name == "" {
		return api.UnnamedPodPrefix + h.uid
	}
	return h.name
}

// end releases a holder's slots. Its record stays, so that an outdated checkpoint cannot bring them back.
func (r *records) end(h *holder) {
	if !h.ended {
		r.unindex(h)
		r.drop(h.owner())
		h.ended = true
	}
}
