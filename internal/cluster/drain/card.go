package drain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/cluster/cordoning"
	"github.com/share-proxy/share-proxy/internal/lib/podclaims"
)

// unnamed stands for a holder whose pod the proxy does not know yet.
const unnamed = "(starting)"

// hold is one pod's slots of one name on one device.
type hold struct {
	status.Pod
	resource string
}

// card is what the proxy says of the devices that are drained. In a drain of the whole node, all of them count as one card.
type card struct {
	// listed is set if the proxy has the card, and knows what pods hold.
	listed, cordoned, viaDRA bool
	// ids has every device of the node, and is true for those of the card.
	ids map[string]bool
	// holds are the card's through the device plugin API. Elsewhere has all those of the other cards.
	holds, elsewhere []hold
	// prepared has the proxy's claims on the card, as namespace/name.
	prepared sets.Set[string]
	// claims has those of the node's pods that have the card.
	claims sets.Set[string]
	// names are the resources that the proxy offers or has offered, and unlistedClaims its claims on devices
	// that it does not list. Both are empty unless the whole node is drained.
	names          []string
	unlistedClaims sets.Set[string]
}

func cardIn(report status.Report, t cordoning.Target) card {
	c := card{cordoned: true, ids: map[string]bool{}, prepared: sets.New[string](), claims: sets.New[string](), unlistedClaims: sets.New[string]()}
	matched := cordon.Match(t.Card, cordoning.OfReport(report))
	for i, d := range report.Devices {
		if !t.IsWholeNode() && !slices.Contains(matched, i) {
			c.ids[d.ID] = false
			c.elsewhere = append(c.elsewhere, holdsOn(d)...)
			continue
		}
		c.ids[d.ID] = true
		c.listed = !report.HoldsUnknown
		c.cordoned = c.cordoned && (d.Cordoned || d.Health == status.Gone)
		c.viaDRA = c.viaDRA || slices.ContainsFunc(d.Offers, func(o status.Offer) bool { return o.Via != "" })
		c.prepared.Insert(d.Claims...)
		// The pod that a claim is shown with may have left it, and another may have its name.
		if len(d.Claims) == 0 {
			c.holds = append(c.holds, holdsOn(d)...)
		}
	}
	return c
}

func holdsOn(d status.Device) (holds []hold) {
	for _, o := range d.Offers {
		for _, pod := range o.Pods {
			holds = append(holds, hold{Pod: pod, resource: o.Name})
		}
	}
	return holds
}

// presence says whether a pod is on the card.
type presence int

const (
	absent presence = iota
	// unproven is for a pod whose name holds the card, which may be the hold of an earlier pod of that name.
	// It is also for one that may have a card which the proxy does not list.
	unproven
	present
)

func (c card) presenceOf(pod *corev1.Pod) presence {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return absent
	case c.claimedBy(pod):
		return present
	case !asksForDevices(pod):
		return absent
	}
	found := absent
	if c.wasGivenACard(pod) {
		found = unproven
	}
	for _, h := range c.holds {
		switch {
		case !h.mayBeOf(pod):
		case h.uid() != "" || c.mustHave(pod, h.resource):
			return present
		case slotsAskedFor(pod, h.resource) > 0:
			found = unproven
		}
	}
	return found
}

// mustHave proves without a UID that a pod is on the card: it has been admitted, and the other cards
// have too few slots that could be its own. The report must be newer than the pod.
func (c card) mustHave(pod *corev1.Pod, resource string) bool {
	var elsewhere int64
	for _, h := range c.elsewhere {
		if h.resource == resource && (h.Name == "" || h.mayBeOf(pod)) {
			elsewhere += int64(h.Slots)
		}
	}
	return !admitting(pod) && elsewhere < slotsAskedFor(pod, resource)
}

// wasGivenACard goes by what the pod asks for, not by the holds. A proxy that starts while a card is off the bus,
// or its vendor's plugin is down, lists neither that card nor its holds.
func (c card) wasGivenACard(pod *corev1.Pod) bool {
	asksFor := func(name string) bool { return slotsAskedFor(pod, name) > 0 }
	return !admitting(pod) && (slices.ContainsFunc(c.names, asksFor) || c.unlistedClaims.HasAny(claimsOf(pod)...))
}

func (c card) claimedBy(pod *corev1.Pod) bool {
	return slices.ContainsFunc(claimsOf(pod), c.claims.Has)
}

func (c card) hasUnnamedHolder() bool {
	return slices.ContainsFunc(c.holds, func(h hold) bool { return h.Name == "" })
}

// unaccounted returns the holders and prepared claims that belong to none of these pods, and whether one has no name.
func (c card) unaccounted(pods []*corev1.Pod) (names []string, anyUnnamed bool) {
	others := sets.New[string]()
	for _, h := range c.holds {
		if !slices.ContainsFunc(pods, h.mayBeOf) {
			others.Insert(cmp.Or(h.Name, unnamed))
			anyUnnamed = anyUnnamed || h.Name == ""
		}
	}
	for claim := range c.prepared {
		hasIt := func(pod *corev1.Pod) bool { return slices.Contains(claimsOf(pod), claim) }
		if !c.claims.Has(claim) || !slices.ContainsFunc(pods, hasIt) {
			others.Insert("the claim " + claim)
		}
	}
	return sets.List(others), anyUnnamed
}

// claimsOf returns namespace/name of each.
func claimsOf(pod *corev1.Pod) (claims []string) {
	for _, name := range podclaims.Names(pod) {
		claims = append(claims, pod.Namespace+"/"+name)
	}
	return claims
}
