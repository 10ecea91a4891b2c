package room

import (
	"time"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// longestNotice is how long before its eviction an idle pod is warned, unless half its idle time is shorter.
const longestNotice = 5 * time.Minute

// idleness tells how long pods have been idle.
type idleness struct {
	now        time.Time
	namespaces map[string]*inventory.Namespace
	// witnesses has, by node, the start of each proxy that would say at once if a pod went back to work.
	witnesses map[string]time.Time
}

func idlenessOf(cluster *inventory.Cluster, now time.Time) idleness {
	i := idleness{now: now, namespaces: inventory.ByName(cluster.Namespaces), witnesses: map[string]time.Time{}}
	writers := make(map[string]*inventory.Node, len(cluster.Nodes))
	for _, node := range cluster.Nodes {
		if s := &node.Proxy.Summary; node.Proxy.State == nodes.Current && s.Pod != nil && !s.StartedAt.IsZero() && !s.PodStatusFails {
			writers[s.Pod.UID] = node
		}
	}
	for _, pod := range cluster.Pods {
		if node := writers[string(pod.UID)]; node != nil && node.Name == pod.Node && pod.Ready && !pod.Terminating() {
			i.witnesses[node.Name] = node.Proxy.Summary.StartedAt
		}
	}
	return i
}

// since reports false unless the node's current, Ready proxy calls the pod idle on all its cards.
func (i idleness) since(pod *inventory.Pod) (time.Time, bool) {
	since, idle := pod.GPU.IdleSince()
	if !idle {
		return time.Time{}, false
	}
	started, witnessed := i.witnesses[pod.Node]
	return since, witnessed && started.Equal(pod.GPU.ProxyStartedAt)
}

// limit returns how long the pod may be idle, or 0 for ever.
func (i idleness) limit(pod *inventory.Pod) time.Duration {
	namespace := i.namespaces[pod.Namespace]
	if namespace == nil {
		return 0
	}
	limit := namespace.OptIns.IdleAfter
	if own := pod.OptIns.IdleAfter; own > 0 && (limit == 0 || own < limit) {
		return own
	}
	return limit
}

func noticeFor(limit time.Duration) time.Duration { return min(longestNotice, limit/2) }

// lasted reports whether the pod has been idle for that long.
func (i idleness) lasted(pod *inventory.Pod, least time.Duration) bool {
	since, idle := i.since(pod)
	return idle && i.now.Sub(since) >= least
}

// expired reports whether the pod has been idle for as long as it may, and has had its notice.
func (i idleness) expired(pod *inventory.Pod) bool {
	if pod.WarnedAt.IsZero() {
		return false
	}
	limit := i.limit(pod)
	return limit > 0 && i.lasted(pod, limit) && i.now.Sub(pod.WarnedAt) >= noticeFor(limit)
}

// Warning is due to an idle pod.
type Warning struct {
	Pod       *inventory.Pod
	IdleSince time.Time
	// From is when it can be evicted, if it is warned now.
	From time.Time
}

// Warnings returns the idle pods that must be warned before they can be evicted.
func Warnings(cluster *inventory.Cluster, now time.Time) (due []Warning) {
	i := idlenessOf(cluster, now)
	for _, pod := range cluster.Pods {
		since, idle := i.since(pod)
		if !idle || !pod.WarnedAt.IsZero() || !isEvictable(pod) {
			continue
		}
		limit := i.limit(pod)
		if notice := noticeFor(limit); limit > 0 && now.Sub(since) >= limit-notice {
			due = append(due, Warning{Pod: pod, IdleSince: since, From: now.Add(notice)})
		}
	}
	return due
}
