package core

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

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
		holders: map[Owner]Holder{},
		slots:   map[device.Slot][]entry{},
		kept:    map[string]map[string]*Allocation{},
		recent:  map[string]entry{},
		lastUse: map[device.Key]cardUse{},
	}
}

// set replaces what an owner holds.
func (l *ledger) set(owner Owner, h Holder) {
	l.release(owner)
	l.holders[owner] = h
	for i, a := range h.Allocations {
		for _, id := range a.IDs {
			key := device.Slot{Name: a.Name, ID: id}
			l.slots[key] = append(l.slots[key], entry{owner: owner, pod: h.Pod, allocation: &h.Allocations[i]})
		}
	}
}

func (l *ledger) release(owner Owner) {
	for _, a := range l.holders[owner].Allocations {
		for _, id := range a.IDs {
			key := device.Slot{Name: a.Name, ID: id}
			l.slots[key] = slices.DeleteFunc(l.slots[key], func(e entry) bool { return e.owner == owner })
			if len(l.slots[key]) == 0 {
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
	add := func(key device.Slot, pod string, a *Allocation) {
		h := replicas.Hold{
			Name:      key.Name,
			ID:        key.ID,
			Pod:       pod,
			Granted:   a.Granted,
			UnitMiB:   a.UnitMiB,
			SliceMiB:  a.sliceMiBOf(key.ID),
			WholeCard: slices.Contains(a.WholeCards, key.ID),
			Card:      a.CardOf(key.ID),
		}
		if latest, ok := l.recent[key.Name]; ok {
			h.Recent = latest.allocation.IDs[0] == key.ID
		}
		holds = append(holds, h)
	}
	for key, entries := range l.slots {
		for len(entries) > 0 {
			var onOneCard []entry
			onOneCard, entries = cutFirstCard(key.ID, entries)
			pod, allocation := bestOf(key.ID, onOneCard)
			add(key, pod, allocation)
		}
	}
	for name, kept := range l.kept {
		for id, allocation := range kept {
			key := device.Slot{Name: name, ID: id}
			if len(l.slots[key]) == 0 {
				add(key, "", allocation)
			}
		}
	}
	if !l.complete {
		return idle.WithIncompleteHolds(holds)
	}
	return idle.WithHolds(holds)
}

// cutFirstCard divides a slot's entries into those on the first one's card and the rest. Only a packed ID can be on
// several cards, as when a container did not fit on the card of the init container that passed the ID on.
func cutFirstCard(id string, entries []entry) (first, rest []entry) {
	if len(entries) == 1 {
		return entries, nil
	}
	for _, e := range entries {
		if e.allocation.CardOf(id) == entries[0].allocation.CardOf(id) {
			first = append(first, e)
		} else {
			rest = append(rest, e)
		}
	}
	return first, rest
}

// bestOf returns the newest name among a slot's entries, and the newest allocation that knows what the slot stands for.
// But a slice counts at its largest, since an init container may use the size that it got before a change of config.
func bestOf(id string, entries []entry) (pod string, allocation *Allocation) {
	allocation = entries[0].allocation
	for _, e := range entries {
		if e.pod != "" {
			pod = e.pod
		}
		if e.allocation.Granted && !e.allocation.hasSmallerSlice(id, allocation) {
			allocation = e.allocation
		}
	}
	return pod, allocation
}

// knowsEveryCard reports whether every hold has been read, and the card of each is known.
func (l *ledger) knowsEveryCard() bool {
	for _, h := range l.holders {
		if slices.ContainsFunc(h.Allocations, func(a Allocation) bool { return a.LacksCard() }) {
			return false
		}
	}
	return l.complete
}

func useOf(name string, g replicas.Grant) cardUse {
	return cardUse{name: name, kind: device.KindOf(g.Shared, g.UnitMiB, 0), sliceSize: g.Env[api.EnvSliceMiB]}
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
	present := sets.New[device.Key]()
	for _, d := range devices {
		if _, used := l.lastUse[cardOf(d.Device)]; used {
			present.Insert(cardOf(d.Device))
		}
	}
	maps.DeleteFunc(l.lastUse, func(card device.Key, _ cardUse) bool { return !present.Has(card) })
}

func cardOf(d rename.Device) device.Key { return device.KeyOf(d.Resource, d.ID) }
