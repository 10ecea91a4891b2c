package makeroom

import (
	"context"
	"slices"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// snapshot returns the watch's copy of the cluster, without the reservations that a dry run would have removed.
// If the waiting pod is missing there, it asks the API server, since the watch may not have shown a new pod yet.
func (m *maker) snapshot(ctx context.Context) (*inventory.Cluster, error) {
	cluster := m.executor.Inventory.Snapshot()
	for i, node := range cluster.Nodes {
		if history, found := m.wouldRelease[node.Name]; found {
			opened := *node // the watch owns the original
			opened.Reservation = reservation.State{}
			opened.Taints = slices.DeleteFunc(slices.Clone(node.Taints), reservation.IsTaint)
			opened.History = history
			cluster.Nodes[i] = &opened
		}
	}
	if m.Pod == "" || podWith(cluster, m.uid) != nil {
		return cluster, nil
	}
	fresh, err := m.executor.Inventory.List(ctx, inventory.Named(m.Namespace, m.Pod), inventory.Pods)
	if err != nil {
		return nil, err
	}
	for _, pod := range fresh.Pods {
		putPod(cluster, pod)
	}
	return cluster, nil
}

// putPod replaces any pod of that name.
func putPod(cluster *inventory.Cluster, pod *inventory.Pod) {
	cluster.Pods = slices.DeleteFunc(cluster.Pods, func(p *inventory.Pod) bool { return p.Key() == pod.Key() })
	cluster.Pods = append(cluster.Pods, pod)
}
