package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/cluster/workloads"
)

// This file finds the reasons for which a controller does not try to create a pod.

func (fam *family) holdUps() (findings []Finding) {
	members := []*member{fam.head}
	if fam.head.Kind == workloads.CronJob {
		members = fam.members()
	}
	for _, m := range members {
		if f := fam.holdUp(m); f.Cause != "" {
			findings = append(findings, f)
		}
	}
	if head := fam.head; head.Kind == workloads.CronJob && !head.Paused && fam.hasNoJobToRun() {
		findings = append(findings, Finding{
			Cause:   notDue,
			Message: fmt.Sprintf("The CronJob has no unfinished Job, and makes one on the schedule %q", head.Schedule),
			Fix:     fmt.Sprintf("To run it now, use kubectl create job --namespace %s --from cronjob/%s NAME.", head.Namespace, head.Name),
		})
	}
	return findings
}

func (fam *family) hasNoJobToRun() bool {
	return (len(fam.children) == 0 || fam.children[0].Ended()) && fam.childFailure() == nil
}

// holdUp returns the zero value if there is none.
func (fam *family) holdUp(m *member) Finding {
	subject := fmt.Sprintf("The %s %s", m.Kind, m.Name)
	target := fmt.Sprintf("--namespace %s %s/%s", m.Namespace, m.Kind.Singular(), m.Name)
	switch {
	case m.Complete:
		return Finding{Cause: finished, Message: subject + " has finished"}
	case m.Failed != nil:
		return Finding{
			Cause:   jobFailed,
			Message: strings.TrimSuffix(fmt.Sprintf("%s has failed (%s): %s", subject, m.Failed.Reason, m.Failed.Message), ": "),
			Fix:     "A Job that has failed starts no more pods. Remove the cause, and create it again.",
		}
	case m.Paused && m.Kind == workloads.Deployment:
		return Finding{
			Cause:   paused,
			Message: subject + " is paused, so it does not roll out its template",
			Fix:     "Run kubectl rollout resume " + target + ".",
		}
	case m.Paused:
		return Finding{
			Cause:   suspended,
			Message: subject + " is suspended",
			Fix:     "If a queue such as Kueue has done that, wait for its turn. Otherwise set spec.suspend to false.",
		}
	case m.waitsInOrder():
		return Finding{
			Cause:   inOrder,
			Message: subject + " creates a pod only once those before it are Ready",
			Fix:     "See to the pod that is not Ready.",
		}
	case fam.backsOff(m):
		return Finding{Cause: backingOff, Message: subject + " waits before it replaces a pod that has failed, longer each time"}
	case m.Wanted > 0 || m.Kind == workloads.CronJob:
		return Finding{}
	case m.Kind == workloads.DaemonSet:
		return Finding{
			Cause:   noNodes,
			Message: subject + " matches no node",
			Fix:     "Label a node, or change the template's nodeSelector, affinity or tolerations.",
		}
	case m.Kind == workloads.Job:
		return Finding{Cause: scaledToZero, Message: subject + " has no pod left to start", Fix: "If its parallelism is 0, raise that."}
	}
	return Finding{Cause: scaledToZero, Message: subject + " is scaled to 0", Fix: "Run kubectl scale " + target + " --replicas 1."}
}

func (m *member) waitsInOrder() bool { return m.Ordered && m.active < m.Wanted && m.ready < m.active }

// longestJobBackOff is the longest that the Job controller waits before it replaces a pod.
const longestJobBackOff = 10 * time.Minute

// backsOff needs the Events, since only they would show that the replacement is rejected.
func (fam *family) backsOff(m *member) bool {
	justFailed := fam.now.Sub(m.podFailedAt) <= longestJobBackOff
	return m.Kind == workloads.Job && m.active < m.Wanted && justFailed && !fam.eventsUnread && m.podFailure() == nil
}

// waitsToRecreate reports whether a Deployment leaves its current template without pods until the earlier ones have ended.
func (fam *family) waitsToRecreate() bool {
	makers := fam.makers()
	if !fam.head.Recreates || fam.head.Paused || (len(makers) > 0 && makers[0].Wanted > 0) {
		return false
	}
	return slices.ContainsFunc(fam.children, func(m *member) bool { return !slices.Contains(makers, m) && m.active+m.terminating > 0 })
}
