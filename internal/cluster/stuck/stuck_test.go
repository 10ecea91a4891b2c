package stuck

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// node has a summary if it has offers.
func node(t *testing.T, name, pool string, offers ...summary.Offer) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}}}
	if len(offers) > 0 {
		text, err := json.Marshal(summary.Node{Version: summary.Version, Cards: []summary.Card{{ID: "GPU-1", Offers: offers}}})
		testkit.Must(t, err)
		n.Annotations = map[string]string{summary.Annotation: string(text)}
	}
	return n
}

func asking(name, node string, resourceName corev1.ResourceName) *corev1.Pod {
	limits := corev1.ResourceList{resourceName: resource.MustParse("1")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: limits}}}},
	}
}

// claiming returns a pod, and its claim of a driver's device.
func claiming(name, node, driver string) (*corev1.Pod, *resourceapi.ResourceClaim) {
	pod := asking(name, node, corev1.ResourceCPU)
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &name}}
	claim := &resourceapi.ResourceClaim{ObjectMeta: pod.ObjectMeta}
	claim.Status.Allocation = &resourceapi.AllocationResult{}
	claim.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{{Driver: driver}}
	return pod, claim
}

func TestOnlyPodsThatDependOnThisReleaseAreNamed(t *testing.T) {
	shared := summary.Offer{Name: "nvidia.com/gpu", Kind: "replicas"}
	withoutSummary := node(t, "silent", "gpu")
	withoutSummary.Status.Capacity = corev1.ResourceList{"nvidia.com/sharedgpu": resource.MustParse("4")}
	finished := asking("finished", "shared", "nvidia.com/gpu")
	finished.Status.Phase = corev1.PodSucceeded
	ours, ourClaim := claiming("ours", "whole", api.Driver)
	foreign, foreignClaim := claiming("foreign", "whole", "gpu.nvidia.com")
	elsewhere, claimElsewhere := claiming("elsewhere", "other", api.Driver)
	client := fake.NewSimpleClientset(
		node(t, "whole", "gpu", summary.Offer{Name: "nvidia.com/gpu", Kind: "exclusive"}, summary.Offer{Name: "nvidia.com/t4", Kind: "exclusive"}),
		node(t, "shared", "gpu", shared), node(t, "other", "amd", shared), node(t, "cpu", "gpu"), withoutSummary,
		asking("whole", "whole", "nvidia.com/gpu"), asking("renamed", "whole", "nvidia.com/t4"), asking("replica", "shared", "nvidia.com/gpu"),
		asking("pending", "", "nvidia.com/gpu"), asking("other-release", "other", "nvidia.com/gpu"), finished,
		ours, ourClaim, foreign, foreignClaim, elsewhere, claimElsewhere)

	want := Report{withClaims: []string{"team/ours"}, onOwnNames: []string{"team/renamed", "team/replica"}, unknownNodes: []string{"silent"}}
	if diff := cmp.Diff(want.Text(), Find(t.Context(), client, Release{NodeSelector: "pool=gpu"}).Text()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := Find(t.Context(), client, Release{NodeSelector: "pool=none"}).Text(); got != "No pod depends on share-proxy.\n" {
		t.Errorf("without nodes it says:\n%s", got)
	}
}

func TestPodsAreNotNamedWhereAnotherProxyRuns(t *testing.T) {
	release := Release{DaemonSet: types.NamespacedName{Namespace: "team", Name: "gpus"}}
	for name, tc := range map[string]struct {
		set    string
		change func(*corev1.Pod)
		named  bool
	}{
		"another release's":           {set: "other"},
		"of the same name elsewhere":  {set: "gpus", change: func(p *corev1.Pod) { p.Namespace = "elsewhere" }},
		"our own, not yet collected":  {set: "gpus", named: true},
		"one that is being deleted":   {set: "other", change: func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }, named: true},
		"one that has not started":    {set: "other", change: func(p *corev1.Pod) { p.Status.Phase = corev1.PodPending }, named: true},
		"some other DaemonSet's pod":  {set: "other", change: func(p *corev1.Pod) { p.Labels = nil }, named: true},
		"a bare pod that looks alike": {change: func(p *corev1.Pod) { p.OwnerReferences = nil }, named: true},
	} {
		proxy := asking("proxy", "a", corev1.ResourceCPU)
		proxy.Labels = map[string]string{"app.kubernetes.io/name": "share-proxy"}
		proxy.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: tc.set, Controller: new(true)}}
		proxy.Status.Phase = corev1.PodRunning
		if tc.change != nil {
			tc.change(proxy)
		}
		withClaim, claim := claiming("claiming", "a", api.Driver)
		client := fake.NewSimpleClientset(node(t, "a", "gpu", summary.Offer{Name: "a.io/shared", Kind: "replicas"}),
			asking("asking", "a", "a.io/shared"), withClaim, claim, proxy)
		var want Report
		if tc.named {
			want = Report{withClaims: []string{"team/claiming"}, onOwnNames: []string{"team/asking"}}
		}
		if diff := cmp.Diff(want.Text(), Find(t.Context(), client, release).Text()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWhatCannotBeReadIsAWarning(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("things"), "", errors.New("no"))
	for name, tc := range map[string]struct {
		resource string
		err      error
		want     string
	}{
		"nodes":                 {resource: "nodes", err: forbidden, want: "Not every pod could be checked: list nodes: things is forbidden"},
		"claims":                {resource: "resourceclaims", err: forbidden, want: "list claims: things is forbidden"},
		"pods":                  {resource: "pods", err: forbidden, want: "list pods: things is forbidden"},
		"a cluster without DRA": {resource: "resourceclaims", err: apierrors.NewNotFound(corev1.Resource("things"), ""), want: "No pod depends"},
	} {
		client := fake.NewSimpleClientset(node(t, "a", "gpu"))
		client.PrependReactor("list", tc.resource, func(k8stesting.Action) (bool, runtime.Object, error) { return true, nil, tc.err })
		if got := Find(t.Context(), client, Release{}).Text(); !strings.Contains(got, tc.want) {
			t.Errorf("%s: want %q in:\n%s", name, tc.want, got)
		}
	}
}

func TestALongListIsCut(t *testing.T) {
	var r Report
	for i := range mostListed + 7 {
		r.withClaims = append(r.withClaims, fmt.Sprintf("team/pod-%02d", i))
	}
	if got := r.Text(); !strings.Contains(got, "team/pod-49 and 7 more. Install the release again") {
		t.Errorf("got:\n%s", got)
	}
}
