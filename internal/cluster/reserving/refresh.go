package reserving

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
)

// refresh returns the watch's copy of the cluster, with fresh copies of what a step rests on most: the opt-ins,
// the waiting pod, the node's pods with its proxy, and the Node. A watch can lag by any time, and not show it.
func (e *Executor) refresh(ctx context.Context, step room.Step) (*inventory.Cluster, error) {
	cluster := e.Inventory.Snapshot()
	if step.Action == room.Evict {
		if err := e.refreshOptIns(ctx, cluster, step); err != nil {
			return nil, err
		}
	}
	name := step.Node.Name
	onNode, err := e.Inventory.List(ctx, inventory.Scope{Fields: "spec.nodeName=" + name}, inventory.Pods)
	if err != nil {
		return nil, err
	}
	cluster.Pods = replace(cluster.Pods, onNode.Pods, func(p *inventory.Pod) bool { return p.Node == name })
	if waiting := step.Pod; waiting != nil {
		fresh, err := e.Inventory.List(ctx, inventory.Named(waiting.Namespace, waiting.Name), inventory.Pods)
		if err != nil {
			return nil, err
		}
		cluster.Pods = replace(cluster.Pods, fresh.Pods, func(p *inventory.Pod) bool { return p.Key() == waiting.Key() })
	}
	fresh, err := e.Inventory.List(ctx, inventory.Named("", name), inventory.Nodes)
	if err != nil {
		return nil, err
	}
	cluster.Nodes = replace(cluster.Nodes, fresh.Nodes, func(n *inventory.Node) bool { return n.Name == name })
	return cluster, nil
}

// refreshOptIns reads the namespaces of all the victims, since one eviction is in vain if a later one is forbidden.
func (e *Executor) refreshOptIns(ctx context.Context, cluster *inventory.Cluster, step room.Step) error {
	victims := sets.New[types.UID]()
	for _, victim := range step.Node.Reservation.Victims {
		victims.Insert(victim.UID)
	}
	namespaces := sets.New(step.Victim.Pod.Namespace)
	for _, pod := range cluster.Pods {
		if victims.Has(pod.UID) {
			namespaces.Insert(pod.Namespace)
		}
	}
	for name := range namespaces {
		fresh, err := e.Inventory.List(ctx, inventory.Named("", name), inventory.Namespaces)
		if err != nil {
			return err
		}
		cluster.Namespaces = replace(cluster.Namespaces, fresh.Namespaces, func(n *inventory.Namespace) bool { return n.Name == name })
	}
	name := step.Pod.PriorityClass
	if name == "" {
		return nil
	}
	fresh, err := e.Inventory.List(ctx, inventory.Named("", name), inventory.PriorityClasses)
	if err != nil {
		return err
	}
	cluster.PriorityClasses = replace(cluster.PriorityClasses, fresh.PriorityClasses, func(c *inventory.PriorityClass) bool { return c.Name == name })
	return nil
}

// replace drops the objects that the fresh list covers, or has newer copies of.
func replace[T inventory.Keyed](all, fresh []T, covered func(T) bool) []T {
	newer := inventory.ByKey(fresh)
	kept := slices.DeleteFunc(all, func(object T) bool {
		_, superseded := newer[object.Key()]
		return superseded || covered(object)
	})
	return append(kept, fresh...)
}
