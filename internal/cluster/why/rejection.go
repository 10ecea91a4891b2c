package why

import (
	"fmt"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// This file explains why the API server does not let a controller create a pod, a claim or a Job.

// failure is a controller's record of a creation that has failed.
type failure struct {
	message string
	at      time.Time
}

// rejecter is the part of the API server that has rejected an object.
type rejecter int

const (
	byUnknown rejecter = iota
	byAdmissionPolicy
	byPodSecurity
	byWebhook
	byUnreachableWebhook
	byExceededQuota
	byQuotaRule
	byLimitRange
)

// rejection is what the API server's message says.
type rejection struct {
	by rejecter
	// name is that of the policy, the level of Pod Security, the webhook or the quota, or the resource that is out of range.
	name string
	// words are the API server's own.
	words string
}

// ourPolicyPattern matches the names of share-proxy's policies that can reject a pod or a claim.
// Under Helm they start with the release's DaemonSet, which has share-proxy in its name unless that is overridden.
var ourPolicyPattern = regexp.MustCompile(`(?:^|-)share-proxy(?:[-.].+)?-(?:pods|claims|node-name|max-per-container)$`)

// finding takes what was to be created, such as "pod". Ours is set if one of share-proxy's policies has rejected it.
func (f failure) finding(object, namespace string, now time.Time) (_ Finding, ours bool) {
	const change = "Change the template as the message says"
	r := readRejection(f.message)
	found := Finding{Cause: policy, APIServer: r.words, At: f.at.UTC(), age: duration.HumanDuration(now.Sub(f.at))}
	var who string
	switch r.by {
	case byAdmissionPolicy:
		ours = ourPolicyPattern.MatchString(r.name)
		who = "The admission policy " + r.name
		found.Fix = change + ", or ask an admin about that policy."
		if ours {
			who = "share-proxy's admission policy " + r.name
			found.Fix = change + "; kubectl share-proxy offers shows what can be asked for."
		}
	case byPodSecurity:
		who = "Pod Security at the level " + r.name
		found.Fix = change + ", or ask an admin about the namespace's label pod-security.kubernetes.io/enforce."
	case byWebhook:
		who = "The admission webhook " + r.name
		found.Fix = change + ", or ask an admin about that webhook."
	case byUnreachableWebhook:
		who = "The admission webhook " + r.name + " cannot be called, so the API server"
		found.Fix = "Ask an admin to repair that webhook."
	case byExceededQuota:
		found.Cause = quota
		who = "The ResourceQuota " + r.name
		found.Fix = fmt.Sprintf("Ask for less, end other workloads of the namespace, or have an admin raise the quota; "+
			"kubectl describe resourcequota --namespace %s %s shows its use.", namespace, r.name)
	case byQuotaRule:
		found.Cause = quota
		who = "The ResourceQuota " + r.name
		found.Fix = "Give each container the requests and limits that the message names, since the quota counts them."
	case byLimitRange:
		found.Cause = limitRange
		who = "A LimitRange of the namespace"
		found.Fix = fmt.Sprintf("Bring %s within the range; kubectl describe limitrange --namespace %s shows it.", r.name, namespace)
	default:
		found.Cause = notCreated
		who = "The API server"
		found.Fix = "Follow its message."
	}
	found.Message = who + " rejects the " + object
	return found, ours
}

func verdictOf(ours bool) Verdict {
	if ours {
		return Ours
	}
	return Other
}

// longestRetry is the longest that Kubernetes' controllers wait after a failure: 1,000 s.
const longestRetry = "17 minutes"

// noteOnEvents says why no failure may be known.
func noteOnEvents(unread bool) string {
	if unread {
		return "Events could not be read, and may say why."
	}
	return "No current Event has a failure. Events expire, by default after an hour, and a controller can take " + longestRetry + " to try again."
}
