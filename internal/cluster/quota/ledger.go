package quota

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// ledger is the count for one ResourceQuota.
type ledger struct {
	*inventory.Quota
	hardMiB, usedMiB int64
	// mistakes are for its admin. If closed is set, one of them leaves the limit unknown.
	mistakes []string
	closed   bool
	// claimMiB is what each claim adds to usedMiB.
	claimMiB map[string]int64
	// doubt names an admitted pod whose booking is not known.
	doubt string
	// next is the first pod that waits for room. None passes it.
	next *inventory.Pod
}

// Limits reports whether the ResourceQuota is one of GPU memory, or is meant to be.
func Limits(q *inventory.Quota) bool {
	for key := range q.Hard {
		if api.IsQuotaKey(string(key)) {
			return true
		}
	}
	return false
}

func newLedger(q *inventory.Quota) *ledger {
	l := &ledger{Quota: q, claimMiB: map[string]int64{}}
	for _, key := range slices.Sorted(maps.Keys(q.Hard)) {
		hard := q.Hard[key]
		switch {
		case !api.IsQuotaKey(string(key)):
		case key != api.QuotaResource:
			l.close(fmt.Sprintf("%q is not a key that share-proxy knows, so no GPU pod starts; write %s", key, api.QuotaResource))
		case hard.Sign() > 0 && hard.CmpInt64(1<<20) < 0:
			l.close(fmt.Sprintf("%s is %s, which counts bytes, so no GPU pod starts; give it a unit, as in 20Gi", key, hard.String()))
		case hard.CmpInt64(plentyMiB<<20) >= 0:
			l.hardMiB = plentyMiB - 1
		default:
			l.hardMiB = hard.Value() >> 20
		}
	}
	for _, scope := range q.Scopes {
		if scope.ScopeName != corev1.ResourceQuotaScopePriorityClass {
			l.mistakes = append(l.mistakes, fmt.Sprintf("%s ignores the scope %s, and counts the pods outside it too; "+
				"put it in a ResourceQuota with no scope, or with only PriorityClass", api.QuotaResource, scope.ScopeName))
		}
	}
	return l
}

func (l *ledger) close(mistake string) {
	l.closed = true
	l.mistakes = append(l.mistakes, mistake)
}

// covers reports whether the pod is in the quota's scope.
func (l *ledger) covers(pod *inventory.Pod) bool {
	return !slices.ContainsFunc(l.Scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		return scope.ScopeName == corev1.ResourceQuotaScopePriorityClass && !matches(scope, pod.PriorityClass)
	})
}

func matches(scope corev1.ScopedResourceSelectorRequirement, class string) bool {
	switch scope.Operator {
	case corev1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpNotIn:
		return !slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpDoesNotExist:
		return class == ""
	}
	return class != ""
}

// extraMiB is what the bill would add. A claim counts once, as the most that it can be for any of its pods.
func (l *ledger) extraMiB(b bill) int64 {
	extra := b.ownMiB
	for name, mib := range b.claimMiB {
		extra += max(0, mib-l.claimMiB[name])
	}
	return extra
}

func (l *ledger) add(b bill) {
	l.usedMiB += l.extraMiB(b)
	for name, mib := range b.claimMiB {
		l.claimMiB[name] = max(l.claimMiB[name], mib)
	}
}

// refuseForGood says why the bill would not fit even if all other pods ended. It returns nil if it would.
func (l *ledger) refuseForGood(b bill) *Reason {
	switch {
	case l.extraMiB(b) == 0:
		return nil
	case l.closed:
		return &Reason{Cause: InvalidQuota, Text: fmt.Sprintf("the ResourceQuota %s is invalid: %s", l.Name, l.mistakes[0])}
	case b.totalMiB() > l.hardMiB:
		return &Reason{Cause: NeverFits, Text: fmt.Sprintf("it may book %s of GPU memory, and the ResourceQuota %s allows %s in all; "+
			"ask for less, or for a whole card or a replica, select nodes with smaller cards", Quantity(b.totalMiB()), l.Name, Quantity(l.hardMiB))}
	}
	return nil
}

// refuseForNow says why the bill must wait for other pods. It returns nil if it fits.
func (l *ledger) refuseForNow(b bill) *Reason {
	extra := l.extraMiB(b)
	switch {
	case extra == 0:
		return nil
	case l.doubt != "":
		return &Reason{Cause: UnknownUse, Text: fmt.Sprintf("it is not known how much of the ResourceQuota %s is in use: %s", l.Name, l.doubt)}
	case l.usedMiB+extra > l.hardMiB:
		return &Reason{Cause: NoRoom, Text: fmt.Sprintf("it may book %s of GPU memory, and %s of the %s in the ResourceQuota %s are in use; it starts as other pods end",
			Quantity(extra), Quantity(l.usedMiB), Quantity(l.hardMiB), l.Name)}
	case l.next != nil:
		return &Reason{Cause: NoRoom, Text: fmt.Sprintf("the pod %s is before it in the queue for the ResourceQuota %s, by priority and then age; it starts as other pods end",
			l.next.Name, l.Name)}
	}
	return nil
}

// Quantity writes MiB as a ResourceQuota does.
func Quantity(mib int64) *resource.Quantity {
	return resource.NewQuantity(min(mib, plentyMiB)<<20, resource.BinarySI)
}
