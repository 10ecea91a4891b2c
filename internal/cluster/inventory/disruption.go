package inventory

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Budget is a PodDisruptionBudget.
type Budget struct {
	Meta
	// Allowed is how many more of its pods may be evicted. It is 0 while the status is out of date.
	Allowed  int
	selector labels.Selector
}

// ReadBudget reduces one.
func ReadBudget(budget *policyv1.PodDisruptionBudget) *Budget {
	b := &Budget{Meta: metaOf(budget), selector: selectorOf(budget.Spec.Selector)}
	if budget.Status.ObservedGeneration >= budget.Generation {
		b.Allowed = int(budget.Status.DisruptionsAllowed)
	}
	return b
}

// Covers takes a pod of the budget's namespace.
func (b *Budget) Covers(pod *Pod) bool { return b.selector.Matches(labels.Set(pod.Labels)) }

// Job says whether an eviction would cost it one of its tries.
type Job struct {
	Meta
	IgnoresDisruptions bool
}

// ReadJob reduces one.
func ReadJob(job *batchv1.Job) *Job {
	return &Job{Meta: metaOf(job), IgnoresDisruptions: ignoresDisruptions(orZero(job.Spec.PodFailurePolicy).Rules)}
}

// ignoresDisruptions goes through the rules in order, since an earlier one may match an evicted pod's exit code.
func ignoresDisruptions(rules []batchv1.PodFailurePolicyRule) bool {
	disrupted := func(p batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return p.Type == corev1.DisruptionTarget && p.Status == corev1.ConditionTrue
	}
	for _, rule := range rules {
		if rule.Action != batchv1.PodFailurePolicyActionIgnore {
			return false
		}
		if slices.ContainsFunc(rule.OnPodConditions, disrupted) {
			return true
		}
	}
	return false
}
