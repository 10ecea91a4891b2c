package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// Pod is a snapshot of the parts of a pod that tests read.
type Pod struct {
	Metadata Metadata
	Spec     struct {
		NodeName       string
		ResourceClaims []struct{}
		Containers     []struct {
			Name         string
			VolumeMounts []struct{ MountPath string }
		}
	}
	Status struct {
		Phase, Reason, Message                   string
		Conditions                               []Condition
		InitContainerStatuses, ContainerStatuses []Container
		ExtendedResourceClaimStatus              *struct{}
	}
}

// Condition is one of a pod's conditions.
type Condition struct{ Type, Status, Reason, Message string }

// Container is a container's status.
type Container struct {
	Name, ContainerID string
	RestartCount      int
	State             struct {
		Running *struct{}
		Waiting *struct{ Reason, Message string }
	}
}

// Running reports whether all the pod's main containers run, and it is not being deleted.
func (p Pod) Running() bool {
	stopped := func(c Container) bool { return c.State.Running == nil }
	return p.Status.Phase == "Running" && p.Metadata.DeletionTimestamp == "" &&
		!slices.ContainsFunc(p.Status.ContainerStatuses, stopped)
}

// Ready reports whether the pod runs and passes its readiness probes.
func (p Pod) Ready() bool { return p.Running() && p.condition("Ready").Status == "True" }

// Failed reports whether the pod has ended badly, as one that the kubelet refuses does.
func (p Pod) Failed() bool { return p.Status.Phase == "Failed" }

// Admitted reports whether the kubelet has accepted the pod, which is when it gets its devices.
func (p Pod) Admitted() bool { return !p.Failed() && len(p.Status.ContainerStatuses) > 0 }

// Unschedulable reports whether the scheduler keeps the pod Pending for lack of a resource.
func (p Pod) Unschedulable() bool {
	scheduled := p.condition("PodScheduled")
	return scheduled.Reason == "Unschedulable" &&
		(strings.Contains(scheduled.Message, "Insufficient") || strings.Contains(scheduled.Message, "cannot allocate all claims"))
}

// HasClaim reports whether the pod has its devices, or waits for them, through DRA.
func (p Pod) HasClaim() bool {
	return p.Status.ExtendedResourceClaimStatus != nil || len(p.Spec.ResourceClaims) > 0
}

// Container returns the status of the named container, or the zero value if it has none yet.
func (p Pod) Container(name string) Container {
	for _, c := range p.containers() {
		if c.Name == name {
			return c
		}
	}
	return Container{}
}

// String gives the pod's name and state on one line.
func (p Pod) String() string {
	words := []string{p.Metadata.Name, p.Status.Phase, p.Status.Reason, p.Status.Message, p.condition("PodScheduled").Message}
	for _, c := range p.containers() {
		if waiting := c.State.Waiting; waiting != nil {
			words = append(words, fmt.Sprintf("(%s: %s %s)", c.Name, waiting.Reason, waiting.Message))
		}
		if c.RestartCount > 0 {
			words = append(words, fmt.Sprintf("(%s: %d restarts)", c.Name, c.RestartCount))
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func (p Pod) containers() []Container {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

func (p Pod) condition(kind string) Condition {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return Condition{}
}

func (p Pod) path() string {
	return "/api/v1/namespaces/" + p.Metadata.Namespace + "/pods/" + p.Metadata.Name
}

// task is containerd's name for the container's process.
func (c Container) task() string { return strings.TrimPrefix(c.ContainerID, "containerd://") }

// Filter returns the pods for which keep, such as [Pod.Failed], is true.
func Filter(pods []Pod, keep func(Pod) bool) []Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p Pod) bool { return !keep(p) })
}
