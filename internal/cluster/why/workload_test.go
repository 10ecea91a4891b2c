package why

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/cluster/workloads"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	overQuota = `pods "w-x" is forbidden: exceeded quota: gpus, requested: requests.nvidia.com/sharedgpu=1, used: requests.nvidia.com/sharedgpu=1`
	ourPolicy = `pods "w-x" is forbidden: ValidatingAdmissionPolicy 'share-proxy-pods' with binding 'share-proxy-pods' denied request: too much`
)

// minute is the time of a story that began an hour ago.
func minute(n time.Duration) metav1.Time { return metav1.NewTime(storyStart.Add(n * time.Minute)) }

var storyStart = time.Now().Add(-time.Hour)

// metaOf gives an object its name as its UID.
func metaOf(name string, owner types.UID) metav1.ObjectMeta {
	m := metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: minute(0)}
	if owner != "" {
		m.OwnerReferences = []metav1.OwnerReference{{UID: owner, Controller: new(true)}}
	}
	return m
}

func editedAt(n time.Duration) []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{Time: new(minute(n))}, {Time: new(minute(59)), Subresource: "status"}}
}

func templateOf(version string) (template corev1.PodTemplateSpec) {
	template.Labels = map[string]string{"version": version}
	return template
}

func deployment(replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metaOf("w", ""), Spec: appsv1.DeploymentSpec{Replicas: &replicas, Template: templateOf("new")}}
}

// replicaSet is the Deployment's. Its name is that of its template. Unless the failure is empty, it has had it since minute 5.
func replicaSet(name string, replicas int32, failure string) *appsv1.ReplicaSet {
	set := &appsv1.ReplicaSet{ObjectMeta: metaOf(name, "w"), Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Template: templateOf(name)}}
	set.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = name
	if failure != "" {
		set.Status.Conditions = []appsv1.ReplicaSetCondition{{
			Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: failure, LastTransitionTime: minute(5),
		}}
	}
	return set
}

func statefulSet(replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: metaOf("w", ""), Spec: appsv1.StatefulSetSpec{Replicas: &replicas}}
}

func daemonSet(desired, updated int32) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: metaOf("w", ""), Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: desired, UpdatedNumberScheduled: updated}}
}

func job(name string, owner types.UID, end batchv1.JobConditionType) *batchv1.Job {
	j := &batchv1.Job{ObjectMeta: metaOf(name, owner)}
	j.Status.Conditions = []batchv1.JobCondition{{Type: end, Status: corev1.ConditionTrue, Reason: "DeadlineExceeded", Message: "too long"}}
	return j
}

func cronJob() *batchv1.CronJob {
	return &batchv1.CronJob{ObjectMeta: metaOf("w", ""), Spec: batchv1.CronJobSpec{Schedule: "@daily"}}
}

func podOf(owner types.UID, name string, phase corev1.PodPhase) *corev1.Pod {
	pod := fake.Pod(name, fake.SharedGPU, "1")
	pod.ObjectMeta, pod.Status.Phase = metaOf(name, owner), phase
	if phase != corev1.PodPending {
		pod.Spec.NodeName = "a"
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return pod
}

func failedCreate(uid types.UID, message string, at time.Duration) *corev1.Event {
	return eventOf(uid, "FailedCreate", "Error creating: "+message, minute(at).Time)
}

func TestAWorkload(t *testing.T) {
	type objects = []runtime.Object
	const running, pending, failed = corev1.PodRunning, corev1.PodPending, corev1.PodFailed
	killEvent := func(pod types.UID) *corev1.Event { return eventOf(pod, api.ReasonKilled, "too much", minute(58).Time) }
	killedAt := func(n time.Duration) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.Status.Conditions = nil
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, FinishedAt: minute(n)}}}}
		}
	}
	restarted := func(p *corev1.Pod) {
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1, LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}}}}
	}
	noImage := func(p *corev1.Pod) {
		p.Spec.NodeName = "a"
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
	}
	deleted := func(p *corev1.Pod) { p.DeletionTimestamp = new(minute(70)) }
	pause := func(d *appsv1.Deployment) { d.Spec.Paused = true }
	recreate := func(d *appsv1.Deployment) { d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }
	scheduledAt := func(n time.Duration) *batchv1.CronJob {
		return changed(cronJob(), func(c *batchv1.CronJob) { c.Status.LastScheduleTime = new(minute(n)) })
	}
	brokenCard := fake.Card(fake.Shared(4, 0))
	brokenCard.Fault = status.Unhealthy
	for name, tc := range map[string]struct {
		// The first object is asked about.
		objects                objects
		forbidden, want, shows string
		groups                 []string
	}{
		"all its pods run": {objects: objects{deployment(1), replicaSet("new", 1, ""), podOf("new", "a", running)}, want: "none:", shows: "wants 1 pod, and has 1 running"},
		"a refused pod is left over": {objects: objects{deployment(1), replicaSet("new", 1, ""), podOf("new", "a", running), podOf("new", "b", failed)},
			want: "none:", groups: []string{"b ="}},
		"only its own pods are explained": {
			objects: objects{deployment(2), replicaSet("new", 2, ""), podOf("new", "a", pending), podOf("new", "b", pending), podOf("", "bare", pending),
				changed(replicaSet("theirs", 1, ourPolicy), func(s *appsv1.ReplicaSet) { s.OwnerReferences[0].UID = "other" }), podOf("theirs", "c", pending)},
			want: "share-proxy:", groups: []string{"a b = full"}},
		"a pod keeps crashing": {objects: objects{statefulSet(1), changed(podOf("w", "a", running), func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
		})}, want: "other:", groups: []string{"a ="}, shows: "CrashLoopBackOff"},

		"a pod is down after a kill": {objects: objects{deployment(1), replicaSet("new", 1, ""), changed(podOf("new", "a", running), killedAt(58)), killEvent("a")},
			want: "share-proxy:", groups: []string{"a = killed"}, shows: "at least one needs attention"},
		"or is up again": {objects: objects{statefulSet(2), changed(podOf("w", "a", running), restarted), killEvent("a"), podOf("w", "b", running)},
			want: "share-proxy:", groups: []string{"a = killed"}},
		"also while a rollout is paused": {objects: objects{changed(deployment(1), pause), replicaSet("old", 1, ""), podOf("old", "a", running), killEvent("a")},
			want: "share-proxy: paused", groups: []string{"a = killed"}},
		"a restart for another reason":  {objects: objects{statefulSet(1), changed(podOf("w", "a", running), restarted)}, want: "none:"},
		"only Events tell those apart":  {objects: objects{statefulSet(1), changed(podOf("w", "a", running), restarted)}, forbidden: "events", want: "unknown:", groups: []string{"a ="}},
		"a Ready pod has a faulty card": {objects: objects{statefulSet(1), podOf("w", "a", running), nodeWith(brokenCard)}, want: "share-proxy:", groups: []string{"a = faulty"}},
		"a Ready pod needs no Nodes":    {objects: objects{statefulSet(1), podOf("w", "a", running)}, forbidden: "nodes", want: "none:", shows: "nodes is forbidden"},
		"a replaced pod is still ending": {objects: objects{deployment(1), replicaSet("new", 1, ""), podOf("new", "a", running), changed(podOf("new", "b", running), deleted)},
			want: "none:", groups: []string{"b ="}},
		"a failed pod says nothing of its replacement": {
			objects: objects{deployment(1), replicaSet("new", 1, ""), podOf("new", "a", failed), killEvent("a"), changed(podOf("new", "b", pending), noImage)},
			want:    "other:", groups: []string{"a = killed", "b ="}},
		"Recreate waits for the earlier pods": {objects: objects{changed(deployment(1), recreate), replicaSet("old", 0, ""), changed(podOf("old", "a", running), deleted)},
			want: "other:", groups: []string{"a ="}, shows: "waits for its earlier pods to end"},
		"also in a rollback": {objects: objects{changed(deployment(1), recreate), replicaSet("new", 0, ""), replicaSet("old", 0, ""), changed(podOf("old", "a", running), deleted)},
			want: "other:", groups: []string{"a ="}, shows: "waits for its earlier pods to end"},
		"but not for those that have ended": {objects: objects{changed(deployment(1), recreate), replicaSet("old", 0, ""), podOf("old", "a", failed)},
			want: "unknown:", groups: []string{"a ="}},

		"our policy": {objects: objects{deployment(1), replicaSet("new", 1, ourPolicy)}, want: "share-proxy: policy", shows: "said 55m ago: " + ourPolicy},
		"a quota": {objects: objects{deployment(1), replicaSet("new", 1, overQuota)}, forbidden: "events",
			want: "other: quota", shows: "kubectl describe resourcequota --namespace default gpus"},
		"a later Event beats the condition": {objects: objects{deployment(1), replicaSet("new", 1, ourPolicy), failedCreate("new", overQuota, 9)}, want: "other: quota"},
		"an earlier one does not":           {objects: objects{deployment(1), replicaSet("new", 1, ourPolicy), failedCreate("new", overQuota, 1)}, want: "share-proxy: policy"},
		"an Event without the condition is over": {objects: objects{deployment(1), replicaSet("new", 1, ""), failedCreate("new", overQuota, 9)},
			want: "unknown:", shows: "Events expire"},
		"an earlier template was rejected": {
			objects: objects{deployment(1), replicaSet("old", 1, ourPolicy), failedCreate("old", ourPolicy, 9), replicaSet("new", 1, ""), podOf("new", "a", running)}, want: "none:"},
		"a rollout is rejected": {objects: objects{deployment(1), replicaSet("old", 1, ""), podOf("old", "a", running), replicaSet("new", 1, overQuota)},
			want: "other: quota", shows: "still runs 1 pod of an earlier template"},
		"its ReplicaSet is rejected": {objects: objects{deployment(1), eventOf("w", "ReplicaSetCreateError", overQuota, minute(1).Time)},
			want: "other: quota", shows: "rejects the ReplicaSet"},
		"a rejection needs no Nodes": {objects: objects{deployment(2), replicaSet("new", 2, overQuota), podOf("new", "a", pending)}, forbidden: "nodes",
			want: "other: quota", groups: []string{"a ="}, shows: "nodes is forbidden"},
		"a Pending pod does": {objects: objects{statefulSet(1), podOf("w", "a", pending)}, forbidden: "nodes",
			want: "unknown:", groups: []string{"a ="}, shows: "you may not list them"},
		"a ReplicaSet without an owner was edited since": {
			objects: objects{changed(replicaSet("w", 1, ourPolicy), func(s *appsv1.ReplicaSet) { s.OwnerReferences, s.ManagedFields = nil, editedAt(6) })}, want: "unknown:"},
		"scaled to 0": {objects: objects{deployment(0), replicaSet("new", 0, ourPolicy)}, want: "other: scaled_to_zero", shows: "scale --namespace default deployment/w"},
		"paused before a rollout": {
			objects: objects{changed(deployment(1), pause), replicaSet("old", 1, ourPolicy)}, want: "share-proxy: policy paused", shows: "those of an earlier template cannot"},
		"paused with all its pods": {objects: objects{changed(deployment(1), pause), replicaSet("old", 1, ""), podOf("old", "a", running)}, want: "other: paused"},
		"the earlier set is rejected during a rollout": {
			objects: objects{deployment(2), replicaSet("old", 1, overQuota), replicaSet("new", 1, ""), podOf("new", "a", running)}, want: "other: quota"},
		"the current set's rejection comes first": {objects: objects{deployment(2), replicaSet("old", 1, ourPolicy), replicaSet("new", 1, overQuota)}, want: "other: quota"},
		"being deleted": {objects: objects{changed(deployment(1), func(d *appsv1.Deployment) { d.DeletionTimestamp = new(minute(1)) })}, want: "other:", shows: "being deleted"},

		"a StatefulSet's latest Event": {objects: objects{statefulSet(1), failedCreate("w", overQuota, 9), failedCreate("w", ourPolicy, 5)}, want: "other: quota"},
		"but not a namesake's":         {objects: objects{statefulSet(1), failedCreate("earlier", overQuota, 9)}, want: "unknown:"},
		"nor one before an edit": {
			objects: objects{changed(statefulSet(1), func(s *appsv1.StatefulSet) { s.ManagedFields = editedAt(10) }), failedCreate("w", overQuota, 9)}, want: "unknown:"},
		"a write of the status is no edit": {
			objects: objects{changed(statefulSet(1), func(s *appsv1.StatefulSet) { s.ManagedFields = editedAt(8) }), failedCreate("w", overQuota, 9)}, want: "other: quota"},
		"a pod has been created since": {objects: objects{statefulSet(2), failedCreate("w", overQuota, 9),
			changed(podOf("w", "a", pending), func(p *corev1.Pod) { p.CreationTimestamp = minute(10) })}, want: "share-proxy: in_order", groups: []string{"a = full"}},
		"Events may not be read": {objects: objects{statefulSet(1)}, forbidden: "events", want: "unknown:", shows: "could not be read"},

		"a DaemonSet without nodes":       {objects: objects{daemonSet(0, 0)}, want: "other: no_nodes"},
		"a DaemonSet's surge is rejected": {objects: objects{daemonSet(1, 0), podOf("w", "a", running), failedCreate("w", ourPolicy, 9)}, want: "share-proxy: policy"},
		"a DaemonSet has all it needs":    {objects: objects{daemonSet(1, 1), podOf("w", "a", running), failedCreate("w", ourPolicy, 9)}, want: "none:"},

		"a Job has finished": {objects: objects{job("w", "", batchv1.JobComplete), podOf("w", "a", corev1.PodSucceeded), failedCreate("w", overQuota, 9)}, want: "none: finished"},
		"a Job has failed": {objects: objects{job("w", "", batchv1.JobFailed), podOf("w", "a", failed)},
			want: "other: failed", groups: []string{"a ="}, shows: "(DeadlineExceeded): too long"},
		"since it never got a pod": {objects: objects{job("w", "", batchv1.JobFailed), failedCreate("w", ourPolicy, 9)}, want: "share-proxy: policy failed"},
		"not if it had one, which is gone": {
			objects: objects{changed(job("w", "", batchv1.JobFailed), func(j *batchv1.Job) { j.Status.Failed = 1 }), failedCreate("w", ourPolicy, 9)}, want: "other: failed"},
		"its failed pods count beside one that is ending": {
			objects: objects{job("w", "", batchv1.JobFailed), podOf("w", "a", failed), killEvent("a"), changed(podOf("w", "b", running), deleted)},
			want:    "share-proxy: failed", groups: []string{"a = killed", "b ="}},
		"a Job is suspended": {
			objects: objects{changed(job("w", "", ""), func(j *batchv1.Job) { j.Spec.Suspend = new(true) }), failedCreate("w", ourPolicy, 9)}, want: "other: suspended"},
		"a Job backs off": {objects: objects{job("w", "", ""), changed(podOf("w", "a", failed), killedAt(58)), killEvent("a")},
			want: "share-proxy: backing_off", groups: []string{"a = killed"}},
		"for 10 minutes at most": {objects: objects{job("w", "", ""), changed(podOf("w", "a", failed), killedAt(49))},
			want: "unknown:", groups: []string{"a ="}, shows: "Events expire"},
		"and only Events rule out a rejection": {objects: objects{job("w", "", ""), changed(podOf("w", "a", failed), killedAt(58))}, forbidden: "events",
			want: "unknown:", groups: []string{"a ="}, shows: "could not be read"},
		"a Job needs only one more pod": {objects: objects{changed(job("w", "", ""), func(j *batchv1.Job) {
			j.Spec.Parallelism, j.Spec.Completions, j.Status.Succeeded = new(int32(4)), new(int32(5)), 4
		}), podOf("w", "a", running)}, want: "none:"},

		"a CronJob has not run":                {objects: objects{cronJob()}, want: "none: not_due", shows: `"@daily"`},
		"a CronJob is suspended":               {objects: objects{changed(cronJob(), func(c *batchv1.CronJob) { c.Spec.Suspend = new(true) })}, want: "other: suspended"},
		"its Job is rejected":                  {objects: objects{scheduledAt(8), failedCreate("w", overQuota, 9)}, want: "other: quota", shows: "rejects the Job"},
		"a later Job was created, and is gone": {objects: objects{scheduledAt(10), failedCreate("w", overQuota, 9)}, want: "none: not_due"},
		"its Jobs' pods are": {objects: objects{cronJob(), job("i", "w", batchv1.JobFailed), podOf("i", "a", failed), job("j", "w", ""), job("k", "w", ""),
			failedCreate("j", ourPolicy, 9), failedCreate("k", ourPolicy, 9)}, want: "share-proxy: policy", shows: "wants 2 pods"},
		"only its latest Job counts": {objects: objects{cronJob(), job("i", "w", batchv1.JobFailed),
			changed(job("j", "w", batchv1.JobComplete), func(j *batchv1.Job) { j.CreationTimestamp = minute(1) })}, want: "none: finished not_due"},
		"the pods of its Jobs are shown together": {objects: objects{cronJob(), job("i", "w", ""), podOf("i", "a", pending), job("j", "w", ""), podOf("j", "b", pending)},
			want: "share-proxy:", groups: []string{"a b = full"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := &fakeCluster{nodes: []*corev1.Node{nodeWith(fake.Card(fake.Shared(4, 0)))}, forbidden: tc.forbidden}
			for _, each := range tc.objects {
				switch o := each.(type) {
				case *corev1.Pod:
					c.pods = append(c.pods, o)
				case *corev1.Node:
					c.nodes[0] = o
				case *corev1.Event:
					c.events = append(c.events, o)
				default:
					c.workloads = append(c.workloads, o)
				}
			}
			r, err := askAboutWorkload(t.Context(), c, Options{Namespace: "default", Name: "w", Kind: workloads.Read(tc.objects[0]).Kind})
			testkit.Must(t, err)
			got := string(r.Verdict) + ":"
			for _, f := range r.Findings {
				got += " " + string(f.Cause)
			}
			if groups := brief(r.Groups); got != tc.want || !slices.Equal(groups, tc.groups) || !strings.Contains(r.Text(), tc.shows) {
				t.Errorf("got %q and %q, want %q, %q and %q in:\n%s", got, groups, tc.want, tc.groups, tc.shows, r.Text())
			}
		})
	}
}

func TestOnlyOurPoliciesAreCalledOurs(t *testing.T) {
	for want, names := range map[bool]string{
		true: "share-proxy-pods share-proxy-claims share-proxy-node-name share-proxy-max-per-container lab-share-proxy-pods " +
			"share-proxy-amd-pods share-proxy.next-claims",
		false: "require-share-proxy share-proxy-team-labels share-proxy-pods-need-owners noshare-proxy-pods",
	} {
		for name := range strings.FieldsSeq(names) {
			if _, ours := (failure{message: "ValidatingAdmissionPolicy '" + name + "'"}).finding("pod", "default", time.Now()); ours != want {
				t.Errorf("%s is ours: %v, want %v", name, ours, want)
			}
		}
	}
}

func TestARejectionIsReadFromItsMessage(t *testing.T) {
	const forbidden = `pods "p" is forbidden: `
	for words, want := range map[string]string{
		ourPolicy: "policy: share-proxy's admission policy share-proxy-pods rejects the pod",
		forbidden + `ValidatingAdmissionPolicy 'x' with binding 'y' denied request: share-proxy exceeded quota: q, sorry`: "policy: The admission policy x rejects the pod",
		forbidden + `violates PodSecurity "restricted:latest": runAsNonRoot != true`:                                      "policy: Pod Security at the level restricted:latest rejects the pod",
		`admission webhook "a.example" denied the request: no`:                                                            "policy: The admission webhook a.example rejects the pod",
		`Internal error occurred: failed calling webhook "a.example": refused`:                                            "policy: The admission webhook a.example cannot be called, so the API server rejects the pod",
		overQuota: "quota: The ResourceQuota gpus rejects the pod",
		forbidden + `failed quota: q: must specify limits.cpu for: main`:                   "quota: The ResourceQuota q rejects the pod",
		forbidden + `[maximum cpu usage per Container is 1, but limit is 2, and so on]`:    "limit_range: A LimitRange of the namespace rejects the pod",
		forbidden + `error looking up service account default/x: serviceaccount not found`: "not_created: The API server rejects the pod",
	} {
		for _, preamble := range []string{
			"", "Error creating: ", "(combined from similar events): Error creating: ", "Create Pod w-0 in StatefulSet w failed error: ",
		} {
			f, _ := failure{message: preamble + words}.finding("pod", "default", time.Now())
			if got := string(f.Cause) + ": " + f.Message; got != want || f.APIServer != words || f.Fix == "" {
				t.Errorf("%q gives %+v, want %q", preamble+words, f, want)
			}
		}
	}
}
