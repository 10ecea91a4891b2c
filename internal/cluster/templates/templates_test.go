package templates

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	ten  = "share-proxy.a.io.mem.10240mib.v1"
	four = "share-proxy.a.io.mem.4096mib.v1"
)

var classes = []*inventory.Class{
	{Meta: inventory.Meta{Name: "share-proxy.a.io.mem", UID: "class-uid"}},
	{Meta: inventory.Meta{Name: "share-proxy.a.io.gpu"}, Resource: "a.io/gpu"},
}

func podNaming(name string, templates ...string) *inventory.Pod {
	pod := &inventory.Pod{Meta: inventory.Meta{Namespace: "team", Name: name}}
	for _, template := range templates {
		pod.Claims = append(pod.Claims, inventory.ClaimRef{Template: template})
	}
	return pod
}

// templateOf returns one as the API server stores it.
func templateOf(t *testing.T, name, memory string) *resourcev1.ResourceClaimTemplate {
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}}
	testkit.Must(t, yaml.UnmarshalStrict(fmt.Appendf(nil, `devices: {requests: [{name: gpu, exactly: {
		deviceClassName: share-proxy.a.io.mem, allocationMode: ExactCount, count: 1, capacity: {requests: {memory: %s}}}}]}`, memory), &template.Spec.Spec))
	return template
}

func TestDecide(t *testing.T) {
	type pods = []*inventory.Pod
	type outcome struct {
		Waiting    map[string]int // by missing template
		Events     []string
		LacksClass bool
	}
	bound := podNaming("bound", ten)
	bound.Node = "a"
	deleted := podNaming("deleted", ten)
	deleted.DeleteBy = time.Now()
	for name, tc := range map[string]struct {
		pods     pods
		existing *resourcev1.ResourceClaimTemplate
		want     outcome
	}{
		"one template for each size": {
			pods: pods{podNaming("a", ten, four), podNaming("b", ten)},
			want: outcome{Waiting: map[string]int{ten: 2, four: 1}},
		},
		"nothing for one that exists":     {pods: pods{podNaming("a", ten)}, existing: templateOf(t, ten, "10Gi")},
		"however its size is written":     {pods: pods{podNaming("a", ten)}, existing: templateOf(t, ten, "10737418240")},
		"an unused one stays":             {existing: templateOf(t, ten, "10Gi")},
		"other claims are not ours":       {pods: pods{podNaming("a", "mine", "")}, existing: templateOf(t, "mine", "1Gi")},
		"bound or deleted pods need none": {pods: pods{bound, deleted}},
		"a user's own of that name is kept, and each pod is told": {
			pods: pods{podNaming("a", ten), bound}, existing: templateOf(t, ten, "1Gi"),
			want: outcome{Events: []string{"a ClaimTemplateDiffers", "bound ClaimTemplateDiffers"}},
		},
		"a class that is missing": {
			pods: pods{podNaming("a", "share-proxy.a.io.gone.1mib.v1")},
			want: outcome{Events: []string{"a ClaimTemplateNotMade"}, LacksClass: true},
		},
		"a class that is not for memory": {
			pods: pods{podNaming("a", "share-proxy.a.io.gpu.1mib.v1")},
			want: outcome{Events: []string{"a ClaimTemplateNotMade"}, LacksClass: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var cluster inventory.Cluster
			if tc.existing != nil {
				cluster.Add(tc.existing)
			}
			plan := Decide(tc.pods, cluster.Templates, classes)
			got := outcome{LacksClass: plan.LacksClass}
			for name, missing := range plan.Missing {
				if got.Waiting == nil {
					got.Waiting = map[string]int{}
				}
				got.Waiting[name] = len(missing.Pods)
			}
			for _, e := range plan.Events {
				got.Events = append(got.Events, e.About.Name+" "+e.Reason)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestATemplateAsksForWhatItsNameSaysAndGoesWithItsClass(t *testing.T) {
	want := templateOf(t, ten, "10Gi")
	want.OwnerReferences = []metav1.OwnerReference{{APIVersion: "resource.k8s.io/v1", Kind: "DeviceClass", Name: "share-proxy.a.io.mem", UID: "class-uid"}}
	got := Decide([]*inventory.Pod{podNaming("a", ten)}, nil, classes).Missing[ten].Template
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
