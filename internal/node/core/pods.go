package core

import "context"

// Pod is what the API server says about a pod of this node.
type Pod struct {
	// Name is namespace/name.
	Name string
	// APIUID is the API server's. It differs from the kubelet's only for a static pod.
	APIUID string
	// Reported is set once the kubelet has written a status, which it does after admission.
	Reported bool
	// Finished is set in the phases Succeeded and Failed, when no container will run again.
	Finished bool
	// Deleting is set once it has been told to end.
	Deleting bool
	// Requests says how many of its containers ask for each extended resource.
	Requests map[string]int
	// Peaks has the extended resources that an init container passes on to later containers,
	// each with the most that the pod needs of it at once.
	Peaks map[string]int
	// Claims names its ResourceClaims, which are in its own namespace.
	Claims []string
	// Priority is 0 if the pod has none.
	Priority int32
	// Running has those of its containers that run now, and ask for an extended resource or a claim.
	Running []Container
	// GPUStatus is the text of the annotation that package podstatus describes.
	GPUStatus    string
	RuntimeClass string
}

// Container is a running container.
type Container struct {
	// ID is the runtime's, which is a part of the name of the container's cgroup.
	ID string
	// Resources are the extended ones that it asks for.
	Resources []string
	HasClaims bool
}

// Pods are by the UID that the kubelet uses, which for a static pod is not its mirror pod's.
// The map is read-only.
type Pods map[string]Pod

// PodWatch follows the pods of this node.
type PodWatch interface {
	// Pods returns the pods as last seen, whether the watch is working, and a channel that is closed
	// at the next change of either. A pod that has been among them and no longer is has been deleted.
	// Otherwise absence proves nothing, since the watch may lag.
	Pods() (pods Pods, working bool, changed <-chan struct{})
	// List asks the API server for the pods as they are now.
	List(context.Context) (Pods, error)
}

// LastSeen returns the pods that a watch has shown, or none for a nil watch. What it has shown of a pod stays true while it is down.
func LastSeen(watch PodWatch) Pods {
	if watch == nil {
		return nil
	}
	pods, _, _ := watch.Pods()
	return pods
}
