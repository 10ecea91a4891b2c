// Package quota decides, for one namespace, how much GPU memory its pods have booked and whose scheduling gates to lift. It is pure.
//
// A pod without the gate is admitted, and counts as the most that it can come to book. That figure
// only falls as the pod gets its node and its cards, so the real bookings never pass the quota.
package quota

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// Rules are what a decision needs besides the cluster.
type Rules struct {
	// DryRun lifts the gates of the pods that would wait, and holds no claim.
	DryRun bool
	// Lifting has the pods whose gate may be gone at any moment, since a request to lift it got no clear answer.
	Lifting sets.Set[types.UID]
}

// Decision is what to do in a namespace.
type Decision struct {
	// Lift has the pods whose gates go, in their order.
	Lift []Admission
	// Release has the claims whose finalizer is no longer needed.
	Release []*inventory.Claim
	// Waiting has the pods that keep their gates. In a dry run, it also has those of Lift that would.
	Waiting []Wait
	// Usage has each ResourceQuota of GPU memory.
	Usage []Usage
}

// Admission lets a pod through to the scheduler.
type Admission struct {
	Pod *inventory.Pod
	// Hold has its claims that must get the finalizer first, so that none is replaced by a larger one.
	Hold []*inventory.Claim
}

// Wait is a pod that the quota holds back.
type Wait struct {
	Pod *inventory.Pod
	Reason
}

// Reason says why a pod waits. Its text follows "The pod waits because".
type Reason struct {
	Cause Cause
	Text  string
}

// Cause is the kind of a [Reason].
type Cause string

// The causes. Only with NoRoom does a pod keep later ones waiting.
const (
	NoRoom       Cause = "no-room"
	NeverFits    Cause = "never-fits"
	InvalidQuota Cause = "invalid-quota"
	// UnknownSize is a doubt about the pod itself, and UnknownUse about an admitted one.
	UnknownSize Cause = "unknown-size"
	UnknownUse  Cause = "unknown-use"
	NoClaim     Cause = "no-claim"
	// Kubernetes itself shows these two.
	ClaimNotMade Cause = "claim-not-made"
	OtherGate    Cause = "other-gate"
)

// Usage is the state of one ResourceQuota once the gates are lifted.
type Usage struct {
	Quota   *inventory.Quota
	UsedMiB int64
	// Mistakes each name a fault of the quota, and its fix.
	Mistakes []string
}

// Decide takes one namespace's pods, claims and quotas. It needs the catalog only if one of the quotas [Limits].
//
// Pods go by priority and then by age. None passes one that waits for room, or small pods could starve a large one.
// A pod that waits for anything else keeps no place in the queue.
func Decide(namespace *inventory.Cluster, catalog *Catalog, rules Rules) Decision {
	d := decider{Rules: rules, biller: biller{Catalog: catalog, claims: inventory.ByName(namespace.Claims)}}
	for _, q := range namespace.Quotas {
		if Limits(q) {
			d.ledgers = append(d.ledgers, newLedger(q))
		}
	}
	slices.SortFunc(d.ledgers, func(a, b *ledger) int { return cmp.Compare(a.Name, b.Name) })

	admitted, queue := d.split(namespace.Pods)
	if len(d.ledgers) > 0 {
		d.count(admitted)
	}
	for _, pod := range queue {
		if d.consider(pod) {
			admitted = append(admitted, pod)
		}
	}
	d.release(namespace.Claims, admitted)
	for _, l := range d.ledgers {
		d.Usage = append(d.Usage, Usage{Quota: l.Quota, UsedMiB: l.usedMiB, Mistakes: l.mistakes})
	}
	return d.Decision
}

type decider struct {
	Rules
	biller
	ledgers []*ledger
	Decision
}

func isGated(pod *inventory.Pod) bool { return slices.Contains(pod.Gates, api.QuotaGate) }

// split leaves out the pods that were deleted before they were bound, since they never will be. One that is bound has its cards until it is gone.
func (d *decider) split(pods []*inventory.Pod) (admitted, queue []*inventory.Pod) {
	for _, pod := range pods {
		switch {
		case pod.Terminating() && pod.Node == "":
		case !isGated(pod):
			admitted = append(admitted, pod)
		case d.Lifting.Has(pod.UID):
			admitted = append(admitted, pod)
			d.lift(pod)
		default:
			queue = append(queue, pod)
		}
	}
	slices.SortFunc(queue, func(a, b *inventory.Pod) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	return admitted, queue
}

func (d *decider) count(admitted []*inventory.Pod) {
	strays := bill{claimMiB: d.strays(admitted)}
	for _, l := range d.ledgers {
		l.add(strays)
	}
	for _, pod := range admitted {
		if len(pod.Asks)+len(pod.Claims) == 0 {
			continue
		}
		b := d.billOf(pod)
		for _, l := range d.covering(pod) {
			l.add(b)
			if b.doubt != "" {
				l.doubt = max(l.doubt, fmt.Sprintf("for the pod %s, %s", pod.Name, b.doubt)) // the same one in any order
			}
		}
	}
}

func (d *decider) covering(pod *inventory.Pod) []*ledger {
	return slices.DeleteFunc(slices.Clone(d.ledgers), func(l *ledger) bool { return !l.covers(pod) })
}

// consider reports whether the pod's gate is lifted.
func (d *decider) consider(pod *inventory.Pod) bool {
	ledgers := d.covering(pod)
	if len(ledgers) == 0 {
		d.lift(pod)
		return true
	}
	// The scheduler cannot place a pod without its claims, so not even a dry run gains by lifting the gate sooner.
	if reason := d.missingClaim(pod); reason != nil {
		d.Waiting = append(d.Waiting, Wait{Pod: pod, Reason: *reason})
		return false
	}
	b := d.billOf(pod)
	if reason := refuse(pod, b, ledgers); reason != nil {
		d.Waiting = append(d.Waiting, Wait{Pod: pod, Reason: *reason})
		if !d.DryRun {
			return false
		}
	}
	for _, l := range ledgers {
		l.add(b)
	}
	d.lift(pod)
	return true
}

// missingClaim returns nil if each claim of the pod is the one that the scheduler will allocate.
func (d *decider) missingClaim(pod *inventory.Pod) *Reason {
	for _, ref := range pod.Claims {
		claim := d.claims[ref.Name]
		gone := claim == nil || claim.Terminating
		switch {
		case gone && ref.Template != "":
			return &Reason{Cause: ClaimNotMade, Text: "its claim has not been made from the template " + ref.Template}
		case gone:
			return &Reason{Cause: NoClaim, Text: fmt.Sprintf("its ResourceClaim %s does not exist, or is being deleted", ref.Name)}
		case ref.Template != "" && claim.Owner != pod.UID:
			return &Reason{Cause: NoClaim, Text: fmt.Sprintf("it does not own the ResourceClaim %s, so Kubernetes may make it another", ref.Name)}
		}
	}
	return nil
}

// refuse returns nil if the pod fits every quota. It gives the pod its place in the queue of each that lacks room.
func refuse(pod *inventory.Pod, b bill, ledgers []*ledger) (reason *Reason) {
	if b.doubt != "" {
		return &Reason{Cause: UnknownSize, Text: "it is not known how much GPU memory it may book: " + b.doubt}
	}
	for _, l := range ledgers {
		if never := l.refuseForGood(b); never != nil {
			return never
		}
	}
	if len(pod.Gates) > 1 && b.totalMiB() > 0 {
		return &Reason{Cause: OtherGate, Text: "it has another scheduling gate, and takes no room until that is gone"}
	}
	for _, l := range ledgers {
		if notYet := l.refuseForNow(b); notYet != nil {
			l.next = cmp.Or(l.next, pod)
			reason = cmp.Or(reason, notYet)
		}
	}
	return reason
}

func (d *decider) lift(pod *inventory.Pod) {
	a := Admission{Pod: pod}
	if !d.DryRun && len(d.covering(pod)) > 0 {
		for _, name := range pod.ClaimNames() {
			if claim := d.claims[name]; claim != nil && !claim.Held {
				a.Hold = append(a.Hold, claim)
			}
		}
	}
	d.Lift = append(d.Lift, a)
}

// release keeps the finalizer only for admitted pods that are not bound. Kubernetes' own finalizer keeps the claim of one that is.
func (d *decider) release(claims []*inventory.Claim, admitted []*inventory.Pod) {
	needed := sets.New[string]()
	for _, pod := range admitted {
		if pod.Node == "" && len(d.ledgers) > 0 {
			needed.Insert(pod.ClaimNames()...)
		}
	}
	for _, claim := range claims {
		if claim.Held && !needed.Has(claim.Name) {
			d.Release = append(d.Release, claim)
		}
	}
}
