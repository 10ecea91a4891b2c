package inventory

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api"
)

func TestOptIns(t *testing.T) {
	type keys = map[string]string
	for name, tc := range map[string]struct {
		labels, annotations keys
		movable             Consent
		idleAfter           time.Duration
		// mistake is a part of the one sentence that is expected.
		mistake string
	}{
		"none":                     {},
		"labels":                   {labels: keys{api.MovableKey: "true", api.EvictIdleAfterKey: "1h30m"}, movable: Given, idleAfter: 90 * time.Minute},
		"as YAML and Python write": {annotations: keys{api.MovableKey: "True", api.EvictIdleAfterKey: "2h\n"}, movable: Given, idleAfter: 2 * time.Hour},
		"a refusal":                {annotations: keys{api.MovableKey: "false"}, movable: Refused},
		"an empty value":           {annotations: keys{api.MovableKey: ""}, movable: Refused, mistake: api.MovableKey + ` is ""`},
		"a label that disagrees":   {labels: keys{api.MovableKey: "false"}, annotations: keys{api.MovableKey: "true"}, movable: Refused, mistake: "as a label"},
		"a time without a unit":    {annotations: keys{api.EvictIdleAfterKey: "120"}, mistake: "such as 30m"},
		"days":                     {annotations: keys{api.EvictIdleAfterKey: "1d"}, mistake: "a day as 24h"},
		"no time at all":           {annotations: keys{api.EvictIdleAfterKey: "0s"}, mistake: "is ignored"},
		"a terminal's escape":      {annotations: keys{api.EvictIdleAfterKey: "\x1b[2J"}, mistake: `"\x1b[2J"`},
	} {
		t.Run(name, func(t *testing.T) {
			got := optInsOf(&metav1.ObjectMeta{Labels: tc.labels, Annotations: tc.annotations})
			mistakes := strings.Join(got.Mistakes, "\n")
			if got.Movable != tc.movable || got.IdleAfter != tc.idleAfter || (mistakes == "") != (tc.mistake == "") || !strings.Contains(mistakes, tc.mistake) {
				t.Errorf("got %+v, want %v, %v and a mistake with %q", got, tc.movable, tc.idleAfter, tc.mistake)
			}
		})
	}
}

func TestAPodAsksForWhatTheSchedulerCounts(t *testing.T) {
	asking := func(name, count string) corev1.Container {
		return corev1.Container{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceName(name): resource.MustParse(count)}}}
	}
	pod := ReadPod(&corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{asking("x.io/m", "4")},
		Containers: []corev1.Container{
			asking("x.io/m", "3"), asking("x.io/m", "2"), asking("x.io/none", "0"), asking("x.io/huge", "8Ei"),
			asking("deviceclass.resource.kubernetes.io/c", "1"), asking("cpu", "1500m"),
		},
	}})
	want := []Ask{
		{Name: "c", ByClass: true, Count: 1, Largest: 1},
		{Name: "x.io/huge", Count: maxAmount, Largest: maxAmount},
		{Name: "x.io/m", Count: 5, Largest: 4},
	}
	if !slices.Equal(pod.Asks, want) || pod.Requests.Basic != (Basic{MilliCPU: 1500, Pods: 1}) {
		t.Errorf("the pod asks for %+v and %+v, want %+v and 1.5 CPUs", pod.Asks, pod.Requests.Basic, want)
	}
}
