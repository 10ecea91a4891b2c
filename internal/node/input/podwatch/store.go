package podwatch

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/lib/podclaims"
	"github.com/share-proxy/share-proxy/internal/node/core"
)

// storedPod is all that is kept of a Pod.
type storedPod struct {
	uid string
	pod core.Pod
}

// newStore returns a store for a reflector of Pods, which calls publish with all the pods after each change.
//
// Readers take a pod that goes missing for deleted, and free its card. So a list must arrive in one step,
// which an informer's handlers do not promise. The reflector never gives a list that is older than what the
// watch has shown, and it checks that each object is a Pod.
func newStore(publish func(core.Pods)) cache.Store {
	key := func(object any) (string, error) { return uidOf(object.(*corev1.Pod)), nil }
	shrink := func(object any) (any, error) {
		pod := object.(*corev1.Pod)
		return &storedPod{uid: uidOf(pod), pod: summarize(pod)}, nil
	}
	return &cache.UndeltaStore{
		Store: cache.NewStore(key, cache.WithTransformer(shrink)),
		PushFunc: func(objects []any) {
			pods := make(core.Pods, len(objects))
			for _, object := range objects {
				stored := object.(*storedPod)
				pods[stored.uid] = stored.pod
			}
			publish(pods)
		},
	}
}

// uidOf returns the UID by which the kubelet knows a pod. A mirror pod carries its static pod's.
func uidOf(pod *corev1.Pod) string {
	static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	// Only the UIDs of API objects have hyphens. The annotation must not pass this pod off as one of those.
	if strings.Contains(static, "-") {
		return string(pod.UID)
	}
	return cmp.Or(static, string(pod.UID))
}

func summarize(pod *corev1.Pod) core.Pod {
	p := core.Pod{
		Name:      pod.Namespace + "/" + pod.Name,
		Reported:  pod.Status.StartTime != nil,
		Finished:  pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
		Deleting:  pod.DeletionTimestamp != nil,
		Claims:    podclaims.Names(pod),
		Peaks:     peaks(pod),
		APIUID:    string(pod.UID),
		GPUStatus: pod.Annotations[podstatus.Annotation],
	}
	if pod.Spec.RuntimeClassName != nil {
		p.RuntimeClass = *pod.Spec.RuntimeClassName
	}
	if pod.Spec.Priority != nil {
		p.Priority = *pod.Spec.Priority
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		c := core.Container{
			ID:        runningID(pod, container.Name),
			Resources: extendedResources(container),
			HasClaims: len(container.Resources.Claims) > 0,
		}
		for _, name := range c.Resources {
			if p.Requests == nil {
				p.Requests = map[string]int{}
			}
			p.Requests[name]++
		}
		if c.ID != "" && (c.HasClaims || len(c.Resources) > 0) {
			p.Running = append(p.Running, c)
		}
	}
	return p
}

// peaks returns [core.Pod.Peaks].
func peaks(pod *corev1.Pod) map[string]int {
	var found map[string]int
	for _, container := range pod.Spec.InitContainers {
		if container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			continue // a sidecar keeps what it has
		}
		for _, name := range extendedResources(container) {
			if found == nil {
				found = map[string]int{}
			}
			peak := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})[corev1.ResourceName(name)]
			found[name] = int(peak.Value())
		}
	}
	return found
}

func extendedResources(container corev1.Container) (names []string) {
	for name, amount := range container.Resources.Limits {
		if strings.Contains(string(name), "/") && !amount.IsZero() {
			names = append(names, string(name))
		}
	}
	slices.Sort(names)
	return names
}

// runningID returns the ID of a container without the runtime's name, or "" if it does not run.
func runningID(pod *corev1.Pod, container string) string {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for _, s := range statuses {
			if s.Name == container && s.State.Running != nil {
				_, id, _ := strings.Cut(s.ContainerID, "://")
				return id
			}
		}
	}
	return ""
}
