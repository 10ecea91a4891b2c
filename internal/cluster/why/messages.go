package why

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// This is the only file that reads the text of messages. The scheduler records why a pod does not fit only
// in a condition's message. The kubelet copies a plugin's error into the pod's status or into an Event, and
// drops its type, so the proxy's refusals arrive as text too. Nothing else of them reaches the pod's user.
// The functions here turn that text into values, and the rest of the package decides on those.

// shortagePattern matches the parts of "0/9 nodes are available: 2 Insufficient cpu, 7 cannot allocate all claims.".
var shortagePattern = regexp.MustCompile(`(\d+) (?:Insufficient (\S+?)|cannot allocate all claims)[,.](?: |$)`)

// shortage is what the scheduler says of the devices that a pod asks for.
type shortage struct {
	// nodes is on how many nodes it has found too few.
	nodes int
	// claimsFailed is set if it could not allocate the pod's claims on some of them.
	claimsFailed bool
}

func readSchedulerMessage(message string, asks []ask) shortage {
	message, _, _ = strings.Cut(message, "preemption:")
	var byName, byClaims int
	for _, match := range shortagePattern.FindAllStringSubmatch(message, -1) {
		count, _ := strconv.Atoi(match[1])
		resource := match[2]
		switch {
		case resource == "":
			byClaims = count
		case slices.ContainsFunc(asks, func(a ask) bool { return a.name == resource }):
			byName = max(byName, count) // a node that lacks two names is counted for each
		}
	}
	return shortage{nodes: byName + byClaims, claimsFailed: byClaims > 0}
}

// codePattern finds the code in "share-proxy refused 4 of NAME [no_room]: ..." and "share-proxy [vendor_error]: ...".
var codePattern = regexp.MustCompile(`share-proxy(?: refused [^\[:]*)? ?\[([a-z_]+)\]`)

// pluginDownPattern matches what a container waits with while its device plugin is not registered, has stopped, or is stopping.
var pluginDownPattern = regexp.MustCompile(`endpoint not found in cache|endpoint .* has been stopped|PreStartContainer .* code = Unavailable`)

// kubeletFailure is what the kubelet's message says of why a pod does not start.
type kubeletFailure struct {
	// code is the reason code of the proxy's refusal, if the message has one.
	code replicas.Reason
	// quotesProxy is set if the message has an error of the proxy. Those of older proxies have no code.
	quotesProxy bool
	// namesOurDriver and namesOtherDriver say which DRA drivers it mentions.
	namesOurDriver, namesOtherDriver bool
	// namesOurResource is set if it mentions a name that the pod asks of share-proxy.
	namesOurResource bool
	// pluginDown is set if the kubelet could not call some device plugin.
	pluginDown bool
}

// readKubeletMessage takes the pod's asks of share-proxy, and the other DRA drivers that the pod has devices of.
func readKubeletMessage(message string, ours []ask, otherDrivers []string) kubeletFailure {
	mentions := func(text string) bool { return strings.Contains(message, text) }
	failure := kubeletFailure{
		quotesProxy:      mentions("share-proxy refused") || mentions("share-proxy: "),
		namesOurDriver:   mentions(api.Driver),
		namesOtherDriver: slices.ContainsFunc(otherDrivers, mentions),
		namesOurResource: slices.ContainsFunc(ours, func(a ask) bool { return mentions(a.name) }),
		pluginDown:       pluginDownPattern.MatchString(message),
	}
	if match := codePattern.FindStringSubmatch(message); match != nil {
		failure.code = replicas.Reason(match[1])
	}
	return failure
}

// The reasons below are the kubelet's. They are single words, but the API has no constants for them.

// reasonPrepareFailed is that of the Event about a claim that could not be prepared.
const reasonPrepareFailed = "FailedPrepareDynamicResources"

// failedAdmission reports whether the kubelet has rejected the pod for good.
func failedAdmission(pod *corev1.Pod) bool {
	s := pod.Status
	return s.Phase == corev1.PodFailed && (s.Reason == "UnexpectedAdmissionError" || strings.HasPrefix(s.Reason, "OutOf"))
}

// notBegun reports whether a container has the state that it gets before anything was tried.
func notBegun(state corev1.ContainerState) bool {
	w := state.Waiting
	return w != nil && (w.Reason == "ContainerCreating" || w.Reason == "PodInitializing")
}

// endedBySIGKILL leaves out the kernel's kills for lack of RAM.
func endedBySIGKILL(state corev1.ContainerState) bool {
	t := state.Terminated
	return t != nil && t.ExitCode == 137 && t.Reason != "OOMKilled"
}
