package metrics

import (
	"cmp"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

// maxPodSeries bounds each gauge of single pods. Those that use the most memory come first.
const maxPodSeries = 256

var (
	memoryTotal    = newDesc("device_memory_total_bytes", "A card's memory, without what its driver reserves.", "device")
	memoryUsed     = newDesc("device_memory_used_bytes", "Memory that is really in use on a card.", "device")
	memoryBooked   = newDesc("device_memory_booked_bytes", "Memory that pods have booked on a card, even shares included.", "device")
	memoryUnbooked = newDesc("device_memory_unbooked_bytes", "Memory used by the host, or by pods that hold no slot on the card.", "device")
	unattributed   = newDesc("device_memory_unattributed_bytes", "Memory in use on a card that its driver gives for no process.", "device")
	utilization    = newDesc("device_utilization_ratio", "How busy a card is, from 0 to 1.", "device")
	overused       = newDesc("device_overused", "1 while a card uses well over what is booked on it, or its pods cannot have what they booked.", "device")
	podsOver       = newDesc("device_pods_over_booking", "Pods that use more of a card than they have booked.", "device")
	memoryOnLoan   = newDesc("device_memory_loan_bytes", "Memory that pods use above their bookings under overuse: reclaim.", "device")
	podsLimited    = newDesc("device_pods_limited", "Pods with a memory limit on a card, by what holds it: driver, kill, none or pending.", "device", "held_by")
	kills          = newDesc("overuse_kills_total", "Processes killed because their pod was above its booking or limit.")

	podUsed        = newDesc("pod_memory_used_bytes", "Memory that a pod uses on a card.", "namespace", "pod", "device")
	podBooked      = newDesc("pod_memory_booked_bytes", "Memory that a pod has booked on a card. Pods that share a claim each have an equal part.", "namespace", "pod", "device")
	podLimit       = newDesc("pod_memory_limit_bytes", "A pod's memory limit on a card. Pods that share a claim each have an equal part.", "namespace", "pod", "device")
	podLoan        = newDesc("pod_memory_loan_bytes", "Memory that a pod has on loan on a card, while it has any.", "namespace", "pod", "device")
	podUtilization = newDesc("pod_utilization_ratio", "How busy a pod keeps a card, from 0 to 1.", "namespace", "pod", "device")
	podIdle        = newDesc("pod_idle_seconds", "For how long a pod has done nothing on a card that it holds.", "namespace", "pod", "device")
	podsLeftOut    = newDesc("pod_series_left_out", "Pairs of a pod and a card that the gauges of single pods have no room for.")
)

// ShowUsage adds what latest reports at each scrape. Only with pods set do pods' names appear. Call it once.
func (m *Metrics) ShowUsage(latest func() usage.Report, pods bool) {
	m.registry.MustRegister(usageGauges{latest: latest, pods: pods})
}

type usageGauges struct {
	latest func() usage.Report
	pods   bool
}

func (usageGauges) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		memoryTotal, memoryUsed, memoryBooked, memoryUnbooked, unattributed, utilization, overused, podsOver, memoryOnLoan, podsLimited, kills,
		podUsed, podBooked, podLimit, podLoan, podUtilization, podIdle, podsLeftOut,
	} {
		out <- d
	}
}

func (g usageGauges) Collect(out chan<- prometheus.Metric) {
	report := g.latest()
	out <- prometheus.MustNewConstMetric(kills, prometheus.CounterValue, float64(report.KillCount))
	var rows []podRow
	seen := sets.New[string]()
	for _, c := range report.Cards {
		// Two vendors can use one ID, and one repeated series would fail the whole scrape.
		if seen.Has(c.ID) || len(seen) == maxDeviceSeries {
			continue
		}
		seen.Insert(c.ID)
		rows = append(rows, podRows(c)...)
		collectCard(out, c)
	}
	if g.pods {
		collectPods(out, rows)
	}
}

// gauge sends a figure in its base unit, unless it is unknown.
func gauge[N int | int64](out chan<- prometheus.Metric, d *prometheus.Desc, figure *N, unit float64, labels ...string) {
	if figure != nil {
		emit(out, d, float64(*figure)*unit, labels...)
	}
}

const mib, percent = 1 << 20, 0.01

func collectCard(out chan<- prometheus.Metric, c status.CardUsage) {
	if c.TotalMiB > 0 {
		gauge(out, memoryTotal, &c.TotalMiB, mib, c.ID)
	}
	gauge(out, memoryUsed, c.UsedMiB, mib, c.ID)
	gauge(out, memoryBooked, c.BookedMiB, mib, c.ID)
	gauge(out, unattributed, c.UnattributedMiB, mib, c.ID)
	gauge(out, utilization, c.Busy, percent, c.ID)
	gauge(out, overused, new(int(one(c.Overused))), 1, c.ID)
	collectLimits(out, c)
	if !c.Listed {
		return
	}
	var unbooked, over int64
	var loanMiB float64
	for _, u := range c.Unbooked {
		unbooked += orZero(u.UsedMiB)
	}
	for _, p := range c.Pods {
		over += int64(one(p.Over))
		loanMiB += float64(p.LoanMiB) * partOfClaim(p)
	}
	gauge(out, memoryUnbooked, &unbooked, mib, c.ID)
	gauge(out, podsOver, &over, 1, c.ID)
	emit(out, memoryOnLoan, loanMiB*mib, c.ID)
}

// partOfClaim is a pod's part of a figure that stands for all the pods of its claim.
func partOfClaim(p status.PodUsage) float64 { return 1 / float64(max(p.SharedBy, 1)) }

// collectLimits gives no series for a card without a limited pod.
func collectLimits(out chan<- prometheus.Metric, c status.CardUsage) {
	if len(c.Limits) == 0 {
		return
	}
	counts := map[status.HeldBy]int{status.HeldByDriver: 0, status.HeldByKill: 0, status.HeldByNone: 0, status.HeldByPending: 0}
	for _, l := range c.Limits {
		counts[l.HeldBy]++
	}
	for heldBy, count := range counts {
		emit(out, podsLimited, float64(count), c.ID, string(heldBy))
	}
}

type podRow struct {
	device   string
	limitMiB *int64
	status.PodUsage
}

// podRows has a card's holders, and as having booked 0, the other pods on it.
func podRows(c status.CardUsage) (rows []podRow) {
	limits := map[string]*int64{} // by pod
	for _, l := range c.Limits {
		limits[l.Name] = &l.LimitMiB
	}
	for _, p := range c.Pods {
		rows = append(rows, podRow{device: c.ID, limitMiB: limits[p.Name], PodUsage: p})
	}
	for _, u := range c.OnlyUnbooked() {
		if u.Pod != "" {
			stranger := status.PodUsage{Name: u.Pod, UsedMiB: u.UsedMiB, BookedMiB: new(int64)}
			rows = append(rows, podRow{device: c.ID, PodUsage: stranger})
		}
	}
	return rows
}

func collectPods(out chan<- prometheus.Metric, rows []podRow) {
	slices.SortStableFunc(rows, func(a, b podRow) int { return cmp.Compare(orZero(b.UsedMiB), orZero(a.UsedMiB)) })
	type series struct{ pod, device string }
	seen := sets.New[series]()
	for _, r := range rows {
		// A pod can be there beside the last one of its name.
		key := series{pod: r.Name, device: r.device}
		if seen.Has(key) || len(seen) == maxPodSeries {
			continue
		}
		seen.Insert(key)
		namespace, pod, named := strings.Cut(r.Name, "/")
		if !named {
			namespace = ""
			pod = r.Name
		}
		gauge(out, podUsed, r.UsedMiB, mib, namespace, pod, r.device)
		part := partOfClaim(r.PodUsage)
		gauge(out, podBooked, r.BookedMiB, mib*part, namespace, pod, r.device)
		gauge(out, podLimit, r.limitMiB, mib*part, namespace, pod, r.device)
		if r.LoanMiB > 0 {
			gauge(out, podLoan, &r.LoanMiB, mib*part, namespace, pod, r.device)
		}
		gauge(out, podUtilization, r.Busy, percent, namespace, pod, r.device)
		gauge(out, podIdle, r.IdleSeconds, 1, namespace, pod, r.device)
	}
	gauge(out, podsLeftOut, new(len(rows)-len(seen)), 1)
}

func orZero(n *int64) int64 { return *cmp.Or(n, new(int64)) }
