package room

import (
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/quota"
)

// quotas tells whether a replacement would wait. It comes while the evicted pod still counts, so both must fit.
type quotas struct {
	byNamespace map[string][]*inventory.Quota
	// queued has the namespaces in which pods wait at a gate already.
	queued  sets.Set[string]
	catalog func() *quota.Catalog
}

func quotasOf(cluster *inventory.Cluster) quotas {
	q := quotas{byNamespace: groupBy(cluster.Quotas, func(q *inventory.Quota) string { return q.Namespace }), queued: sets.New[string]()}
	if len(cluster.Quotas) == 0 {
		return q
	}
	q.catalog = sync.OnceValue(func() *quota.Catalog { return quota.NewCatalog(cluster, nil) })
	for _, pod := range cluster.Pods {
		if len(pod.Gates) > 0 {
			q.queued.Insert(pod.Namespace)
		}
	}
	return q
}

// kueueLabel is on each pod that Kueue holds back until its queue has room.
const kueueLabel = "kueue.x-k8s.io/managed"

// admit ignores a quota's scopes, and so takes each to apply.
func (q quotas) admit(d *demand) bool {
	if d.Labels[kueueLabel] != "" {
		return false
	}
	for _, each := range q.byNamespace[d.Namespace] {
		for key, hard := range each.Hard {
			total := q.charge(d, key)
			if total.IsZero() {
				continue
			}
			used, counted := each.Used[key]
			total.Add(used)
			if !counted || total.Cmp(hard) > 0 || (key == api.QuotaResource && q.queued.Has(d.Namespace)) {
				return false
			}
		}
	}
	return true
}

// charge returns the most that the pod adds to one key of a quota.
func (q quotas) charge(d *demand, key corev1.ResourceName) *resource.Quantity {
	name, isLimit := strings.CutPrefix(string(key), "limits.")
	name = strings.TrimPrefix(name, corev1.DefaultResourceRequestsPrefix)
	basic := d.Requests.Basic
	if isLimit {
		basic = d.Limits
	}
	var count int64
	switch corev1.ResourceName(name) {
	case corev1.ResourceCPU:
		return resource.NewMilliQuantity(basic.MilliCPU, resource.DecimalSI)
	case corev1.ResourceMemory:
		count = basic.Memory
	case corev1.ResourceEphemeralStorage:
		count = basic.Storage
	case corev1.ResourcePods, "count/pods":
		count = 1
	case "count/resourceclaims." + resourcev1.GroupName:
		count = int64(len(d.ClaimNames()))
	case api.QuotaResource:
		return q.catalog().Charge(d.Pod, d.asks)
	default:
		count = devicesOf(d, name)
	}
	return resource.NewQuantity(count, resource.DecimalSI)
}

// devicesOf takes a resource's name, or either of the keys by which a quota counts the devices of a class.
func devicesOf(d *demand, name string) (count int64) {
	class := strings.TrimSuffix(strings.TrimPrefix(name, resourcev1.ResourceDeviceClassPrefix), corev1.ResourceClaimsPerClass)
	for _, a := range d.asks {
		sameClass := a.ByClass && (a.Name == class || a.Name == api.ClassName(name))
		sameName := !a.ByClass && (a.Name == name || (class != name && api.ClassName(a.Name) == class))
		if sameClass || sameName {
			count += a.Count
		}
	}
	return count
}
