package why

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/device"
)

// This file explains what can happen to a pod after it has got its devices.

// placed is a pod on its node.
type placed struct {
	input
	// node is the zero value if the Node is gone.
	node nodes.Node
	// asks are those for the names in the node's summary, retired ones included.
	asks []ask
}

func place(in input, asks []ask) placed {
	p := placed{input: in, node: in.Fleet.node(in.Pod.Spec.NodeName)}
	for _, a := range asks {
		if slices.Contains(p.node.Summary.Names(), a.name) {
			p.asks = append(p.asks, a)
		}
	}
	return p
}

// usesDRA reports whether the pod has a claim of share-proxy. One that cannot be read counts if the node has such devices.
func (p placed) usesDRA() bool {
	ours, _ := driversOf(p.Claims)
	return ours || (p.ClaimsUnread && p.node.Summary.UsesDRA())
}

func (p placed) asksFor(name string) bool {
	return slices.ContainsFunc(p.asks, func(a ask) bool { return a.name == name })
}

func (p placed) finding(cause Cause, message, detail, fix string) Finding {
	return Finding{Cause: cause, Message: message, Fix: fix, Nodes: []Node{{Name: p.Pod.Spec.NodeName, Detail: detail}}}
}

// explainTerminating is for a pod that has been deleted and is still there.
func (r *Report) explainTerminating(p placed) {
	if finalizers := p.Pod.Finalizers; len(finalizers) > 0 {
		r.Notes = append(r.Notes, "It stays until these finalizers are removed: "+term.Some(finalizers, 4))
	}
	release := p.finding(terminating, "The kubelet ends a pod only once the proxy has released its claims", p.node.Reason,
		"Check the proxy's pod on NODE. If you have uninstalled it, install it again until this pod has gone.")
	graceLeft := p.Pod.DeletionTimestamp.Sub(p.Now)
	ended := p.Pod.Status.Phase == corev1.PodSucceeded || p.Pod.Status.Phase == corev1.PodFailed
	switch {
	case ended && len(p.Pod.Finalizers) > 0:
		r.conclude(Other, "It has ended, and is being deleted. "+notOurs)
	case p.node.Name != "" && !p.node.Ready:
		r.conclude(Other, "It is being deleted, and its node is not Ready. "+notOurs)
	case p.usesDRA() && p.node.State == nodes.Stale:
		r.conclude(Ours, "It is being deleted, and cannot end while the proxy is down.")
		r.Findings = append(r.Findings, release)
	case graceLeft > 0:
		r.conclude(Other, "It is being deleted, and its containers have "+duration.HumanDuration(graceLeft)+" left to end.")
	case p.usesDRA():
		r.conclude(Unknown, "It is being deleted and is overdue, which a proxy that is down can cause.")
		r.Findings = append(r.Findings, release)
	default:
		r.conclude(Other, "It is being deleted and is overdue, but it needs nothing of share-proxy to end.")
	}
}

// findKill goes by the proxy's Event, since the container's status shows only the end of its main process.
// What helps depends on the cause of the kill, which only that Event's text has.
func (r *Report) findKill(p placed) {
	if event := latest(p.Events, api.ReasonKilled); event != nil {
		detail := duration.HumanDuration(p.Now.Sub(event.LastTimestamp.Time)) + " ago: " + event.Message
		r.Findings = append(r.Findings, p.finding(killed, "It used GPU memory that it has not booked", detail,
			"Follow the advice in that Event, or it can be killed again."))
		r.conclude(Ours, "share-proxy has killed one of its processes.")
	} else if p.EventsUnread && (len(p.asks) > 0 || p.usesDRA()) && anyContainerKilled(p.Pod) {
		r.conclude(Unknown, "A container was killed. Only its Events would show whether share-proxy did that, and you may not list them.")
	}
}

func anyContainerKilled(pod *corev1.Pod) bool {
	return slices.ContainsFunc(containerStatuses(pod), func(c corev1.ContainerStatus) bool {
		return endedBySIGKILL(c.State) || endedBySIGKILL(c.LastTerminationState)
	})
}

// findFault puts a faulty card first, since nothing else helps the pod until that is dealt with.
func (r *Report) findFault(p placed) {
	if p.node.State != nodes.Current {
		return
	}
	cards, known := p.cards()
	var details []string
	for _, card := range cards {
		if isBroken(card) && (known || slices.ContainsFunc(card.Offers, func(o summary.Offer) bool { return o.Used > 0 })) {
			details = append(details, fmt.Sprintf("card %s is faulty (%s)", nodes.Label(card), card.Fault))
		}
	}
	if len(details) == 0 {
		return
	}
	f := p.finding(faulty, "A pod keeps its card, also when its containers restart", term.Some(details, 4),
		"Delete the pod, and create it again on another card. kubectl share-proxy status NODE shows each card's pods and the fault.")
	if known || len(details) == len(cards) {
		r.conclude(Ours, "Its card is faulty.")
		r.Findings = slices.Insert(r.Findings, 0, f)
		return
	}
	f.Message = "It may be on a faulty card"
	r.Findings = append(r.Findings, f)
	if r.Verdict != Ours {
		r.conclude(Unknown, "A card of its node is faulty, and nothing that you may read shows whether the pod has that one.")
	}
}

// isBroken leaves out the faults that keep new pods off a card, and leave running ones alone.
func isBroken(card summary.Card) bool {
	return card.Fault == status.Unhealthy || card.Fault == status.Gone
}

// cards returns the pod's cards if they are known, and otherwise those that a running pod could have.
func (p placed) cards() (cards []summary.Card, known bool) {
	ids := slices.Clone(p.ClaimedIDs)
	for _, c := range containerStatuses(p.Pod) {
		for _, allocated := range c.AllocatedResourcesStatus {
			if !p.asksFor(string(allocated.Name)) {
				continue
			}
			for _, slot := range allocated.Resources {
				ids = append(ids, string(slot.ResourceID))
			}
		}
	}
	for _, card := range p.node.Summary.Cards {
		if slices.ContainsFunc(ids, func(id string) bool { return isOn(card, id) }) {
			cards = append(cards, card)
		}
	}
	if len(cards) > 0 || p.Pod.Status.Phase != corev1.PodRunning {
		return cards, true
	}
	usesDRA := p.usesDRA()
	serves := func(o summary.Offer) bool { return p.asksFor(o.Name) || (usesDRA && o.Via != "") }
	for _, card := range p.node.Summary.Cards {
		if slices.ContainsFunc(card.Offers, serves) {
			cards = append(cards, card)
		}
	}
	return cards, false
}

// isOn takes the ID of a device, or of one of its slots.
func isOn(card summary.Card, id string) bool {
	vendorID, _, _ := strings.Cut(id, device.Separator)
	ofCard, _ := device.CardID(vendorID)
	return card.ID == id || card.ID == ofCard
}
