package core

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Owner is a front end's key for something that holds slots: a request, a pod or a claim.
type Owner string

// Holder is what one owner holds.
type Holder struct {
	// Pod is the name to show, or empty if it is not known.
	Pod string
	// UID is the pod's, or empty if it is not known.
	UID         string
	Allocations []Allocation
	// Partial is set if the pod may have slots that Allocations lacks, or if nothing records what its
	// slots were granted as. That happens when the kubelet's checkpoint was lost or cannot be read, and
	// for a moment while a pod's containers are admitted. What such a pod has booked is not certain.
	Partial bool
}

// Allocation is the slots of one name that one container got. It is read-only.
type Allocation struct {
	Name string
	IDs  []string
	// These say what the IDs stand for, as in [replicas.Hold].
	Granted    bool
	UnitMiB    int64
	SliceMiB   int64
	WholeCards []string
	// ShareKiB has what each ID booked at the grant, or 0: a replica's even share of its card, or the size
	// of a slice in a grant of several cards. It is nil if the grant has no such record.
	ShareKiB []int64
}

// NewAllocation reads what IDs stand for from the variables that their container was given.
// The IDs must be sorted and distinct, and at least one.
func NewAllocation(name string, ids []string, env map[string]string) Allocation {
	mib, _ := strconv.ParseInt(env[api.EnvMemoryMiB], 10, 64)
	sliceMiB, _ := strconv.ParseInt(env[api.EnvSliceMiB], 10, 64)
	if sliceMiB > 0 {
		mib = 0
	}
	return Allocation{
		Name: name, IDs: ids,
		Granted: env[api.EnvResource] == name, UnitMiB: mib / int64(len(ids)), SliceMiB: sliceMiB,
		WholeCards: strings.FieldsFunc(env[api.EnvWholeCards], func(r rune) bool { return r == ',' }),
		ShareKiB:   containerenv.ParseShares(env[api.EnvShareKiB], len(ids)),
	}
}

// sliceMiBOf returns the size of the slice that one of the IDs stands for, or 0 if it is no slice.
func (b *Allocation) sliceMiBOf(id string) int64 {
	if b.SliceMiB == 0 || b.ShareKiB == nil {
		return b.SliceMiB
	}
	return cmp.Or(b.ShareKiB[slices.Index(b.IDs, id)]>>10, b.SliceMiB)
}

// hasSmallerSlice reports whether the ID stands for a slice, and for a larger one in the other booking.
func (b *Allocation) hasSmallerSlice(id string, other *Allocation) bool {
	return b.SliceMiB > 0 && b.sliceMiBOf(id) < other.sliceMiBOf(id)
}

// entry is one owner's hold on a slot.
type entry struct {
	owner      Owner
	pod        string
	allocation *Allocation
}

// cardUse is the way in which a card was last granted.
type cardUse struct {
	name string
	kind device.Kind
	// sliceSize is empty unless it was as slices.
	sliceSize string
}

// ledger says who holds which slot.
type ledger struct {
	// complete is set once a front end has read every hold.
	complete bool
	holders  map[Owner]Holder
	// slots has the entries of each held slot, oldest first. A slot has several while it passes from
	// one container of a pod to the next.
	slots map[device.Slot][]entry
	// kept has, by name and ID, slots that stay listed as held even after their holders have gone.
	kept map[string]map[string]*Allocation
	// recent has each memory name's latest grant, while its pod may have another container to come.
	recent  map[string]entry
	lastUse map[device.Key]cardUse
}

func newLedger() ledger {
	return ledger{
		holders: map[Owner]Holder{}, slots: map[device.Slot][]entry{}, kept: map[string]map[string]*Allocation{},
		recent: map[string]entry{}, lastUse: map[device.Key]cardUse{},
	}
}

// set replaces what an owner holds.
func (l *ledger) set(owner Owner, h Holder) {
	l.release(owner)
	l.holders[owner] = h
	for i, b := range h.Allocations {
		for _, id := range b.IDs {
			key := device.Slot{Name: b.Name, ID: id}
			l.slots[key] = append(l.slots[key], entry{owner, h.Pod, &h.Allocations[i]})
		}
	}
}

func (l *ledger) release(owner Owner) {
	for _, b := range l.holders[owner].Allocations {
		for _, id := range b.IDs {
			key := device.Slot{Name: b.Name, ID: id}
			if l.slots[key] = slices.DeleteFunc(l.slots[key], func(e entry) bool { return e.owner == owner }); len(l.slots[key]) == 0 {
				delete(l.slots, key)
			}
		}
	}
	delete(l.holders, owner)
}

// held returns those of ids that have a holder.
func (l *ledger) held(name string, ids []string) (held []string) {
	for _, id := range ids {
		if len(l.slots[device.Slot{Name: name, ID: id}]) > 0 {
			held = append(held, id)
		}
	}
	return held
}

// applyTo plans the devices of idle with these holds.
func (l *ledger) applyTo(idle *replicas.Plan) *replicas.Plan {
	holds := make([]replicas.Hold, 0, len(l.slots))
	add := func(key device.Slot, pod string, b *Allocation) {
		h := replicas.Hold{
			Name: key.Name, ID: key.ID, Pod: pod, Granted: b.Granted, UnitMiB: b.UnitMiB, SliceMiB: b.sliceMiBOf(key.ID),
			WholeCard: slices.Contains(b.WholeCards, key.ID),
		}
		if latest, ok := l.recent[key.Name]; ok {
			h.Recent = latest.allocation.IDs[0] == key.ID
		}
		holds = append(holds, h)
	}
	for key, entries := range l.slots {
		// The newest entry that knows what the slot stands for, and the newest name, are the best. But a slice
		// counts at its largest, since an init container may use the size that it got before a change of config.
		pod, allocation := "", entries[0].allocation
		for _, e := range entries {
			if e.pod != "" {
				pod = e.pod
			}
			if e.allocation.Granted && !e.allocation.hasSmallerSlice(key.ID, allocation) {
				allocation = e.allocation
			}
		}
		add(key, pod, allocation)
	}
	for name, kept := range l.kept {
		for id, allocation := range kept {
			if key := (device.Slot{Name: name, ID: id}); len(l.slots[key]) == 0 {
				add(key, "", allocation)
			}
		}
	}
	if !l.complete {
		return idle.WithIncompleteHolds(holds)
	}
	return idle.WithHolds(holds)
}

func useOf(name string, g replicas.Grant) cardUse {
	return cardUse{name, device.KindOf(g.Shared, g.UnitMiB, 0), g.Env[api.EnvSliceMiB]}
}

// changesUse reports whether a grant would be the first of its name and kind on one of its cards
// since another, or since the proxy started.
func (l *ledger) changesUse(name string, g replicas.Grant) bool {
	return slices.ContainsFunc(g.Devices, func(d rename.Device) bool { return l.lastUse[cardOf(d)] != useOf(name, g) })
}

func (l *ledger) noteUse(name string, g replicas.Grant) {
	for _, d := range g.Devices {
		l.lastUse[cardOf(d)] = useOf(name, g)
	}
}

// forgetAbsent drops the last use of the cards that are not among devices.
func (l *ledger) forgetAbsent(devices []rename.Assignment) {
	present := make(map[device.Key]bool, len(l.lastUse))
	for _, d := range devices {
		if _, used := l.lastUse[cardOf(d.Device)]; used {
			present[cardOf(d.Device)] = true
		}
	}
	maps.DeleteFunc(l.lastUse, func(card device.Key, _ cardUse) bool { return !present[card] })
}

func cardOf(d rename.Device) device.Key { return device.KeyOf(d.Resource, d.ID) }
