// Package workloads reduces Deployments, Jobs and their like to one type, which says how many pods they should have.
package workloads

import (
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Workload is an object of any [Kind].
type Workload struct {
	Kind            Kind
	Namespace, Name string
	// Owner is the UID of its controller, if it has one.
	UID, Owner types.UID
	// WrittenAt is when anything but its status was last set, as far as its managedFields show.
	CreatedAt, WrittenAt time.Time
	Deleting             bool
	// Selector matches its pods and its ReplicaSets, and maybe others. A CronJob has none.
	Selector string
	// Wanted is how many pods it should have now. A CronJob leaves that to its Jobs.
	Wanted int
	// Paused is set for a Deployment that is paused, and a Job or CronJob that is suspended.
	Paused bool
	// Ordered is set for a StatefulSet that creates a pod only once those before it are Ready.
	Ordered bool
	// Updating is set for a DaemonSet that has nodes without a pod of its current template.
	Updating bool
	// Recreates is set for a Deployment that creates pods only once those of earlier templates have ended.
	Recreates bool
	// Schedule is a CronJob's, and LastScheduledAt when the latest Job that it has created was due.
	Schedule        string
	LastScheduledAt time.Time
	// EndedPods counts a Job's pods that have failed or succeeded, also those that are gone.
	EndedPods int
	// Complete is set for a Job that has succeeded, and Failed for one that has failed.
	Complete bool
	Failed   *Condition
	// CreateFailure is set while a ReplicaSet cannot create pods. Its message is that of the first failure.
	CreateFailure *Condition
	// template is set for a Deployment and a ReplicaSet, without the label by which they differ.
	template corev1.PodTemplateSpec
}

// Condition is what a controller has recorded of a failure.
type Condition struct {
	Reason, Message string
	At              time.Time
}

// Read returns the zero value for an object of another kind.
func Read(object runtime.Object) Workload {
	var w Workload
	switch o := object.(type) {
	case *appsv1.Deployment:
		w = read(Deployment, o, o.Spec.Selector)
		w.Wanted = countOrOne(o.Spec.Replicas)
		w.Paused = o.Spec.Paused
		w.Recreates = o.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
		w.template = withoutHash(o.Spec.Template)
	case *appsv1.ReplicaSet:
		w = read(ReplicaSet, o, o.Spec.Selector)
		w.Wanted = countOrOne(o.Spec.Replicas)
		w.CreateFailure = createFailure(o)
		w.template = withoutHash(o.Spec.Template)
	case *appsv1.StatefulSet:
		w = read(StatefulSet, o, o.Spec.Selector)
		w.Wanted = countOrOne(o.Spec.Replicas)
		w.Ordered = o.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	case *appsv1.DaemonSet:
		w = read(DaemonSet, o, o.Spec.Selector)
		w.Wanted = int(o.Status.DesiredNumberScheduled)
		w.Updating = o.Status.UpdatedNumberScheduled < o.Status.DesiredNumberScheduled
	case *batchv1.Job:
		w = readJob(o)
	case *batchv1.CronJob:
		w = read(CronJob, o, nil)
		w.Paused = o.Spec.Suspend != nil && *o.Spec.Suspend
		w.Schedule = o.Spec.Schedule
		if at := o.Status.LastScheduleTime; at != nil {
			w.LastScheduledAt = at.Time
		}
	}
	if w.Deleting {
		w.Wanted = 0
	}
	return w
}

// Ended reports whether it is a Job that starts no more pods.
func (w Workload) Ended() bool { return w.Complete || w.Failed != nil }

// HasTemplateOf reports whether a ReplicaSet has the current template of a Deployment.
func (w Workload) HasTemplateOf(deployment Workload) bool {
	return equality.Semantic.DeepEqual(w.template, deployment.template)
}

func read(kind Kind, object metav1.Object, selector *metav1.LabelSelector) Workload {
	w := Workload{
		Kind:      kind,
		Namespace: object.GetNamespace(),
		Name:      object.GetName(),
		UID:       object.GetUID(),
		CreatedAt: object.GetCreationTimestamp().Time,
		WrittenAt: object.GetCreationTimestamp().Time,
		Deleting:  object.GetDeletionTimestamp() != nil,
	}
	if owner := metav1.GetControllerOf(object); owner != nil {
		w.Owner = owner.UID
	}
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil {
		w.Selector = parsed.String()
	}
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(w.WrittenAt) {
			w.WrittenAt = entry.Time.Time
		}
	}
	return w
}

func readJob(job *batchv1.Job) Workload {
	w := read(Job, job, job.Spec.Selector)
	w.Paused = job.Spec.Suspend != nil && *job.Spec.Suspend
	w.EndedPods = int(job.Status.Failed + job.Status.Succeeded)
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete || c.Type == batchv1.JobSuccessCriteriaMet:
			w.Complete = true
		case c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget:
			w.Failed = &Condition{Reason: c.Reason, Message: c.Message, At: c.LastTransitionTime.Time}
		}
	}
	switch parallelism := countOrOne(job.Spec.Parallelism); {
	case w.Paused || w.Ended():
	case job.Spec.Completions != nil:
		w.Wanted = max(0, min(parallelism, int(*job.Spec.Completions-job.Status.Succeeded)))
	case job.Status.Succeeded > 0: // without completions, no pod is started after the first success
		w.Wanted = int(job.Status.Active)
	default:
		w.Wanted = parallelism
	}
	return w
}

func createFailure(set *appsv1.ReplicaSet) *Condition {
	for _, c := range set.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue && c.Reason == ReasonFailedCreate {
			return &Condition{Reason: c.Reason, Message: c.Message, At: c.LastTransitionTime.Time}
		}
	}
	return nil
}

// ReasonFailedCreate is that of the condition and of the Events with which a controller reports a failed creation.
const ReasonFailedCreate = "FailedCreate"

func withoutHash(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	template.Labels = maps.Clone(template.Labels)
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return template
}

func countOrOne(count *int32) int {
	if count == nil {
		return 1
	}
	return int(*count)
}
