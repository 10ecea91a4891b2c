package why

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/cluster/workloads"
)

// WorkloadReport is the output of why KIND/NAME -o json. Its keys are part of the product's interface.
type WorkloadReport struct {
	Kind workloads.Kind `json:"kind"`
	// Workload is namespace/name.
	Workload string `json:"workload"`
	// Wanted is how many pods it should have now. Running includes those of earlier templates.
	Wanted     int     `json:"wanted"`
	Running    int     `json:"running"`
	Verdict    Verdict `json:"verdict"`
	Conclusion string  `json:"conclusion"`
	// Findings say why pods are not created, and Groups what is wrong with those that exist.
	Findings []Finding `json:"findings"`
	Groups   []Group   `json:"groups"`
	Notes    []string  `json:"notes,omitempty"`
}

// explainWorkload takes the groups of the family's pods that have something wrong.
func explainWorkload(fam *family, groups []Group) WorkloadReport {
	head := fam.head
	r := WorkloadReport{Kind: head.Kind, Workload: head.Namespace + "/" + head.Name, Wanted: head.Wanted, Findings: []Finding{}, Groups: groups}
	var waiting int
	for _, m := range fam.members() {
		r.Running += m.running
		waiting += m.active - m.running
		if head.Kind == workloads.CronJob {
			r.Wanted += m.Wanted
		}
	}
	if head.Deleting {
		r.conclude(verdictOfPods(groups), "It is being deleted.")
		return r
	}
	rejected := r.findRejections(fam)
	r.Findings = append(r.Findings, fam.holdUps()...)
	active := slices.DeleteFunc(slices.Clone(groups), func(g Group) bool { return g.hasFailed() || g.Explanation.deleted })
	switch {
	case rejected:
	case hasCause(r.Findings, jobFailed) && head.Kind == workloads.CronJob:
		r.conclude(verdictOfAll(groups), "Its latest Job has failed.")
	case hasCause(r.Findings, jobFailed):
		r.conclude(verdictOfAll(groups), "It has failed.")
	case head.Paused && len(active) > 0:
		r.conclude(verdictOfPods(active), "It is on hold, and at least one of its pods needs attention.")
	case head.Paused && (r.Wanted == 0 || len(fam.makers()) == 0):
		r.conclude(Other, "It is on hold. "+notOurs)
	case hasCause(r.Findings, finished, notDue):
		r.conclude(Nothing, notWaiting)
	case r.Wanted == 0:
		r.conclude(Other, "It is not meant to have a pod. "+notOurs)
	case fam.waitsToRecreate():
		r.conclude(verdictOfPods(groups), "It waits for its earlier pods to end, since its strategy is Recreate.")
	case fam.lacksPodsUnexplained() || (r.Running < r.Wanted && len(groups)+len(r.Findings) == 0):
		r.conclude(Unknown, "It has too few pods, and nothing says why.")
		r.Notes = append(r.Notes, noteOnEvents(fam.eventsUnread))
	case waiting > 0 || r.Running < r.Wanted:
		r.conclude(verdictOfPods(groups), "Not all the pods that it wants run.")
	case len(active) > 0:
		r.conclude(verdictOfPods(active), "It has the pods that it wants, but at least one needs attention.")
	default:
		r.conclude(Nothing, "All the pods that it wants run.")
	}
	return r
}

func (r *WorkloadReport) conclude(verdict Verdict, conclusion string) {
	r.Verdict = verdict
	r.Conclusion = conclusion
}

func (g Group) hasFailed() bool { return g.Explanation.Phase == string(corev1.PodFailed) }

// verdictOfPods goes by the pods that have failed only if there are no others, since they stay long after they were replaced.
func verdictOfPods(groups []Group) Verdict {
	if others := slices.DeleteFunc(slices.Clone(groups), Group.hasFailed); len(others) > 0 {
		return verdictOfAll(others)
	}
	return verdictOfAll(groups)
}

// verdictOfAll blames share-proxy if the explanation of any pod does.
func verdictOfAll(groups []Group) Verdict {
	for _, verdict := range []Verdict{Ours, Unknown} {
		if slices.ContainsFunc(groups, func(g Group) bool { return g.Explanation.Verdict == verdict }) {
			return verdict
		}
	}
	return Other
}

// findRejections adds what the API server does not let the controllers create, and concludes if there is any.
func (r *WorkloadReport) findRejections(fam *family) (rejected bool) {
	var anyOurs bool
	add := func(failed *failure, object string) {
		if failed == nil {
			return
		}
		f, ours := failed.finding(object, fam.head.Namespace, fam.now)
		anyOurs = anyOurs || ours
		// The Jobs of a CronJob all fail alike.
		if !slices.ContainsFunc(r.Findings, func(other Finding) bool { return other.Message == f.Message }) {
			r.Findings = append(r.Findings, f)
		}
	}
	add(fam.childFailure(), string(fam.head.Kind.Child()))
	earlier := r.Running
	for _, m := range fam.makers() {
		add(m.podFailure(), "pod")
		earlier -= m.running
	}
	if len(r.Findings) > 0 {
		r.concludeRejected(verdictOf(anyOurs), earlier)
		return true
	}
	// Until a rollout has ended, the earlier ReplicaSets are to make up the number.
	if r.Kind == workloads.Deployment && r.Running < r.Wanted {
		for _, set := range fam.children {
			add(set.podFailure(), "pod")
		}
	}
	if len(r.Findings) == 0 {
		return false
	}
	r.conclude(verdictOf(anyOurs), "It has too few pods, and those of an earlier template cannot be created.")
	r.Notes = append(r.Notes, "That rejection is not about the current template, and no longer matters once that is rolled out.")
	return true
}

// concludeRejected takes how many pods of earlier templates run.
func (r *WorkloadReport) concludeRejected(verdict Verdict, earlier int) {
	r.conclude(verdict, "Its pods cannot be created.")
	if earlier > 0 {
		r.Conclusion = fmt.Sprintf("Its rollout is stuck: the new pods cannot be created. It still runs %s of an earlier template.", term.Count(earlier, "pod"))
	}
	if earlier > 0 && hasCause(r.Findings, quota) {
		r.Notes = append(r.Notes, "The earlier pods count against the quota. With maxSurge: 0 and maxUnavailable: 1, a rollout ends one of them first.")
	}
	if r.Kind == workloads.Job || r.Kind == workloads.CronJob {
		r.Notes = append(r.Notes, "A Job keeps the template that it was created with. To change that, delete the Job and create it again.")
	} else {
		r.Notes = append(r.Notes, "Once the cause is gone, the controller can take "+longestRetry+" to try again. "+
			"After a change of the template it tries at once.")
	}
}

// lacksPodsUnexplained reports whether a controller should have created something by now.
func (fam *family) lacksPodsUnexplained() bool {
	makers := fam.makers()
	return len(makers) == 0 || slices.ContainsFunc(makers, func(m *member) bool {
		// Some controllers replace a pod only once it is gone.
		return m.active+m.terminating < m.Wanted && !m.waitsInOrder() && !fam.backsOff(m)
	})
}
