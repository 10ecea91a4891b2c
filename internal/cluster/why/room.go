package why

import (
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/device"
)

// supply is one card under the name that is asked for.
type supply struct {
	card summary.Card
	summary.Offer
}

// room is what a node's cards have for one ask.
type room struct {
	ask
	supplies []supply
}

func roomFor(a ask, s summary.Node) room {
	r := room{ask: a}
	for _, card := range s.Cards {
		for _, o := range card.Offers {
			s := supply{card: card, Offer: o}
			if o.Name == a.name && o.Kind != summary.Retired && (!a.claim || s.mayTakeClaims()) {
				r.supplies = append(r.supplies, s)
			}
		}
	}
	return r
}

// judge needs at least one supply. Of several obstacles it names one whose removal would be enough.
// A name that is moving is judged as it will be afterwards.
func (r room) judge(n nodes.Node) (Cause, string) {
	if cause, detail := r.neverFits(); cause != "" {
		return cause, detail
	}
	switch {
	case n.Summary.HoldsUnknown:
		return holdsUnknown, ""
	case r.fits(supply.free):
		return r.advertised(n)
	}
	for _, cause := range []Cause{cordoned, faulty, moving, heldOtherwise} {
		if r.fits(func(s supply) int { return s.freeWithout(cause) }) {
			return cause, r.closed(cause) + r.doubtAboutMove()
		}
	}
	if n.Summary.Problems > 0 && r.fits(supply.unexplained) {
		return withheld, "enough slots are unused, and the proxy does not offer them"
	}
	// Waiting for pods to end is no help if the cards that are in service are too few.
	if !r.fits(supply.inService) {
		for _, cause := range []Cause{faulty, cordoned} {
			if detail := r.closed(cause); detail != "" {
				return cause, detail
			}
		}
	}
	return r.whyBusy(), "free: " + r.amounts(supply.free)
}

// neverFits returns the cause, if any, that would keep the pod off even an empty node.
func (r room) neverFits() (Cause, string) {
	first := r.supplies[0]
	withinLimit := func(s supply) bool { return s.MaxPerContainer == 0 || r.perContainer(s) <= int64(s.MaxPerContainer) }
	switch {
	case first.byMemory() && !r.claim && first.Via == summary.ViaDRA:
		return needsClaim, ""
	case first.byMemory() && !r.claim && first.MovingTo == summary.ViaDRA:
		return needsClaim, "the name is moving to DRA, so ending its old pods does not help"
	case (first.Via == summary.ViaDRA || first.MovingTo == summary.ViaDRA) && r.count > resourcev1.AllocationResultsMaxSize:
		return tooLarge, fmt.Sprintf("DRA gives a claim at most %d devices", resourcev1.AllocationResultsMaxSize)
	case !slices.ContainsFunc(r.supplies, withinLimit):
		return tooMany, fmt.Sprintf("the most is %d", first.MaxPerContainer)
	case !r.fits(supply.slots) && first.RequireDistinct && int64(len(r.supplies)) < r.largest:
		return tooLarge, "it has " + term.Count(len(r.supplies), "card") + ", and each slot must be on another (requireDistinct)"
	case !r.fits(supply.slots):
		return tooLarge, "its cards have " + r.amounts(supply.slots)
	}
	return "", ""
}

// whyBusy is for a node on which other pods are in the way. It tells too few free slots from badly spread ones.
func (r room) whyBusy() Cause {
	first := r.supplies[0]
	free := r.total(supply.free)
	switch {
	case first.byMemory() && free/r.units(first) >= r.devices():
		return fragmented
	case first.RequireDistinct && free >= r.count:
		return notDistinct
	}
	return full
}

// doubtAboutMove is for an earlier proxy, which does not say where a name is moving to.
func (r room) doubtAboutMove() string {
	switch first := r.supplies[0]; {
	case first.Via != summary.ViaMoving || first.MovingTo != "":
	case r.claim:
		return "; if it is moving away from DRA, this pod's claim can never be served there"
	case first.byMemory():
		return "; if it is moving to DRA, this pod can never run there, since memory then takes a claim"
	}
	return ""
}

// advertised checks the scheduler's view of a device plugin's name: allocatable less what pods have.
// Pods on a faulty card count against a total that no longer has their slots.
func (r room) advertised(n nodes.Node) (Cause, string) {
	left := n.Allocatable[r.name] - r.total(func(s supply) int { return s.Used })
	switch {
	case r.supplies[0].Via != "" || left >= r.count:
		return hasRoom, "free: " + r.amounts(supply.free)
	case slices.ContainsFunc(r.supplies, func(s supply) bool { return s.card.Fault != "" && s.Used > 0 }):
		return faulty, r.closed(faulty) + ", and the scheduler counts its pods against the other cards' slots until they end"
	}
	return notAdvertised, fmt.Sprintf("the scheduler sees %d free", max(left, 0))
}

// fits reports whether the pod could be served if each card had so many slots to give.
func (r room) fits(slots func(supply) int) bool {
	var cards int64
	for _, s := range r.supplies {
		if int64(slots(s)) >= r.units(s) {
			cards++
		}
	}
	switch first := r.supplies[0]; {
	case first.byMemory():
		return cards >= r.devices()
	case first.RequireDistinct && cards < r.largest:
		return false
	}
	return r.total(slots) >= r.count
}

// units is how many slots the pod needs on one card.
func (r room) units(s supply) int64 {
	switch {
	case !s.byMemory():
		return 1
	case r.claim:
		return max(1, divideUp(r.memoryMiB, s.UnitMiB))
	}
	return r.count
}

// devices is on how many cards the pod needs its units, if it asks for memory.
func (r room) devices() int64 {
	if r.claim {
		return r.count
	}
	return 1
}

func (r room) perContainer(s supply) int64 {
	if r.claim {
		return max(r.count, r.units(s))
	}
	return r.largest
}

func (r room) total(slots func(supply) int) (sum int64) {
	for _, s := range r.supplies {
		sum += int64(slots(s))
	}
	return sum
}

// amounts gives a figure for each card.
func (r room) amounts(slots func(supply) int) string {
	var each []string
	for _, s := range r.supplies {
		amount := fmt.Sprint(slots(s))
		if s.byMemory() && slots(s) > 0 {
			amount += " (" + term.Size(int64(slots(s))*s.UnitMiB) + ")"
		}
		each = append(each, amount+" on card "+nodes.Label(s.card))
	}
	return term.Some(each, 8)
}

// closed names the cards that a cause closes.
func (r room) closed(cause Cause) string {
	var each []string
	for _, s := range r.supplies {
		if !slices.Contains(s.closures(), cause) {
			continue
		}
		state := string(cause)
		switch cause {
		case faulty:
			state = "faulty (" + s.card.Fault + ")"
		case heldOtherwise:
			state = "used as " + strings.Join(s.otherUses(), " and ")
		}
		each = append(each, fmt.Sprintf("card %s is %s", nodes.Label(s.card), state))
	}
	return term.Some(each, 4)
}

// closures are the reasons for which the card gives fewer slots than are unused.
func (s supply) closures() (causes []Cause) {
	if s.card.Cordoned {
		causes = append(causes, cordoned)
	}
	if s.card.Fault != "" {
		causes = append(causes, faulty)
	}
	if s.Via == summary.ViaMoving {
		causes = append(causes, moving)
	} else if s.Free < s.unused() && len(s.otherUses()) > 0 {
		causes = append(causes, heldOtherwise)
	}
	return causes
}

func (s supply) otherUses() (uses []string) {
	for _, o := range s.card.Offers {
		if o.Name != s.Name && o.Used > 0 {
			uses = append(uses, o.Name)
		}
	}
	return uses
}

// byMemory reports whether a request's slots must all come from one card.
func (s supply) byMemory() bool {
	return device.Kind(s.Kind) == device.Memory && (s.MaxPerContainer != 1 || s.mayTakeClaims())
}

func (s supply) mayTakeClaims() bool { return s.Via != "" && s.MovingTo != summary.DevicePlugin }

func (s supply) slots() int  { return s.Slots }
func (s supply) free() int   { return s.Free }
func (s supply) unused() int { return max(s.Slots-s.Used, s.Free) }

// freeWithout returns how many slots would be free if the cause went away.
func (s supply) freeWithout(cause Cause) int {
	switch {
	case !slices.Equal(s.closures(), []Cause{cause}):
		return s.Free
	case cause == moving: // a move ends with the last old pod
		return s.Slots
	}
	return s.unused()
}

// unexplained also counts the slots that are closed for no reason that the summary gives.
func (s supply) unexplained() int {
	if len(s.closures()) > 0 {
		return s.Free
	}
	return s.unused()
}

func (s supply) inService() int {
	if s.card.Cordoned || s.card.Fault != "" {
		return s.Free
	}
	return s.Slots
}
