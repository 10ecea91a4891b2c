package core

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// This file accounts for every slot and claim. Each one ends as a line on its card, as a gap in
// what is known, or as both. A booking is certain only if no gap can concern it.

// line is a slot on a card: an ID under a name, or one device of a claim.
type line struct {
	// pods is empty while they are not known.
	pods    []PodRef
	amount  Amount
	holding Holding
	// name and kind are its offer's.
	name string
	kind device.Kind
	// These are as in [Account].
	kill, reclaim, admin, belowToday bool
	limit                            containerenv.Limit
	// device is the vendor's, and deviceMiB its real size, or 0 if that is not known.
	device    device.Ref
	deviceMiB int64
}

// lineKey has the name and the ID, or the claim's UID and the place of the device in it.
type lineKey struct {
	owner, id string
	use       int
}

// gap is something that is not accounted for.
type gap struct {
	doubt Doubt
	// pod lacks its UID, or its name too, if that is not known.
	pod PodRef
	// mayBeOn says which cards it can concern.
	mayBeOn func(*Card) bool
	// foreign is set for another plugin's device, unless that is NVIDIA's.
	foreign bool
}

func anyCard(*Card) bool { return true }

func only(card *Card) func(*Card) bool { return func(c *Card) bool { return c == card } }

// mayBeOf reports whether the gap can concern a pod.
func (g gap) mayBeOf(pod PodRef) bool {
	if g.pod.UID != "" {
		return g.pod.UID == pod.UID
	}
	return g.pod.Name == "" || g.pod.Name == pod.Name || strings.HasPrefix(pod.Name, api.UnnamedPodPrefix)
}

// accountant is the work in progress on one set of books.
type accountant struct {
	snap  Snapshot
	pods  Pods
	books Books
	// devices and cardOf have the devices whose card is known.
	devices map[device.Ref]*rename.Assignment
	cardOf  map[device.Ref]*Card
	// portions are by the vendors' IDs.
	portions map[string]portion
	lines    map[*Card]map[lineKey]line
	gaps     []gap
}

func accountFor(snap Snapshot, holders []Holder, pods Pods, portions map[string]portion) Books {
	a := &accountant{
		snap:     snap,
		pods:     pods,
		portions: portions,
		books:    Books{HoldsKnown: snap.HoldsKnown, podNames: map[string]string{}, watched: pods},
		devices:  map[device.Ref]*rename.Assignment{},
		cardOf:   map[device.Ref]*Card{},
		lines:    map[*Card]map[lineKey]line{},
	}
	a.addCards()
	if !snap.HoldsKnown {
		a.doubt(DoubtHolds, anyCard)
	}
	for _, h := range holders {
		a.addHolder(h)
	}
	for uid, claim := range snap.Pool.Claims {
		a.addClaim(uid, claim)
	}
	for uid, pod := range pods {
		a.books.podNames[uid] = pod.Name
	}
	for _, card := range a.books.Cards {
		card.sumUp(a.lines[card])
		for _, account := range card.Accounts {
			account.Doubt = a.doubtOf(account, card)
			a.addPriorities(account)
		}
	}
	a.books.gaps = a.gaps
	return a.books
}

func (a *accountant) addPriorities(account *Account) {
	for i, m := range account.Members {
		if pod, watched := a.pods[m.UID]; watched {
			account.Members[i].Priority = new(pod.Priority)
		}
	}
}

func (a *accountant) addCards() {
	byID := map[device.DriverID]*Card{}
	for i, d := range a.snap.Devices {
		id := DriverIDOf(d.Device)
		if id == "" || d.Gone {
			continue
		}
		card := byID[id]
		if card == nil {
			card = &Card{DriverID: id, First: d}
			byID[id] = card
			a.lines[card] = map[lineKey]line{}
			a.books.Cards = append(a.books.Cards, card)
		}
		card.Offered = card.Offered || len(d.Offers) > 0
		ref := device.Ref{Resource: d.Resource, ID: d.ID}
		a.devices[ref] = &a.snap.Devices[i]
		a.cardOf[ref] = card
	}
}

// doubt notes a gap for each of the pods. With none, it can concern any pod.
func (a *accountant) doubt(why Doubt, mayBeOn func(*Card) bool, pods ...PodRef) {
	if len(pods) == 0 {
		pods = []PodRef{{}}
	}
	for _, pod := range pods {
		a.gaps = append(a.gaps, gap{doubt: why, pod: pod, mayBeOn: mayBeOn})
	}
}

func (a *accountant) addHolder(h Holder) {
	pod := PodRef{UID: h.UID, Name: h.Pod}
	if h.UID != "" {
		a.books.podNames[h.UID] = h.Pod
	}
	if h.Partial && h.UID != "" {
		a.doubt(DoubtPartial, anyCard, pod)
	}
	for _, allocation := range h.Allocations {
		for i := range allocation.IDs {
			a.addSlot(pod, &allocation, i)
		}
	}
}

// addSlot accounts for one of a container's IDs.
func (a *accountant) addSlot(pod PodRef, got *Allocation, i int) {
	id := got.IDs[i]
	if got.Card == "" && device.IsPacked(id) {
		a.doubt(DoubtUnplaced, anyCard, pod)
		return
	}
	found, listed := a.snap.Plan.Device(replicas.Hold{Name: got.Name, ID: id, Granted: got.Granted, Card: got.CardOf(id)})
	ref := device.Ref{Resource: found.Resource, ID: found.ID}
	card := a.cardOf[ref]
	if card == nil {
		vendorID := cmp.Or(found.ID, got.CardOf(id), device.WithoutSlot(id))
		ours := listed || got.Granted
		a.gaps = append(a.gaps, gap{doubt: DoubtUnplaced, pod: pod, mayBeOn: cardsBehind(got.Name, vendorID, ours), foreign: !ours && !device.IsNVIDIA(vendorID)})
		return
	}
	l := line{name: got.Name, limit: got.Limit, amount: Amount{KiB: got.recordedKiB(i), Whole: id == found.ID}}
	l.kind = device.KindOf(!l.amount.Whole, got.UnitMiB, got.SliceMiB)
	if pod.UID == "" {
		a.doubt(DoubtOwner, only(card), pod)
	} else {
		l.pods = []PodRef{pod}
	}
	a.enter(lineKey{owner: got.Name, id: id}, ref, l)
}

// cardsBehind says which cards a device can be a part of, though it has no place on any. Ours is
// set if the device came through this proxy, and not from another plugin.
func cardsBehind(name, id string, ours bool) func(*Card) bool {
	if hardware := device.HardwareID(id); device.IsGlobalID(hardware) {
		return func(c *Card) bool { return c.DriverID == device.DriverID(hardware) }
	}
	domain, _, _ := strings.Cut(name, "/")
	// NVIDIA's IDs always name their hardware. Those of AMD's partitions and Intel's cards do not.
	return func(c *Card) bool { return !c.IsNVIDIA() && (ours || strings.HasPrefix(c.First.Resource, domain+"/")) }
}

func (a *accountant) addClaim(uid string, claim pool.Claim) {
	pods := podsWith(claim, a.pods)
	for i, use := range claim.Uses {
		e := a.snap.Pool.Lookup(use.Device)
		if e == nil {
			a.doubt(DoubtUnplaced, anyCard, pods...)
			continue
		}
		ref := e.Ref()
		card := a.cardOf[ref]
		if card == nil {
			a.doubt(DoubtUnplaced, cardsBehind(e.Offer.Name, e.ID, true), pods...)
			continue
		}
		card.claimed = true
		if len(pods) == 0 {
			a.doubt(DoubtOwner, only(card))
		}
		a.enter(lineKey{owner: uid, use: i}, ref, lineOf(use, &e.Device, pods))
	}
}

func lineOf(use pool.Use, d *pool.Device, pods []PodRef) line {
	o := &d.Offer
	l := line{pods: pods, name: o.Name, kind: device.KindOf(!o.Exclusive(), o.MemoryUnitMiB, o.ReplicaMemoryMiB), admin: use.Admin}
	if !use.Admin {
		l.limit = use.Limit
		slotMiB := cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB)
		l.amount = Amount{KiB: cmp.Or(int64(use.Slots(d))*slotMiB<<10, use.ShareKiB), Whole: o.Exclusive()}
	}
	return l
}

// podsWith returns the pods that have a claim. The kubelet tells a driver only of the first, so the
// others are known only if the Pod watch shows them.
func podsWith(claim pool.Claim, pods Pods) (owners []PodRef) {
	namespace, name, _ := strings.Cut(claim.Name, "/")
	for uid, pod := range pods {
		if slices.Contains(pod.Claims, name) && strings.HasPrefix(pod.Name, namespace+"/") {
			owners = append(owners, PodRef{UID: uid, Name: pod.Name})
		}
	}
	if owners == nil && claim.PodUID != "" {
		return []PodRef{{UID: claim.PodUID, Name: claim.Pod}}
	}
	return owners
}

// enter puts a line on its device's card. If its grant recorded no size, today's offer gives one to show.
func (a *accountant) enter(key lineKey, ref device.Ref, l line) {
	d := a.devices[ref]
	card := a.cardOf[ref]
	offer := slices.IndexFunc(d.Offers, func(o config.Offer) bool { return o.Name == l.name })
	l.kill = offer >= 0 && d.Offers[offer].KillOveruse
	l.reclaim = offer >= 0 && d.Offers[offer].ReclaimOveruse
	l.device = ref
	l.deviceMiB = cmp.Or(d.Facts.MemoryMiB, d.SizeMiB)
	var todayKiB int64
	var todaySlots int
	if offer >= 0 {
		todaySlots = d.Offers[offer].Replicas
		todayKiB = slotKiB(&d.Offers[offer], d.SizeMiB)
	}
	l.belowToday = l.kind == device.Replicas && l.amount.KiB < todayKiB
	if l.amount.KiB == 0 && !l.amount.Whole && !l.admin {
		l.amount.KiB = todayKiB
		l.amount.Unsized = l.amount.KiB == 0
		if len(l.pods) > 0 {
			a.doubt(DoubtUnrecorded, only(card), l.pods...)
		}
	}
	// A slot is met again when it passes from one container to the next.
	if before, met := a.lines[card][key]; met {
		l.amount.KiB = max(l.amount.KiB, before.amount.KiB)
		l.limit = looser(l.limit, before.limit)
		for _, pod := range before.pods {
			if !slices.Contains(l.pods, pod) {
				l.pods = append(l.pods, pod)
			}
		}
		if len(l.pods) > 1 {
			a.doubt(DoubtContested, only(card), l.pods...)
		}
	}
	l.holding = holdingOf(l, d, a.portions[d.ID], todaySlots)
	a.lines[card][key] = l
}

func slotKiB(o *config.Offer, sizeMiB int64) int64 {
	share := containerenv.Part{Offer: o, Total: int64(o.Replicas), SizeMiB: sizeMiB}.ShareKiB()
	return cmp.Or(o.MemoryUnitMiB<<10, o.ReplicaMemoryMiB<<10, share)
}

// doubtOf returns "" if all is accounted for. Of several doubts it always gives the same one.
func (a *accountant) doubtOf(account *Account, card *Card) Doubt {
	found := sets.New[Doubt]()
	for _, m := range account.Members {
		for _, g := range a.gaps {
			if g.mayBeOf(m.PodRef) && g.mayBeOn(card) {
				found.Insert(g.doubt)
			}
		}
		if why := a.doubtOfClaims(m.UID); why != "" {
			found.Insert(why)
		}
	}
	if len(found) == 0 {
		return ""
	}
	return slices.Max(found.UnsortedList())
}

// doubtOfClaims returns "" if each of a pod's claims is one of the prepared claims.
func (a *accountant) doubtOfClaims(uid string) Doubt {
	pod, watched := a.pods[uid]
	if !watched && (len(a.snap.Pool.Claims) > 0 || a.snap.ClaimsLost) {
		return DoubtUnwatched
	}
	namespace, _, _ := strings.Cut(pod.Name, "/")
	for _, name := range pod.Claims {
		if !a.isPrepared(namespace + "/" + name) {
			return DoubtClaim
		}
	}
	return ""
}

func (a *accountant) isPrepared(name string) bool {
	for _, claim := range a.snap.Pool.Claims {
		if claim.Name == name {
			return true
		}
	}
	return false
}
