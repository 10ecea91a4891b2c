package quota

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// bill is the most that a pod has booked, or can come to book.
type bill struct {
	// ownMiB is for its containers' limits. claimMiB is by the names of its claims, which other pods may share.
	ownMiB   int64
	claimMiB map[string]int64
	// doubt says why that may be too little.
	doubt string
}

func (b bill) totalMiB() int64 {
	total := b.ownMiB
	for _, mib := range b.claimMiB {
		total += mib
	}
	return total
}

// biller works out the bills of one namespace.
type biller struct {
	*Catalog
	claims map[string]*inventory.Claim
}

// billOf leaves out the claims that do not exist.
func (b biller) billOf(pod *inventory.Pod) bill {
	total := bill{claimMiB: map[string]int64{}}
	for _, a := range pod.Asks {
		mib, doubt := b.ofAsk(pod, a)
		total.ownMiB += mib
		total.doubt = cmp.Or(total.doubt, doubt)
	}
	for _, name := range pod.ClaimNames() {
		claim := b.claims[name]
		// Until the pod is bound, the scheduler can drop the claim that it has made, and the pod's asks stand for it.
		if claim == nil || (name == pod.ExtendedClaim && pod.Node == "") {
			continue
		}
		mib, doubt := b.ofClaim(pod, claim)
		total.claimMiB[name] = mib
		total.doubt = cmp.Or(total.doubt, doubt)
	}
	return total
}

func (b biller) ofAsk(pod *inventory.Pod, a inventory.Ask) (mib int64, doubt string) {
	slots := b.slotsOn(pod.Node, a.Name)
	viaPlugin := slices.ContainsFunc(slots, func(s slot) bool { return !s.viaDRA })
	switch {
	case pod.Node != "" && !viaPlugin && b.inSchedulersClaim(pod, a):
		return 0, ""
	case len(slots) > 0:
		mib, doubt = mostOf(slots, a.Name, inventory.Alternative{Ask: a})
		return annotated(pod, a, mib), doubt
	case b.undescribed.Has(pod.Node) && b.mayBeOurs(a.Name):
		return 0, fmt.Sprintf("the proxy on %s has not described its cards", pod.Node)
	}
	mib, doubt = b.most(pod, inventory.Alternative{Ask: a})
	// Admission lets other plugins' names pass without a gate, also those that no node offers.
	if !isGated(pod) && !b.everOffered.Has(a.Name) {
		return mib, ""
	}
	return mib, doubt
}

// inSchedulersClaim reports whether DRA serves the ask on the pod's node.
func (b biller) inSchedulersClaim(pod *inventory.Pod, a inventory.Ask) bool {
	claim := b.claims[pod.ExtendedClaim]
	return claim != nil && slices.ContainsFunc(claim.Asks, func(made inventory.Ask) bool {
		return made.Name == a.Name || made.Name == api.ClassName(a.Name) || slices.Contains(b.served[a.Name], made.Name)
	})
}

// annotated narrows the most that an ask can book to what the pod's annotation says. That can lag, so
// each of its cards stands for only one slot for certain. Say a pod asks for 3 replicas of at most 10 GiB, and its
// annotation has one card with 4 GiB. The other two may still get the largest, so it counts as 24 GiB.
func annotated(pod *inventory.Pod, a inventory.Ask, mostMiB int64) int64 {
	var bookedMiB int64
	unseen := a.Count
	for _, card := range pod.GPU.Cards {
		if card.Resource == a.Name && card.BookedMiB != nil {
			bookedMiB += *card.BookedMiB
			unseen--
		}
	}
	narrowed := min(mostMiB, bookedMiB+max(unseen, 0)*(mostMiB/a.Count))
	if len(pod.Asks)+len(pod.Claims) > 1 { // a card's figure may be for several names together
		return narrowed
	}
	return max(narrowed, bookedMiB) // a replica keeps its size when the config makes more of them
}

// ofClaim goes by the allocation only for a bound pod. For any other, the claim can lose its devices and get larger ones.
func (b biller) ofClaim(pod *inventory.Pod, claim *inventory.Claim) (mib int64, doubt string) {
	allocatedMiB, known := b.allocated(claim)
	if claim.Allocated && known && pod.Node != "" {
		return allocatedMiB, ""
	}
	for _, alternatives := range claim.Requests {
		var most int64
		for _, a := range alternatives {
			ofAlternative, unknown := b.most(pod, a)
			most = max(most, ofAlternative)
			doubt = cmp.Or(doubt, unknown)
		}
		mib += most
	}
	return max(mib, allocatedMiB), doubt
}

// strays returns the MiB of each claim that has devices, though no admitted pod names it. Its pod has just ended, for example.
func (b biller) strays(admitted []*inventory.Pod) map[string]int64 {
	named := map[string]bool{}
	unbound := map[types.UID]bool{}
	for _, pod := range admitted {
		unbound[pod.UID] = pod.Node == ""
		for _, name := range pod.ClaimNames() {
			named[name] = true
		}
	}
	strays := map[string]int64{}
	for name, claim := range b.claims {
		countedByAsks := claim.FromScheduler && unbound[claim.Owner]
		if len(claim.Devices) > 0 && !named[name] && !countedByAsks {
			strays[name], _ = b.ofClaim(&inventory.Pod{Node: claim.Devices[0].Node}, claim)
		}
	}
	return strays
}
