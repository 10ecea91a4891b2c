// Package metrics exposes the proxy to Prometheus. Labels hold resource names and device IDs, in
// bounded numbers. A pod's name appears only on request.
package metrics

import (
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// maxNames bounds the counters, which outlive the names that reloads retire.
const maxNames = 64

var reasons = []replicas.Reason{
	replicas.NotListed, replicas.TooMany, replicas.NotDistinct, replicas.NoRoom, replicas.InUse, replicas.Unhealthy, replicas.Cordoned,
	replicas.VendorAway, replicas.VendorError, replicas.VendorTimeout, replicas.ReplyClash, replicas.HoldsUnknown,
	replicas.LimitNotSet,
}

// Metrics counts what happens. What is, it reads from the proxy at each scrape.
type Metrics struct {
	registry                       *prometheus.Registry
	allocations, refusals, replays *prometheus.CounterVec
	duration                       *prometheus.HistogramVec
	reloads                        *prometheus.CounterVec
	configValid                    prometheus.Gauge

	mu    sync.Mutex
	names sets.Set[string]
}

// New returns the metrics of a proxy that starts with a valid config.
func New(version string) *Metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	m := &Metrics{
		registry:    prometheus.NewRegistry(),
		allocations: counter("allocations_total", "Allocate calls and claims that were granted.", "resource"),
		refusals: counter("refusals_total", "Allocate calls that were refused, each of which fails a pod, "+
			"and refused attempts to prepare a claim or to start a container.", "resource", "reason"),
		replays: counter("replays_total", "Allocate calls answered from kept replies while the vendor was away.", "resource"),
		reloads: counter("config_reloads_total", "Reloads of the config, by result.", "result"),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "request_duration_seconds", Help: "Time to answer the kubelet, the vendor's time included.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 4, 10),
		}, []string{"method"}),
		configValid: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "config_valid", Help: "1 if the config in use is the one in the file; 0 if an older one was kept.",
		}),
		names: sets.New[string](),
	}
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: prefix + "build_info", Help: "Always 1, with the version.", ConstLabels: prometheus.Labels{"version": version},
	})
	build.Set(1)
	m.configValid.Set(1)
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")
	m.registry.MustRegister(m.allocations, m.refusals, m.replays, m.duration, m.reloads, m.configValid, build,
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	return m
}

// Handler serves the metrics, with those that describe p. Call it once.
func (m *Metrics) Handler(p Proxy) http.Handler {
	m.registry.MustRegister(gauges{Proxy: p})
	// Compression would take a megabyte of memory to save a few kilobytes.
	serve := promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, name := range p.Snapshot().Names() {
			m.label(name)
		}
		serve.ServeHTTP(w, r)
	})
}

// label returns the label for a name. Its counters start at 0, so that their first step shows as an increase.
func (m *Metrics) label(name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.names.Has(name) && len(m.names) >= maxNames {
		name = "other"
	}
	if !m.names.Has(name) {
		m.names.Insert(name)
		m.allocations.WithLabelValues(name)
		m.replays.WithLabelValues(name)
		for _, reason := range reasons {
			m.refusals.WithLabelValues(name, string(reason))
		}
	}
	return name
}

// ObserveCall counts a call from the kubelet.
func (m *Metrics) ObserveCall(c core.Call) {
	m.duration.WithLabelValues(c.Method).Observe(c.Duration.Seconds())
	grants := c.Method == "Allocate" || c.Method == "NodePrepareResources"
	switch {
	case c.Refusal != nil && (grants || c.Method == "PreStartContainer"):
		m.refusals.WithLabelValues(m.label(c.Name), string(c.Refusal.Reason)).Inc()
	case grants:
		name := m.label(c.Name)
		m.allocations.WithLabelValues(name).Inc()
		if c.Replayed {
			m.replays.WithLabelValues(name).Inc()
		}
	}
}

// ObserveReload counts the outcome of a reload.
func (m *Metrics) ObserveReload(err error) {
	result := "success"
	if err != nil {
		result = "failure"
	}
	m.reloads.WithLabelValues(result).Inc()
	m.configValid.Set(one(err == nil))
}
