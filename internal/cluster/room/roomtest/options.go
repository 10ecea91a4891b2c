package roomtest

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
)

// Option changes a new pod.
type Option func(*Pod)

// In puts the pod in a namespace.
func In(namespace string) Option { return func(p *Pod) { p.Namespace = namespace } }

// CPU sets its request.
func CPU(cores int64) Option {
	return func(p *Pod) {
		p.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = *resource.NewQuantity(cores, resource.DecimalSI)
	}
}

// Priority sets it.
func Priority(value int32) Option { return func(p *Pod) { p.Spec.Priority = &value } }

// NeverPreempts keeps the scheduler from preempting for the pod.
func NeverPreempts(p *Pod) { p.Spec.PreemptionPolicy = new(corev1.PreemptNever) }

// OwnedBy gives it a controller of the group apps, or a Job, whose UID is uid- and its name.
func OwnedBy(kind, name string) Option {
	return func(p *Pod) {
		version := "apps/v1"
		if kind == "Job" {
			version = "batch/v1"
		}
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: version, Kind: kind, Name: name, UID: types.UID("uid-" + name), Controller: new(true)}}
	}
}

// Deployed gives it a ReplicaSet of its own.
func Deployed(p *Pod) { OwnedBy("ReplicaSet", p.Name+"-set")(p) }

// Movable is [Deployed], with the opt-in.
func Movable(p *Pod) {
	Deployed(p)
	p.Annotations[api.MovableKey] = "true"
}

// Annotated sets an annotation.
func Annotated(key, value string) Option { return func(p *Pod) { p.Annotations[key] = value } }

// Labelled sets a label.
func Labelled(key, value string) Option { return func(p *Pod) { p.Labels[key] = value } }

// On gives it a nodeSelector for one node.
func On(n *Node) Option {
	return func(p *Pod) { p.Spec.NodeSelector = map[string]string{corev1.LabelHostname: n.Name} }
}

// IdleSince has its proxy call it idle.
func IdleSince(since time.Time) Option { return func(p *Pod) { p.IdleSince = since } }

// WarnedAt comes after [IdleSince].
func WarnedAt(at time.Time) Option {
	return func(p *Pod) {
		warning := reservation.IdleWarning{Version: reservation.Version, UID: p.UID, IdleSince: p.IdleSince, At: at}
		p.Annotations[reservation.WarningAnnotation] = warning.Text()
	}
}
