package room

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// addVolume gives the pod a bound volume that only that node reaches.
func (s *scene) addVolume(p *rt.Pod, node string) {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: "In", Values: []string{node}}}}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "disk"}}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disks"}
	s.Others = append(s.Others, volume, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "data"},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "disk"},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
	})
	mountData(p)
}

func mountData(p *rt.Pod) {
	p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
}

func avoid(app string) rt.Option {
	return func(p *rt.Pod) {
		term := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}}
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}}
	}
}

func TestNoPodIsEvictedForOneThatCouldNotRun(t *testing.T) {
	waitingWith := func(change func(*scene, *rt.Pod)) func(*scene) {
		return func(s *scene) {
			_, waiting := s.blocked()
			change(s, waiting)
		}
	}
	tell(t, map[string]story{
		"a gate":                    {waitingWith(func(_ *scene, p *rt.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "x"}} }), "not_waiting"},
		"not yet tried":             {waitingWith(func(_ *scene, p *rt.Pod) { p.Status.Conditions = nil }), "not_waiting"},
		"another scheduler":         {waitingWith(func(_ *scene, p *rt.Pod) { p.Spec.SchedulerName = "volcano" }), "unjudged"},
		"a host port":               {waitingWith(func(_ *scene, p *rt.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }), "unjudged"},
		"anti-affinity":             {waitingWith(func(_ *scene, p *rt.Pod) { avoid("x")(p) }), "unjudged"},
		"an unbound volume":         {waitingWith(func(_ *scene, p *rt.Pod) { mountData(p) }), "unjudged"},
		"too many CPUs":             {waitingWith(func(_ *scene, p *rt.Pod) { rt.CPU(16)(p) }), "no_victims"},
		"a selector":                {waitingWith(func(_ *scene, p *rt.Pod) { p.Spec.NodeSelector = map[string]string{"pool": "x"} }), "no_victims"},
		"a taint":                   {waitingWith(func(s *scene, _ *rt.Pod) { s.a.Spec.Taints = []corev1.Taint{{Key: "x", Effect: "NoSchedule"}} }), "no_victims"},
		"a node not Ready":          {waitingWith(func(s *scene, _ *rt.Pod) { s.a.Status.Conditions = nil }), "no_victims"},
		"a volume elsewhere":        {waitingWith(func(s *scene, p *rt.Pod) { s.addVolume(p, "b") }), "no_victims"},
		"but a volume here will do": {waitingWith(func(s *scene, p *rt.Pod) { s.addVolume(p, "a") }), evictsVictim},
		"a volume that another pod has": {waitingWith(func(s *scene, p *rt.Pod) {
			s.addVolume(p, "a")
			mountData(s.Pod("uid-fixed"))
		}), "unjudged"},
		"a node that can attach no volume": {waitingWith(func(s *scene, p *rt.Pod) {
			s.addVolume(p, "a")
			driver := storagev1.CSINodeDriver{Name: "disks", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(0))}}
			s.Others = append(s.Others, &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{driver}}})
		}), "no_victims"},
		"another pod's anti-affinity": {waitingWith(func(s *scene, p *rt.Pod) {
			p.Labels["app"] = "x"
			avoid("x")(s.Pod("uid-fixed"))
		}), "no_victims"},
		"another plugin's device": {waitingWith(func(_ *scene, p *rt.Pod) {
			p.Spec.Containers[0].Resources.Requests["example.com/nic"] = resource.MustParse("1")
		}), "no_victims"},
		"only another plugin's": {func(s *scene) { s.Pending("waiting", rt.Ask{Name: "example.com/nic", Count: 1}) }, "not_offered"},
	})
}

// TestADoubtSpares changes the objects of a cluster in which the victim would go, as a lagging watch or a fault would.
func TestADoubtSpares(t *testing.T) {
	inSummary := func(old, changed string) func(runtime.Object) bool {
		return func(object runtime.Object) bool {
			if node, ok := object.(*corev1.Node); ok {
				node.Annotations[summary.Annotation] = strings.Replace(node.Annotations[summary.Annotation], old, changed, 1)
			}
			return true
		}
	}
	inVictim := func(old, changed string) func(runtime.Object) bool {
		return func(object runtime.Object) bool {
			if pod, ok := object.(*corev1.Pod); ok && pod.Name == "victim" {
				pod.Annotations[podstatus.Annotation] = strings.Replace(pod.Annotations[podstatus.Annotation], old, changed, 1)
			}
			return true
		}
	}
	inSlice := func(change func(*resourcev1.ResourceSlice)) func(runtime.Object) bool {
		return func(object runtime.Object) bool {
			if slice, ok := object.(*resourcev1.ResourceSlice); ok {
				change(slice)
			}
			return true
		}
	}
	without := func(name string) func(runtime.Object) bool {
		return func(object runtime.Object) bool { return object.(metav1.Object).GetName() != name }
	}
	for name, tc := range map[string]struct {
		frontEnd rt.FrontEnd
		// keep may change the object too.
		keep func(runtime.Object) bool
	}{
		"the summary counts another pod":       {rt.Plugin, inSummary(`"used":4`, `"used":5`)},
		"the summary lacks the victim":         {rt.Plugin, inSummary(`"used":4`, `"used":0`)},
		"the card is cordoned":                 {rt.Plugin, inSummary(`"index":1,`, `"index":1,"cordoned":true,`)},
		"the other card is faulty, with a pod": {rt.Plugin, inSummary(`"index":0,`, `"index":0,"fault":"gone",`)},
		"the proxy has stopped":                {rt.Plugin, inSummary(`{`, `{"stopped":true,`)},
		"the summary leaves out cards":         {rt.Plugin, inSummary(`{`, `{"omitted":1,`)},
		"the annotation was copied":            {rt.Plugin, inVictim(`uid-victim`, `uid-other`)},
		"the annotation names another card":    {rt.Plugin, inVictim(`GPU-a-1`, `GPU-a-0`)},
		"an earlier proxy called it idle":      {rt.DRA, inVictim(`"proxyStartedAt":"2025`, `"proxyStartedAt":"2024`)},
		"the proxy cannot write to pods":       {rt.DRA, inSummary(`{`, `{"podStatusFails":true,`)},
		"the proxy's pod is gone":              {rt.DRA, without("proxy-a")},
		"the class is missing":                 {rt.DRA, without(api.ClassName(rt.Whole))},
		"the victim's claim is not seen yet":   {rt.DRA, without("victim-claim")},
		"a slice is missing":                   {rt.DRA, inSlice(func(s *resourcev1.ResourceSlice) { s.Spec.Pool.ResourceSliceCount = 2 })},
		"an allocated device is not published": {rt.DRA, inSlice(func(s *resourcev1.ResourceSlice) { s.Spec.Devices = s.Spec.Devices[1:] })},
		"the card's device is tainted": {rt.DRA, inSlice(func(s *resourcev1.ResourceSlice) {
			s.Spec.Devices[len(s.Spec.Devices)/2].Taints = []resourcev1.DeviceTaint{{Key: "x"}}
		})},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(tc.frontEnd)
			s.blocked(rt.Priority(10), rt.Annotated(api.EvictIdleAfterKey, "1h"), rt.IdleSince(noon.Add(-time.Hour)), rt.WarnedAt(noon.Add(-time.Hour)))
			if got := describe(planIn(s.World, "uid-waiting", s.rules)); got != "a: victim idle" {
				t.Fatalf("without the doubt the plan is %q", got)
			}
			cluster := &inventory.Cluster{}
			s.Each(func(object runtime.Object) {
				if tc.keep(object) {
					cluster.Add(object)
				}
			})
			if plan, o := New(cluster, noon).Plan(podIn(cluster, "uid-waiting"), s.rules); o == nil {
				t.Errorf("the plan is %q, want none", describe(plan, o))
			}
		})
	}
}

func TestAnAdminsTaintRuleClosesDevices(t *testing.T) {
	for pool, want := range map[string]string{"a": "no_victims", "b": evictsVictim} {
		s := newScene(rt.DRA)
		s.blocked()
		s.Others = append(s.Others, &resourcev1.DeviceTaintRule{Spec: resourcev1.DeviceTaintRuleSpec{
			DeviceSelector: &resourcev1.DeviceTaintSelector{Pool: &pool},
			Taint:          resourcev1.DeviceTaint{Key: "x", Effect: resourcev1.DeviceTaintEffectNoSchedule},
		}})
		if got := describe(planIn(s.World, "uid-waiting", s.rules)); got != want {
			t.Errorf("with a rule for the pool %s the plan is %q, want %q", pool, got, want)
		}
	}
}

func TestASharedClaimIsNotFreedByOnePod(t *testing.T) {
	s := newScene(rt.DRA)
	s.blocked()
	sharer := s.Running("sharer", s.a, 0, rt.Ask{}, rt.Priority(100))
	sharer.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("victim-claim")}}
	if got := describe(planIn(s.World, "uid-waiting", s.rules)); got != "no_victims" {
		t.Errorf("the plan is %q, want none", got)
	}
}

func TestWithoutAnnotationsOnlyANodesOneCardIsKnown(t *testing.T) {
	s := newScene(rt.Plugin)
	victim, _ := s.blocked()
	victim.Unannotated = true
	_, o := planIn(s.World, "uid-waiting", s.rules)
	if o == nil || !strings.Contains(o.Message, "pod-status") {
		t.Errorf("the obstacle is %+v, want one that names the component", o)
	}
	s.Running("alone", s.addNode("b", 24), 0, rt.GiB(20)).Unannotated = true
	if got := describe(planIn(s.World, "uid-waiting", s.rules)); got != "b: alone priority" {
		t.Errorf("the plan is %q, want one on the node with one card", got)
	}
}

func TestARetiredOfferDoesNotChangeHowItsNameIsServed(t *testing.T) {
	s := &scene{World: rt.New(noon)}
	s.a = s.AddNode("a", rt.Plugin, 24, 24, 24)
	s.Running("old", s.a, 0, rt.GiB(24), rt.Priority(100))
	s.Running("victim", s.a, 1, rt.GiB(14))
	s.Running("fixed", s.a, 2, rt.GiB(16), rt.Priority(100))
	s.Pending("waiting", rt.GiB(18), rt.Priority(10))
	cluster := &inventory.Cluster{}
	s.Each(func(object runtime.Object) {
		if node, ok := object.(*corev1.Node); ok {
			node.Annotations[summary.Annotation] = strings.Replace(node.Annotations[summary.Annotation], `"kind":"memory"`, `"kind":"retired"`, 1)
		}
		cluster.Add(object)
	})
	if got := describe(New(cluster, noon).Plan(podIn(cluster, "uid-waiting"), s.rules)); got != evictsVictim {
		t.Errorf("the plan is %q, want %q, since 10 and 8 GiB on two cards are not 18", got, evictsVictim)
	}
}

func TestAPodThatToleratesTheTaintGetsOnlyOneVictimsMemory(t *testing.T) {
	for frontEnd, want := range map[rt.FrontEnd]string{rt.Plugin: "no_victims", rt.DRA: "a: x priority, y priority"} {
		s := newScene(frontEnd)
		s.Running("fixed", s.a, 0, rt.GiB(12), rt.Priority(100))
		s.Running("x", s.a, 1, rt.GiB(11))
		s.Running("y", s.a, 1, rt.GiB(10))
		s.Pending("waiting", rt.GiB(18), rt.Priority(10)).Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		if got := describe(planIn(s.World, "uid-waiting", s.rules)); got != want {
			t.Errorf("under %s the plan is %q, want %q", frontEnd, got, want)
		}
	}
}

func TestAPodWhoseTemplateIsGoneIsNotMoved(t *testing.T) {
	s := newScene(rt.DRA)
	s.scattered(rt.Movable)
	cluster := s.Inventory()
	cluster.Templates = nil
	if got := describe(New(cluster, noon).Plan(podIn(cluster, "uid-waiting"), s.rules)); got != "no_victims" {
		t.Errorf("the plan is %q, want none", got)
	}
}
