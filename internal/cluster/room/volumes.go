package room

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// volumes tells on which nodes a pod's storage lets it run.
type volumes struct {
	claims map[types.NamespacedName]*inventory.VolumeClaim
	byName map[string]*inventory.Volume
	limits map[string]*inventory.AttachLimit
	// users has the bound pods of each claim.
	users map[types.NamespacedName][]types.UID
}

func volumesOf(cluster *inventory.Cluster) volumes {
	v := volumes{
		claims: inventory.ByKey(cluster.VolumeClaims),
		byName: inventory.ByName(cluster.Volumes),
		limits: inventory.ByName(cluster.AttachLimits),
		users:  map[types.NamespacedName][]types.UID{},
	}
	for _, pod := range cluster.Pods {
		for _, name := range pod.VolumeClaims {
			if key := (types.NamespacedName{Namespace: pod.Namespace, Name: name}); pod.Node != "" {
				v.users[key] = append(v.users[key], pod.UID)
			}
		}
	}
	return v
}

// of returns the pod's volumes, or names one that cannot be judged.
func (v volumes) of(pod *inventory.Pod) (all []*inventory.Volume, unjudged string) {
	const unbound = "a PersistentVolumeClaim that is not bound yet"
	if pod.FreshVolumes && pod.Node != "" {
		return nil, unbound
	}
	for _, name := range pod.VolumeClaims {
		key := types.NamespacedName{Namespace: pod.Namespace, Name: name}
		claim := v.claims[key]
		if claim == nil || v.byName[claim.Volume] == nil {
			return nil, unbound
		}
		volume := v.byName[claim.Volume]
		switch {
		case volume.ByLabels:
			return nil, "a PersistentVolume with a zone and no nodeAffinity"
		case claim.OneNode && slices.ContainsFunc(v.users[key], func(user types.UID) bool { return user != pod.UID }):
			return nil, "a ReadWriteOnce volume that another pod uses"
		}
		all = append(all, volume)
	}
	return all, ""
}

// reach counts every volume of the host against each driver's limit, which errs on the safe side.
func (v volumes) reach(h *host, wanted []*inventory.Volume) bool {
	for _, volume := range wanted {
		full := func(limit inventory.Amount) bool {
			return limit.Name == volume.Driver && h.attached+int64(len(wanted)) > limit.Count
		}
		limits := v.limits[h.Name]
		if !volume.Reaches(h.Node) || (limits != nil && slices.ContainsFunc(limits.Volumes, full)) {
			return false
		}
	}
	return true
}
