package holds

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// This file only reads the records. It says which holds are unconfirmed, and which evidence would settle them.

// ours reports whether an allocation is of a name or a device of the plan, and not another plugin's.
func ours(plan *replicas.Plan, a core.Allocation) bool {
	_, onOurDevice := plan.Device(replicas.Hold{Name: a.Name, ID: a.IDs[0], Granted: a.Granted, Card: a.CardOf(a.IDs[0])})
	return onOurDevice || plan.Lists(a.Name)
}

// unwatched returns the live holders of our slots whose end the Pod watch would not report.
func (r *records) unwatched(plan *replicas.Plan) (holders []*holder) {
	for uid, h := range r.holders {
		_, inWatch := r.pods[uid]
		watched := r.watching && inWatch && h.fromAPIServer()
		if h.ended || watched {
			continue
		}
		if slices.ContainsFunc(h.allocations, func(a allocation) bool { return ours(plan, a.Allocation) }) {
			holders = append(holders, h)
		}
	}
	return holders
}

// needsPolling reports whether one of our holds could end without the Pod watch telling.
func (r *records) needsPolling(plan *replicas.Plan) bool {
	return len(r.grants)+len(r.listOnly) > 0 || len(r.unwatched(plan)) > 0
}

// forRewrite returns the owners that a rewritten checkpoint might end. One may appear twice.
func (r *records) forRewrite(plan *replicas.Plan) (owners []core.Owner) {
	for _, g := range r.grants {
		if g.overAt != 0 {
			owners = append(owners, g.owner)
		}
	}
	for _, h := range r.holders {
		if !h.ended && (h.missing || h.allocatedTwice()) {
			owners = append(owners, h.owner())
		}
	}
	for _, h := range r.unwatched(plan) {
		if h.shownOn == 0 || r.list == nil { // it is dead, or has its devices in an init container
			owners = append(owners, h.owner())
		}
	}
	for pod, s := range r.listOnly {
		if s.seenAt < r.listedAt {
			owners = append(owners, listOnlyOwner(pod))
		}
	}
	return owners
}

// forFreshList returns the owners that a list of the API server might end. It leaves out those
// newer than the tick before, which the watch or the checkpoint will most likely show by themselves.
func (r *records) forFreshList(plan *replicas.Plan, before tick) (owners []core.Owner) {
	if !r.watching {
		return nil
	}
	for _, g := range r.grants {
		if g.overAt == 0 && g.madeAt < before && !awaitsAdmission(r.pods, g.Name) {
			owners = append(owners, g.owner)
		}
	}
	for _, h := range r.unwatched(plan) {
		if h.fromAPIServer() && h.seenAt < before {
			owners = append(owners, h.owner())
		}
	}
	return owners
}

// passesOn reports whether those of ids that are held can be taken for the requesting pod's own,
// which its init containers leave to later ones. The records must have just been read.
//
// The kubelet asks for a preference before it takes a free ID, and seeOffered has seen that. But it
// can skip the preference for a device on a NUMA node. Such a device needs more evidence: the
// holder's spec in pods, or else that no pod has arrived since the holder's last grant.
func (r *records) passesOn(name string, ids []string, onNUMANode bool, pods core.Pods) bool {
	running := r.runningIDs(name)
	judged := sets.New[*holder]()
	for _, id := range ids {
		s := device.Slot{Name: name, ID: id}
		if running.Has(id) || len(r.bySlot[s]) == 0 || r.isGranted(s) {
			return false
		}
		for _, h := range r.bySlot[s] {
			if !judged.Has(h) && !r.inAdmission(h, name, onNUMANode, pods) {
				return false
			}
			judged.Insert(h)
		}
	}
	return true
}

// runningIDs returns the IDs of a name that the latest answer of PodResources shows.
func (r *records) runningIDs(name string) sets.Set[string] {
	running := sets.New[string]()
	if r.list == nil {
		return running
	}
	for _, slots := range r.list.pods {
		for _, s := range slots {
			if s.Name == name {
				running.Insert(s.ID)
			}
		}
	}
	return running
}

// inAdmission reports whether a holder can have another container that asks for name.
func (r *records) inAdmission(h *holder, name string, onNUMANode bool, pods core.Pods) bool {
	if h.admitted {
		return false
	}
	if pod, known := pods[h.uid]; known {
		return h.served(name) < pod.Requests[name]
	}
	if !onNUMANode {
		return true
	}
	return r.list != nil && h.listAtGrant != nil && !r.list.addsTo(h.listAtGrant)
}

// notes explains the holds that may have no pod behind them, and the pods whose holds are not all known.
func (r *records) notes(plan *replicas.Plan) (notes []string) {
	until := "another pod arrives on the node; the Pod watch would tell at once"
	if r.watching {
		until = "the API server shows that no pod is waiting for admission"
	}
	for _, g := range r.grants {
		if g.madeAt < r.listedAt {
			notes = append(notes, fmt.Sprintf("%s stays held: it was granted, but the kubelet has recorded no pod for it. "+
				"Its admission is still going on or has failed, which is known when %s", describe(g.Allocation), until))
		}
	}
	for _, h := range r.unwatched(plan) {
		if h.shownOn == 0 {
			notes = append(notes, fmt.Sprintf("%s stays held by %s, which only the kubelet's checkpoint shows. "+
				"That pod has it in an init container, or has ended and a 1.30 or 1.31 kubelet keeps it until another pod arrives",
				describe(h.allocations[0].Allocation), h.label()))
		}
	}
	notes = append(notes, r.lossNotes(plan.Lists)...)
	notes = append(notes, r.unknownCardNotes()...)
	slices.Sort(notes)
	return notes
}

func describe(a core.Allocation) string {
	if len(a.IDs) > 1 {
		return fmt.Sprintf("%s of %s, with %d more,", a.IDs[0], a.Name, len(a.IDs)-1)
	}
	return a.IDs[0] + " of " + a.Name
}
