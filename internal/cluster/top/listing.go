package top

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/podstatus"
)

// listing takes in the pods of a list one by one, and keeps little of each.
type listing struct {
	now  time.Time
	pods []Pod
	// undecided are the running pods without the annotation that ask only for names which may not be GPUs.
	undecided []asker
	// gpuNames are the resource names in the annotations.
	gpuNames sets.Set[string]
	// seen counts every pod. Of those, finished have ended, and waiting seem to wait for a GPU.
	seen, finished, waiting int
}

type asker struct {
	pod   Pod
	names []string
}

func newListing(now time.Time) *listing { return &listing{now: now, gpuNames: sets.New[string]()} }

func (l *listing) add(pod *corev1.Pod) {
	l.seen++
	_, annotated := pod.Annotations[podstatus.Annotation]
	switch {
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		l.finished++
	case annotated:
		p := readPod(pod, l.now)
		l.pods = append(l.pods, p)
		for _, c := range p.Cards {
			l.gpuNames.Insert(c.Resource)
		}
	default:
		l.addUnannotated(pod)
	}
}

// addUnannotated keeps a pod that should have the annotation. A pod does not show its claims' driver, so any claim counts.
func (l *listing) addUnannotated(pod *corev1.Pod) {
	names := deviceNames(pod)
	wantsGPU := len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(names, looksLikeGPU)
	running := pod.Status.Phase == corev1.PodRunning
	const message = "it has no annotation"
	switch {
	case wantsGPU && running:
		l.pods = append(l.pods, unknownPod(pod, missing, message))
	case wantsGPU:
		l.waiting++
	case running && len(names) > 0:
		l.undecided = append(l.undecided, asker{pod: unknownPod(pod, missing, message), names: names})
	}
}

// gpuPods ends the listing, and returns its pods by namespace and name.
func (l *listing) gpuPods() []Pod {
	pods := l.pods
	for _, a := range l.undecided {
		if l.gpuNames.HasAny(a.names...) {
			pods = append(pods, a.pod)
		}
	}
	slices.SortFunc(pods, func(a, b Pod) int { return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name)) })
	return pods
}

// deviceNames returns the resources with a domain that the pod asks for. Such a request always has a limit.
func deviceNames(pod *corev1.Pod) (names []string) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for _, c := range containers {
			for name, count := range c.Resources.Limits {
				if strings.Contains(string(name), "/") && !count.IsZero() {
					names = append(names, string(name))
				}
			}
		}
	}
	return names
}

// looksLikeGPU is a guess, since only the Nodes know share-proxy's names, and the user may be unable to read them.
func looksLikeGPU(name string) bool {
	return strings.Contains(strings.ToLower(name), "gpu") ||
		strings.HasPrefix(name, "nvidia.com/mig-") ||
		strings.HasPrefix(name, resourcev1.ResourceDeviceClassPrefix+api.ClassName(""))
}
