package why

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/cluster/workloads"
)

// This file reads a workload with all that it owns.

// family is what the user could read of a workload.
type family struct {
	head *member
	// children are a Deployment's ReplicaSets, or a CronJob's unfinished Jobs, or else its latest one.
	children []*member
	// pods are those that may need explaining.
	pods         []*corev1.Pod
	eventsUnread bool
	now          time.Time
}

// member is a workload of a family, with what it owns directly.
type member struct {
	workloads.Workload
	// The pods that are active have not ended and are not being deleted. Some of them run, and some of those are Ready.
	active, running, ready, terminating int
	// lastCreatedAt is when its newest pod or child was created, and podFailedAt when one of its pods last failed.
	lastCreatedAt, podFailedAt time.Time
	// lastFailure is from its latest Event about a failed creation, or nil.
	lastFailure *failure
}

// askAboutWorkload fails without the workload or its pods. If the Nodes may not be listed, it explains what it can.
func askAboutWorkload(ctx context.Context, cluster Cluster, o Options) (WorkloadReport, error) {
	fam, err := readFamily(ctx, cluster, o)
	if err != nil {
		return WorkloadReport{}, err
	}
	if len(fam.pods) == 0 {
		return explainWorkload(fam, []Group{}), nil
	}
	var notes []string
	f, err := readFleet(ctx, cluster, fam.pods...)
	switch {
	case apierrors.IsForbidden(err):
		f = &fleet{forbidden: true}
		fam.pods = slices.DeleteFunc(fam.pods, seemsWell)
		notes = append(notes, strings.ReplaceAll(err.Error(), "\n", "; "))
	case err != nil:
		return WorkloadReport{}, err
	}
	groups := explainInGroups(ctx, cluster, o.Namespace, fam.pods, f)
	groups = slices.DeleteFunc(groups, func(g Group) bool { return g.Explanation.Verdict == Nothing })
	r := explainWorkload(fam, groups)
	r.Notes = append(r.Notes, notes...)
	return r, nil
}

func readFamily(ctx context.Context, cluster Cluster, o Options) (*family, error) {
	w, err := cluster.Workload(ctx, o.Kind, o.Namespace, o.Name)
	if err != nil {
		return nil, err
	}
	fam := &family{head: &member{Workload: w, lastCreatedAt: w.LastScheduledAt}, now: time.Now()}
	if w.Kind.Child() != "" {
		if err := cluster.EachWorkload(ctx, w.Kind.Child(), w.Namespace, w.Selector, fam.addChild); err != nil {
			return nil, err
		}
	}
	if w.Kind == workloads.CronJob {
		fam.children = currentJobs(fam.children)
	}
	// A CronJob has no selector, so all the namespace's pods are looked at.
	if err := cluster.EachPod(ctx, w.Namespace, w.Selector, "", fam.addPod); err != nil {
		return nil, err
	}
	err = cluster.EachWarning(ctx, w.Namespace, fam.addEvent)
	fam.eventsUnread = err != nil
	return fam, nil
}

// currentJobs returns those that have not ended, or else the latest one.
func currentJobs(jobs []*member) []*member {
	unfinished := slices.DeleteFunc(slices.Clone(jobs), func(job *member) bool { return job.Ended() })
	if len(unfinished) > 0 || len(jobs) == 0 {
		return unfinished
	}
	return []*member{slices.MaxFunc(jobs, func(a, b *member) int { return a.CreatedAt.Compare(b.CreatedAt) })}
}

func (fam *family) members() []*member { return append([]*member{fam.head}, fam.children...) }

// find returns nil for an object of another family.
func (fam *family) find(uid types.UID) *member {
	if fam.head.UID == uid {
		return fam.head
	}
	for _, m := range fam.children {
		if m.UID == uid {
			return m
		}
	}
	return nil
}

func (fam *family) addChild(child workloads.Workload) {
	if child.Owner == fam.head.UID {
		fam.children = append(fam.children, &member{Workload: child})
		fam.head.lastCreatedAt = later(fam.head.lastCreatedAt, child.CreatedAt)
	}
}

// addPod goes by the pod's controller, since a pod of another workload can have the same labels.
func (fam *family) addPod(pod *corev1.Pod) {
	controller := metav1.GetControllerOf(pod)
	if controller == nil {
		return
	}
	owner := fam.find(controller.UID)
	if owner == nil {
		return
	}
	owner.lastCreatedAt = later(owner.lastCreatedAt, pod.CreationTimestamp.Time)
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return
	case pod.Status.Phase == corev1.PodFailed:
		owner.podFailedAt = later(owner.podFailedAt, endOf(pod))
	case pod.DeletionTimestamp != nil:
		owner.terminating++
	case pod.Status.Phase == corev1.PodRunning && waitingReason(pod) == "":
		owner.active++
		owner.running++
		if isReady(pod) {
			owner.ready++
		}
	default:
		owner.active++
	}
	// A pod's own status shows neither a faulty card, nor a kill that its main process has survived.
	if asksForDevice(pod) || !seemsWell(pod) {
		fam.pods = append(fam.pods, slim(pod))
	}
}

func (fam *family) addEvent(e *corev1.Event) {
	m := fam.find(e.InvolvedObject.UID)
	if m == nil || (e.Reason != workloads.ReasonFailedCreate && e.Reason != reasonReplicaSetNotCreated) {
		return
	}
	if m.lastFailure == nil || !e.LastTimestamp.Time.Before(m.lastFailure.at) {
		m.lastFailure = &failure{message: e.Message, at: e.LastTimestamp.Time}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// endOf returns the latest time in a pod that has ended. One that was refused has only that of its creation.
func endOf(pod *corev1.Pod) time.Time {
	end := pod.CreationTimestamp.Time
	for _, c := range pod.Status.Conditions {
		end = later(end, c.LastTransitionTime.Time)
	}
	for _, c := range containerStatuses(pod) {
		if t := c.State.Terminated; t != nil {
			end = later(end, t.FinishedAt.Time)
		}
	}
	return end
}

func seemsWell(pod *corev1.Pod) bool {
	runs := pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && waitingReason(pod) == ""
	return runs && isReady(pod) && !anyContainerKilled(pod)
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
