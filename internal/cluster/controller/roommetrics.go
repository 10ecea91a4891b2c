package controller

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
)

// Only the leader changes these. On the other replicas they stay 0.
var (
	evictionsTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "share_proxy_controller_evictions_total",
		Help: "Pods that were evicted to make room, by ground.",
	}, []string{"ground"})
	plansTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "share_proxy_controller_plans_total",
		Help: "Plans that have ended, by outcome.",
	}, []string{"outcome"})
	reservedNodes = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "share_proxy_controller_reserved_nodes",
		Help: "Nodes that are tainted for a waiting pod.",
	})
	overdueNodes = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "share_proxy_controller_overdue_nodes",
		Help: "Nodes that are still tainted after their plan's deadline.",
	})
	cappedPods = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "share_proxy_controller_capped_pods",
		Help: "Waiting pods that have a plan, which the cap on evictions holds back.",
	})
)

// The series exist from the start, so that an alert sees their first increase.
func init() {
	for _, ground := range reservation.Grounds {
		evictionsTotal.WithLabelValues(string(ground))
	}
	for _, outcome := range []room.Outcome{room.Placed, room.Abandoned, room.Overdue} {
		plansTotal.WithLabelValues(string(outcome))
	}
}

func (m *roomMaker) measure(reserved []*inventory.Node, now time.Time) {
	var overdue, capped float64
	for _, node := range reserved {
		if node.Reservation.Overdue(now) {
			overdue++
		}
	}
	for _, a := range m.attempts {
		if a.capped {
			capped++
		}
	}
	reservedNodes.Set(float64(len(reserved)))
	overdueNodes.Set(overdue)
	cappedPods.Set(capped)
}
