package podwatch

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestAListArrivesInOneStepAndDropsOnlyWhatIsGone(t *testing.T) {
	successor := newPod("a")
	successor.UID = "uid-a2"
	mirror := func(uid types.UID) *corev1.Pod {
		pod := newPod("static")
		pod.UID = uid
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "0123abcd"}
		return pod
	}
	var published []string
	store := newStore(func(pods core.Pods) {
		published = append(published, strings.Join(slices.Sorted(maps.Keys(pods)), " "))
	})
	for _, step := range []struct {
		name string
		list []any
		want string
	}{
		{name: "an empty first list"},
		{name: "new pods", list: []any{newPod("a"), newPod("b"), mirror("m-1")}, want: "0123abcd uid-a uid-b"},
		{name: "a successor of the same name", list: []any{successor, newPod("b"), mirror("m-1")}, want: "0123abcd uid-a2 uid-b"},
		{name: "a mirror pod made again", list: []any{successor, newPod("b"), mirror("m-2")}, want: "0123abcd uid-a2 uid-b"},
		{name: "missed deletions", list: []any{newPod("b")}, want: "uid-b"},
	} {
		published = nil
		testkit.Must(t, store.Replace(step.list, "1"))
		if !slices.Equal(published, []string{step.want}) {
			t.Errorf("%s: published %q, want only %q", step.name, published, step.want)
		}
	}
}

func TestOnlyTheFirstOfTwoEqualListsWakesTheReaders(t *testing.T) {
	w := New(nil, "n", nil)
	store := newStore(w.setPods)
	for _, first := range []bool{true, false} {
		_, workedBefore, before := w.Pods()
		testkit.Must(t, store.Replace([]any{newPod("a")}, "1"))
		_, working, after := w.Pods()
		if woken := after != before; woken != first || workedBefore == first || !working {
			t.Errorf("first list %v: woken %v, working %v before and %v after", first, woken, workedBefore, working)
		}
	}
}

func TestOnlyWhatAnInitContainerPassesOnHasAPeak(t *testing.T) {
	asking := func(name corev1.ResourceName, count string) corev1.Container {
		return corev1.Container{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{name: resource.MustParse(count)}}}
	}
	sidecar := func(c corev1.Container) corev1.Container {
		c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		return c
	}
	pod := newPod("p")
	pod.Spec.InitContainers = []corev1.Container{asking("x.io/m", "2"), sidecar(asking("x.io/m", "1")), sidecar(asking("x.io/s", "1"))}
	pod.Spec.Containers = []corev1.Container{asking("x.io/m", "4"), asking("x.io/m", "3"), asking("x.io/s", "1")}
	if got, want := summarize(pod).Peaks, map[string]int{"x.io/m": 8}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
