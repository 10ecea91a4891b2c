package holds

import (
	"context"
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
)

// This file is about packed IDs, which name no card. A container's reply records their card, so the
// checkpoint has it and PodResources does not.

// AwaitedPeak returns the largest peak of a name among the pods that wait for admission, or 0. The kubelet
// does not say which pod it is admitting, so this is only a hint. The kubelet and the Pod watch hear of a
// pod at about the same time, so if the watch shows none yet, it is given a moment.
func (t *Tracker) AwaitedPeak(ctx context.Context, name string) int {
	if t.opts.Pods == nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, t.opts.Timing.Propagation)
	defer cancel()
	for {
		pods, working, changed := t.opts.Pods.Pods()
		if !working {
			return 0
		}
		if awaitsAdmission(pods, name) {
			return awaitedPeak(pods, name)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return 0
		}
	}
}

func awaitedPeak(pods core.Pods, name string) (peak int) {
	for _, pod := range pods {
		if !pod.Reported && !pod.Finished {
			peak = max(peak, pod.Peaks[name])
		}
	}
	return peak
}

// cardsLastHeld returns the recorded cards of a slot that only PodResources shows, or else one empty entry. There is
// a record if the pod's holder has ended while the kubelet still lists it, as after a forced deletion.
func (r *records) cardsLastHeld(pod string, slot device.Slot) (cards []string) {
	for _, h := range r.holders {
		if h.name != pod {
			continue
		}
		for _, a := range h.allocations {
			if a.Name == slot.Name && hasID(a.IDs, slot.ID) && !slices.Contains(cards, a.Card) {
				cards = append(cards, a.Card)
			}
		}
	}
	if cards == nil {
		return []string{""}
	}
	return cards
}

// unknownCardNotes names the pods that hold packed IDs on a card that nothing records.
func (r *records) unknownCardNotes() (notes []string) {
	note := func(pod string, a core.Allocation) {
		if a.LacksCard() {
			notes = append(notes, fmt.Sprintf("no record that this release can read says on which card %s has %s, "+
				"so that name's cards take no new pod; if that lasts, delete the pod and create it again", pod, a.Name))
		}
	}
	for _, h := range r.holders {
		if h.ended {
			continue
		}
		for _, a := range h.allocations {
			note(h.label(), a.Allocation)
		}
	}
	for pod, s := range r.listOnly {
		for _, a := range s.allocations {
			note(pod, a)
		}
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}
