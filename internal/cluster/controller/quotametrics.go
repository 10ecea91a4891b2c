package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/share-proxy/share-proxy/internal/cluster/quota"
)

// Only the leader changes these. On the other replicas they stay 0.
var (
	quotaWaitingPods = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "share_proxy_controller_quota_waiting_pods",
		Help: "Pods that a quota of GPU memory holds back.",
	})
	quotaLiftsTotal = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "share_proxy_controller_quota_admitted_pods_total",
		Help: "Pods whose quota gate was lifted.",
	})
	quotaFaulty = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "share_proxy_controller_quota_faulty_quotas",
		Help: "ResourceQuotas of GPU memory that are invalid, or that no policy enforces.",
	})
)

// quotaCounts is what one namespace adds to the gauges.
type quotaCounts struct{ waiting, faulty int }

func (k *quotaKeeper) measure(namespace string, decision quota.Decision, unenforced bool) {
	var now quotaCounts
	if !k.dryRun {
		now.waiting = len(decision.Waiting)
	}
	for _, u := range decision.Usage {
		if unenforced || len(u.Mistakes) > 0 {
			now.faulty++
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	before := k.counts[namespace]
	quotaWaitingPods.Add(float64(now.waiting - before.waiting))
	quotaFaulty.Add(float64(now.faulty - before.faulty))
	k.counts[namespace] = now
	if now == (quotaCounts{}) {
		delete(k.counts, namespace)
	}
}
