package offers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/device"
)

// maxPinned keeps a pod's list of nodes short.
const maxPinned = 8

// placement is what a pod must have to run under a name. The name's nodes can differ in that, so it
// suits the best of them, and as many others as it can.
type placement struct {
	// claimMiB is set if the pod asks through a claim, for that much.
	claimMiB     int64
	runtimeClass string
	// tolerated has the taints by their text.
	tolerated map[string]corev1.Taint
	// pinnedTo is set if the pod could otherwise land on a node in service that has another RuntimeClass.
	pinnedTo []string
	notes    []string
	// warning is the one among the notes that the user must not miss, if any.
	warning string
}

// place takes the stocks of one name, and at least one.
func place(name string, stocks []stock) placement {
	stocks = slices.SortedStableFunc(slices.Values(stocks), compareStocks)
	best := stocks[0]
	terms := best.supplies[0].Terms
	p := placement{runtimeClass: best.Summary.RuntimeClass, tolerated: map[string]corev1.Taint{}}
	if terms.needsClaim() {
		p.claimMiB = terms.BookedMiB
	}
	p.tolerate(best.taints.other)

	var suited []string
	var otherFrontEnd, otherRuntime, reserved []stock
	for _, s := range stocks {
		switch {
		case s.supplies[0].needsClaim() != terms.needsClaim():
			otherFrontEnd = append(otherFrontEnd, s)
		case len(p.untolerated(s.taints.other)) > 0:
			reserved = append(reserved, s)
		case s.Summary.RuntimeClass == p.runtimeClass:
			p.tolerate(s.taints.gpu)
			suited = append(suited, s.Name)
		case s.inService():
			otherRuntime = append(otherRuntime, s)
		}
	}
	if len(otherRuntime) > 0 {
		p.pinnedTo = suited[:min(len(suited), maxPinned)]
	}
	p.warning = noteOnOwnTaints(best)
	p.notes = slices.DeleteFunc([]string{
		howToAskForMore(terms),
		noteOnRoom(best),
		p.warning,
		noteOnFrontEnd(name, otherFrontEnd),
		p.noteOnReserved(reserved),
		noteOnRuntime(otherRuntime),
	}, func(note string) bool { return note == "" })
	return p
}

// compareStocks puts the best node first. A full node comes before one that may be reserved or faulty.
// A summary without a RuntimeClass may be that of a proxy that does not know its own.
func compareStocks(a, b stock) int {
	return cmp.Or(
		trueFirst(a.inService(), b.inService()),
		cmp.Compare(len(a.taints.other), len(b.taints.other)),
		trueFirst(a.largest() > 0, b.largest() > 0),
		trueFirst(a.Summary.RuntimeClass != "", b.Summary.RuntimeClass != ""),
		trueFirst(!a.supplies[0].needsClaim(), !b.supplies[0].needsClaim()),
	)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (p *placement) tolerate(taints []corev1.Taint) {
	for _, taint := range taints {
		p.tolerated[taint.ToString()] = taint
	}
}

// untolerated returns the texts of the taints that the pod does not tolerate.
func (p placement) untolerated(taints []corev1.Taint) []string {
	return slices.DeleteFunc(taintTexts(taints), func(text string) bool {
		_, tolerated := p.tolerated[text]
		return tolerated
	})
}

// tolerations are sorted. Each has its taint's value, since another value of the key could mean a fault.
func (p placement) tolerations() (all []toleration) {
	for _, text := range slices.Sorted(maps.Keys(p.tolerated)) {
		taint := p.tolerated[text]
		all = append(all, toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	return all
}

func taintTexts(taints []corev1.Taint) (texts []string) {
	for _, taint := range taints {
		texts = append(texts, taint.ToString())
	}
	return texts
}

func howToAskForMore(t Terms) string {
	switch {
	case t.needsClaim():
		return fmt.Sprintf("For more memory, raise the template's request, which is rounded up to %s. A changed template needs a new name.", term.Size(t.BookedMiB))
	case t.byMemory():
		return fmt.Sprintf("For more memory, raise the count; each books %s. Write a plain count, and not a size.", term.Size(t.BookedMiB))
	case t.MaxPerContainer == 1 || (device.Kind(t.Kind) == device.Exclusive && t.SlotsPerCard == 1):
		return ""
	case t.RequireDistinct:
		return "With a count above 1, each is on another card."
	}
	return "With a count above 1, they can be on one card or on several."
}

func noteOnRoom(best stock) string {
	if best.largest() > 0 {
		return ""
	}
	return "None is free for this pod now, so it will stay Pending until one is."
}

func noteOnOwnTaints(best stock) string {
	if len(best.taints.other) == 0 {
		return ""
	}
	return fmt.Sprintf("The pod tolerates %s, or no node would take it. That may mark a reservation or a fault, so check that those nodes are meant for you.",
		strings.Join(taintTexts(best.taints.other), ", "))
}

func noteOnFrontEnd(name string, others []stock) string {
	switch {
	case len(others) == 0:
		return ""
	case others[0].supplies[0].needsClaim():
		return fmt.Sprintf("It cannot run on %s, where this name takes a claim of the DeviceClass %s.", nodeNames(others), api.ClassName(name))
	}
	return fmt.Sprintf("It cannot run on %s, where this name takes a count in a container's limits.", nodeNames(others))
}

func (p placement) noteOnReserved(reserved []stock) string {
	if len(reserved) == 0 {
		return ""
	}
	barring := sets.New[string]()
	for _, s := range reserved {
		barring.Insert(p.untolerated(s.taints.other)...)
	}
	return fmt.Sprintf("It stays off %s, which may be reserved or faulty: it does not tolerate %s.", nodeNames(reserved), term.Some(sets.List(barring), 3))
}

func noteOnRuntime(others []stock) string {
	if len(others) == 0 {
		return ""
	}
	return fmt.Sprintf("Its affinity keeps it off %s, where the RuntimeClass differs.", nodeNames(others))
}

func nodeNames(stocks []stock) string {
	names := make([]string, len(stocks))
	for i, s := range stocks {
		names[i] = s.Name
	}
	return term.Some(names, 3)
}
