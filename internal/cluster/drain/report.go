package drain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/cluster/cordoning"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
)

// Report is the output of drain -o json. Its keys are part of the product's interface.
type Report struct {
	Node   string      `json:"node"`
	DryRun kube.DryRun `json:"dryRun"`
	// Drained is set if the drain has succeeded, or in a dry run, if it would. Otherwise Error says why not.
	Drained bool   `json:"drained"`
	Error   string `json:"error,omitempty"`
	// Cards is empty if the drain failed before it had cordoned them.
	Cards []cordoning.Card `json:"cards"`
	Pods  []Pod            `json:"pods"`
	// Unreleased are holders and prepared claims of no running pod. A process may be left of them.
	Unreleased []string `json:"unreleased,omitempty"`
}

// Pod is one that was found on the cards.
type Pod struct {
	// Name is namespace/name.
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// Reason explains the outcomes needs_flag, blocked and failed.
	Reason string `json:"reason,omitempty"`
}

// Outcome is what has become of a pod. Its text is part of the product's interface.
type Outcome string

const (
	outcomeEvicted     Outcome = "evicted"     // it is gone
	outcomeTerminating Outcome = "terminating" // it was evicted, and is still there
	outcomeWouldEvict  Outcome = "would_evict" // in a dry run
	outcomeEnded       Outcome = "ended"       // it has left the cards without being evicted
	outcomeStays       Outcome = "stays"       // it is a static pod, or a DaemonSet's
	outcomeNeedsFlag   Outcome = "needs_flag"  // a flag such as --force is missing
	outcomeNotTried    Outcome = "not_tried"   // the drain stopped first, as when another pod needs a flag
	outcomeBlocked     Outcome = "blocked"     // its eviction is refused for now, as by a disruption budget
	outcomeFailed      Outcome = "failed"      // its eviction gave an error
	outcomeUnproven    Outcome = "unproven"    // it may be on the cards, and is spared
)

// outcomes has the latest outcome of each pod. Nothing is decided by it.
type outcomes map[types.UID]Pod

func (o outcomes) set(pod *corev1.Pod, outcome Outcome, reason string) {
	o[pod.UID] = Pod{Name: nameOf(pod), Outcome: outcome, Reason: reason}
}

// update takes the pods that a round has found on the cards, and those that may be there.
func (o outcomes) update(holders, doubtful []*corev1.Pod) {
	holding := sets.New[types.UID]()
	for _, pod := range holders {
		holding.Insert(pod.UID)
	}
	for uid, pod := range o {
		switch {
		case pod.Outcome == outcomeUnproven:
			delete(o, uid)
		case !holding.Has(uid) && pod.Outcome != outcomeEvicted && pod.Outcome != outcomeTerminating:
			o[uid] = Pod{Name: pod.Name, Outcome: outcomeEnded}
		}
	}
	for _, pod := range holders {
		if _, known := o[pod.UID]; !known {
			o.set(pod, outcomeNotTried, "")
		}
	}
	for _, pod := range doubtful {
		o.set(pod, outcomeUnproven, "")
	}
}

func (o outcomes) sorted() []Pod {
	pods := []Pod{}
	for _, pod := range o {
		pods = append(pods, pod)
	}
	slices.SortFunc(pods, func(a, b Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}
