package reservingtest

import (
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// This file plays the rest of Kubernetes.

// evicted has a controller replace the pod at once.
func (a *API) evicted(pod *roomtest.Pod) {
	if pod.DeletionTimestamp == nil {
		a.Terminate(pod)
		a.Replace(pod)
	}
}

// Tick lets a second pass, which needs a synctest bubble. One terminating pod goes, and the scheduler binds
// what it can. It takes the newest pods first, so that a replacement gets any room that is not kept from it.
func (a *API) Tick() {
	time.Sleep(time.Second)
	a.Now = time.Now().UTC()
	if i := slices.IndexFunc(a.Pods, func(p *roomtest.Pod) bool { return p.DeletionTimestamp != nil }); i >= 0 {
		a.Remove(a.Pods[i])
	}
	for _, pod := range slices.Backward(a.Pods) {
		if nodes := a.Feasible(pod); pod.Spec.NodeName == "" && len(nodes) > 0 {
			a.Bind(pod, nodes[0])
		}
	}
}

// Reserved returns the names of the nodes that have the taint or its annotation.
func (a *API) Reserved() (names []string) {
	for _, n := range a.Nodes {
		if reservation.Read(n.Node).Present {
			names = append(names, n.Name)
		}
	}
	return names
}
