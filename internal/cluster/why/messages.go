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
// drops its type, so the proxy's refusals arrive as text too. A controller does the same with the API server's
// rejections. Nothing else of them reaches the pod's user.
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

// separatorPattern matches the counts, the quoted names and the punctuation of a message.
var separatorPattern = regexp.MustCompile(`(?:\s*(?:"[^"]*"|[\d:,.])\s*)+`)

// schedulerReasons returns the parts of the scheduler's message without their counts and names, which differ from pod to pod.
func schedulerReasons(message string) []string {
	message, _, _ = strings.Cut(message, "preemption:")
	reasons := separatorPattern.Split(message, -1)
	slices.Sort(reasons)
	return reasons
}

// kubeletReason returns the start of the kubelet's message, such as CrashLoopBackOff. The rest can name the pod.
func kubeletReason(message string) string {
	reason, _, _ := strings.Cut(message, ": ")
	return reason
}

// controllerPreamble matches what the controllers and their Events put before the API server's words.
var controllerPreamble = regexp.MustCompile(`^(?:\(combined from similar events\): )?(?:Error creating(?: job)?: |` +
	`[Cc]reate .*? in StatefulSet \S+ failed error: |Failed to create new replica set "\S+": |create ResourceClaim \S*: )?`)

// rejectionPatterns find who has rejected an object. The group of each is the name in a [rejection].
var rejectionPatterns = map[rejecter]*regexp.Regexp{
	byAdmissionPolicy:    regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'`),
	byPodSecurity:        regexp.MustCompile(`violates PodSecurity "([^"]+)"`),
	byWebhook:            regexp.MustCompile(`admission webhook "([^"]+)" denied`),
	byUnreachableWebhook: regexp.MustCompile(`failed calling webhook "([^"]+)"`),
	byExceededQuota:      regexp.MustCompile(`exceeded quota: ([^,\s]+),`),
	byQuotaRule:          regexp.MustCompile(`failed quota: ([^:\s]+): must specify`),
	byLimitRange:         regexp.MustCompile(`([\w./-]+) (?:usage|max limit to request ratio) per (?:Container|Pod|PersistentVolumeClaim) is`),
}

// readRejection takes a controller's message. The first match in it counts, since a policy's own text can say anything.
func readRejection(message string) rejection {
	r := rejection{words: controllerPreamble.ReplaceAllString(message, "")}
	first := len(r.words)
	for by, pattern := range rejectionPatterns {
		if at := pattern.FindStringSubmatchIndex(r.words); at != nil && at[0] < first {
			first = at[0]
			r.by = by
			r.name = r.words[at[2]:at[3]]
		}
	}
	return r
}

// readClaimEvent parts "PodResourceClaim gpu: ..." into the claim's name in the pod, and the rest.
func readClaimEvent(message string) (entry, rest string) {
	_, message, _ = strings.Cut(message, "PodResourceClaim ")
	entry, rest, _ = strings.Cut(message, ": ")
	return entry, rest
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

// The reasons below are the kubelet's and the controllers'. They are single words, but the API has no constants for them.

// reasonClaimNotCreated is that of a pod's Event about a claim that could not be made from its template.
const reasonClaimNotCreated = "FailedResourceClaimCreation"

// reasonReplicaSetNotCreated is that of a Deployment's Event.
const reasonReplicaSetNotCreated = "ReplicaSetCreateError"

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
