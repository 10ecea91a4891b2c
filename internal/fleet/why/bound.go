package why

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// reasonCode finds the code in "share-proxy refused 4 of NAME [no_room]: ..." and "share-proxy [vendor_error]: ...".
var reasonCode = regexp.MustCompile(`share-proxy(?: refused [^\[:]*)? ?\[([a-z_]+)\]`)

const (
	createAgain = "Create the pod again; a Deployment or Job does that by itself."
	notWaiting  = "It is not waiting for anything."
)

// refusals explains each reason code.
var refusals = map[replicas.Reason]struct{ message, fix string }{
	replicas.NoRoom:        {"Other pods took the room while it was being scheduled", createAgain},
	replicas.InUse:         {"Another kind of use took the card while it was being scheduled", createAgain},
	replicas.TooMany:       {"A container asks for more than maxPerContainer allows", "Lower the request, or its replacement is refused too."},
	replicas.NotDistinct:   {"Too few different cards had a free slot (requireDistinct)", "Ask for fewer, or create the pod again when more cards are free."},
	replicas.NotListed:     {"Its slot had just been withdrawn", createAgain},
	replicas.Unhealthy:     {"Its card is faulty", createAgain},
	replicas.Cordoned:      {"Its card had just been cordoned", createAgain},
	replicas.VendorAway:    {"The vendor's plugin was down", "Check the vendor's container in the proxy's pod, then create the pod again."},
	replicas.VendorError:   {"The vendor's plugin refused the device", "See the vendor's log. " + createAgain},
	replicas.VendorTimeout: {"The vendor's plugin did not answer in time", "See the vendor's log. " + createAgain},
	replicas.HoldsUnknown:  {"The proxy could not read what other pods hold", "See kubectl share-proxy status NODE."},
	replicas.ReplyClash:    {"Two of the vendor's replies, or a reply and the offer's env, set one thing differently", "Change the offer's env, or ask for devices of one plugin."},
}

// explainBound is for a pod that has a node. It reports whether the pod was refused.
func (r *Report) explainBound(in Input, asks, ours []ask) (wasRefused bool) {
	p := place(in, asks)
	switch {
	case in.Pod.DeletionTimestamp != nil:
		r.explainTerminating(p)
		return false
	case in.Pod.Status.Phase == corev1.PodSucceeded:
		r.conclude(Nothing, notWaiting)
		return false
	}
	wasRefused = r.findRefusal(in, ours)
	if !wasRefused {
		r.findKill(p)
		r.findFault(p)
	}
	return wasRefused
}

// findRefusal also concludes for a pod that was not refused.
func (r *Report) findRefusal(in Input, ours []ask) (wasRefused bool) {
	s := in.Pod.Status
	admission := s.Phase == corev1.PodFailed && (s.Reason == "UnexpectedAdmissionError" || strings.HasPrefix(s.Reason, "OutOf"))
	switch s.Phase {
	case corev1.PodRunning:
		r.Kubelet = waitingReason(in.Pod)
		if r.Kubelet == "" {
			r.conclude(Nothing, notWaiting)
			return false
		}
	case corev1.PodFailed:
		r.Kubelet = s.Message
	default:
		r.Kubelet = cmp.Or(prepareFailure(in), waitingReason(in.Pod))
	}
	f := Finding{Cause: refused, Nodes: []Node{{Name: in.Pod.Spec.NodeName}}}
	named := slices.ContainsFunc(ours, func(a ask) bool { return strings.Contains(r.Kubelet, a.name) })
	surelyOurs, mayBeOurs := claimedOfUs(in, r.Kubelet)
	switch code := reasonCode.FindStringSubmatch(r.Kubelet); {
	case code != nil:
		known := refusals[replicas.Reason(code[1])]
		f.Code, f.Message, f.Fix = code[1], cmp.Or(known.message, "share-proxy refused it"), cmp.Or(known.fix, "Follow the kubelet's message.")
	case !admission && prepareFailure(in) == "":
		r.concludeBound(in)
		return false
	case strings.Contains(r.Kubelet, "share-proxy refused") || strings.Contains(r.Kubelet, "share-proxy: "):
		f.Message, f.Fix = "share-proxy refused it", "Follow the kubelet's message."
	case !admission && strings.Contains(r.Kubelet, "share-proxy.io"):
		f.Message, f.Fix = "The kubelet could not reach share-proxy", "Check the proxy's pod on that node. The kubelet tries again within 90 s."
	case !admission && surelyOurs:
		f.Message, f.Fix = "Its claim on share-proxy's devices could not be prepared", "Follow the kubelet's message, and see kubectl share-proxy status NODE."
	case !admission && mayBeOurs:
		r.conclude(Unknown, "One of its claims could not be prepared, and it may be share-proxy's; see the kubelet's message.")
		return false
	case admission && named:
		f.Message, f.Fix = "The kubelet found too few healthy devices, as after a race for a card, a restart of the proxy or a reboot", createAgain
	default:
		r.conclude(Other, notOurs)
		return false
	}
	if r.conclude(Ours, "It was refused on its node."); !admission {
		f.Fix = strings.Replace(f.Fix, createAgain, "Delete the pod and create it again.", 1)
		r.Notes = append(r.Notes, "The kubelet keeps trying, but the pod is never moved to another card.")
	}
	r.Findings = append(r.Findings, f)
	return true
}

// claimedOfUs reports whether a failure to prepare the pod's claims is surely about share-proxy's devices,
// and whether it may be. The kubelet's message names no driver if a whole call to one fails.
func claimedOfUs(in Input, message string) (surely, maybe bool) {
	var ours, others bool
	for _, claim := range in.Claims {
		if claim.Status.Allocation == nil {
			continue
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			switch {
			case result.Driver == api.Driver:
				ours = true
			case strings.Contains(message, result.Driver):
				return false, false
			default:
				others = true
			}
		}
	}
	return ours && !others && !in.ClaimsUnread, ours || in.ClaimsUnread
}

func (r *Report) concludeBound(in Input) {
	s := in.Pod.Status
	if s.Phase == corev1.PodPending && in.EventsUnread && !started(in.Pod) && (len(in.Pod.Spec.ResourceClaims) > 0 || s.ExtendedResourceClaimStatus != nil) {
		r.conclude(Unknown, "Only its Events would show whether its claim was refused, and you may not list them.")
	} else {
		r.conclude(Other, "It has a node, and share-proxy has not refused it.")
	}
}

// prepareFailure returns the latest message about a claim that still keeps the pod from starting.
func prepareFailure(in Input) string {
	event := latest(in.Events, "FailedPrepareDynamicResources")
	if event == nil || in.Pod.Status.Phase != corev1.PodPending || started(in.Pod) {
		return ""
	}
	return event.Message
}

// latest returns nil if no Event has the reason.
func latest(events []corev1.Event, reason string) (found *corev1.Event) {
	for i, e := range events {
		if e.Reason == reason && (found == nil || !e.LastTimestamp.Before(&found.LastTimestamp)) {
			found = &events[i]
		}
	}
	return found
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// started reports whether the pod has got past its claims, which the kubelet prepares before the sandbox.
func started(pod *corev1.Pod) bool {
	return pod.Status.PodIP != "" && !pod.Spec.HostNetwork || anyContainerBegan(pod)
}

func anyContainerBegan(pod *corev1.Pod) bool {
	return slices.ContainsFunc(containerStatuses(pod), func(c corev1.ContainerStatus) bool {
		w := c.State.Waiting
		return w == nil || w.Reason != "ContainerCreating" && w.Reason != "PodInitializing"
	})
}

func waitingReason(pod *corev1.Pod) string {
	for _, c := range containerStatuses(pod) {
		if w := c.State.Waiting; w != nil {
			return strings.TrimSuffix(w.Reason+": "+w.Message, ": ")
		}
	}
	return ""
}
