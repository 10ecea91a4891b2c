package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/share-proxy/share-proxy/internal/node/report/billing"
)

var (
	cardSeconds   = newDesc("namespace_card_seconds_total", "For how long a namespace's pods have had cards. Four quarters make one card.", "namespace")
	bookedSeconds = newDesc("namespace_booked_byte_seconds_total", "The memory that a namespace's pods have booked, over time.", "namespace")
	usedSeconds   = newDesc("namespace_used_byte_seconds_total", "The memory that a namespace's pods have used of their cards, over time.", "namespace")
)

// ShowBilling adds the counters that totals returns, by namespace. Call it once.
func (m *Metrics) ShowBilling(totals func() map[string]billing.Totals) {
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for namespace, t := range totals() {
			out <- prometheus.MustNewConstMetric(cardSeconds, prometheus.CounterValue, t.CardSeconds, namespace)
			out <- prometheus.MustNewConstMetric(bookedSeconds, prometheus.CounterValue, t.BookedByteSeconds, namespace)
			out <- prometheus.MustNewConstMetric(usedSeconds, prometheus.CounterValue, t.UsedByteSeconds, namespace)
		}
	}))
}
