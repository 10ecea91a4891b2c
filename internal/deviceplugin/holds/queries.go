package holds

import (
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// This file asks the records what is still open, and which evidence would decide it.

// ours reports whether a booking is of a name or a device of the plan, and not another plugin's.
func ours(plan *replicas.Plan, b core.Allocation) bool {
	_, onOurDevice := plan.Device(replicas.Hold{Name: b.Name, ID: b.IDs[0], Granted: b.Granted})
	return onOurDevice || plan.Lists(b.Name)
}

// unwatched returns the live holders of our slots whose end the Pod watch would not report.
func (r *records) unwatched(plan *replicas.Plan) (holders []*holder) {
	for uid, h := range r.holders {
		_, watched := r.pods[uid]
		if h.ended || r.watching && watched && h.fromAPIServer() {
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

// forRewrite returns the sorted owners that a rewritten checkpoint might end.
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
	slices.Sort(owners)
	return slices.Compact(owners)
}

// forFreshList returns the sorted owners that a list of the API server might end. It leaves out those
// that came after before, which the watch or the checkpoint will most likely show by themselves.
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
	slices.Sort(owners)
	return owners
}

// passesOn reports whether those of ids that are held can be taken for the requesting pod's own,
// which its init containers leave to later ones. The records must have just been read.
//
// The kubelet asks for a preference before it takes a free ID, and seeOffered has seen that. But it
// can skip the preference for a device on a NUMA node. Such a device needs more evidence: the
// holder's spec in pods, or else that no pod has arrived since the holder's last grant.
func (r *records) passesOn(name string, ids []string, onNUMANode bool, pods core.Pods) bool {
	running := map[string]bool{}
	if r.list != nil {
		for _, slots := range r.list.pods {
			for _, s := range slots {
				running[s.id] = running[s.id] || s.name == name
			}
		}
	}
	judged := map[*holder]bool{}
	for _, id := range ids {
		s := slot{name, id}
		if running[id] || len(r.bySlot[s]) == 0 || slices.ContainsFunc(r.grants, func(g *grant) bool { return g.has(s) }) {
			return false
		}
		for _, h := range r.bySlot[s] {
			if !judged[h] && !r.inAdmission(h, name, onNUMANode, pods) {
				return false
			}
			judged[h] = true
		}
	}
	return true
}

// inAdmission reports whether a holder can have another container that asks for name.
func (r *records) inAdmission(h *holder, name string, onNUMANode bool, pods core.Pods) bool {
	if h.admitted {
		return false
	}
	pod, known := pods[h.uid]
	if !known {
		return !onNUMANode || r.list != nil && h.listAtGrant != nil && !r.list.addsTo(h.listAtGrant)
	}
	return h.served(name) < pod.Requests[name]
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
			notes = append(notes, fmt.Sprintf("%s stays held by %s, which only the kubelet's checkpoint shows. That pod has it in an init "+
				"container, or has ended and a 1.30 or 1.31 kubelet keeps it until another pod arrives", describe(h.allocations[0].Allocation), h.label()))
		}
	}
	notes = append(notes, r.lossNotes(plan.Lists)...)
	slices.Sort(notes)
	return notes
}

func describe(b core.Allocation) string {
	if len(b.IDs) > 1 {
		return fmt.Sprintf("%s of %s, with %d more,", b.IDs[0], b.Name, len(b.IDs)-1)
	}
	return b.IDs[0] + " of " + b.Name
}
