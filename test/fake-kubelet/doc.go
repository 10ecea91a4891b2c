// Package fakekubelet is the device manager of a Kubernetes 1.30 to 1.37
// kubelet, served over real Unix sockets in a directory of the caller's choice.
// It keeps the real one's sharp edges, because those are what a device plugin
// has to survive.
//
// It is a test tool, outside the project's compatibility promise.
//
// Where it differs from a real kubelet:
//   - Choices left to Go's map order there follow [Options.Seed] here.
//   - A panic there is a [Violation] here, and the admission fails.
//   - The five minutes of grace for a lost plugin end at [Kubelet.Expire].
//   - Pods are admitted again after a restart only at [Kubelet.Readmit].
//   - An admission that is cut short by [Kubelet.Stop] fails, and is not resumed.
//   - The checkpoint's checksum is not the real one, and the file is never read.
//   - There is no scheduler and no check against the node's allocatable counts.
//   - Writes of the checkpoint never overtake each other.
//   - A second registration of a name acts as up to 1.36, where it is more dangerous.
//   - Of PodResources, only List is served.
package fakekubelet
