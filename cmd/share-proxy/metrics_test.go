package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/report/billing"
	"github.com/share-proxy/share-proxy/internal/node/report/metrics"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
	"github.com/share-proxy/share-proxy/test/testkit"
)

type readyCore struct{ *core.Core }

func (readyCore) Ready() error { return nil }

// scrapeWith returns the metrics of three cards that are offered whole and by memory: a is held whole,
// b is cordoned, and c has 5 of its 16 GiB booked.
func scrapeWith(t *testing.T, report usage.Report, podMetrics bool) string {
	cfg, err := config.Parse([]byte(configOf(`{from: "*", deviceMemory: 16Gi, offer: [{name: x.io/gpu}, {name: x.io/memory, memoryUnit: 1Gi}]}`)))
	testkit.Must(t, err)
	c, devices := core.New(cfg, map[string]string{}, 0), map[string]rename.Device{}
	for _, id := range []string{"a", "b", "c"} {
		devices[id] = rename.Device{Resource: gpu, ID: id}
	}
	c.SetVendor(gpu, core.Vendor{Devices: devices, Registered: true, Answers: true})
	c.SetCordon([]string{"b"})
	c.Record(core.Update{Complete: true, Holders: map[core.Owner]core.Holder{"pod": {Allocations: []core.Allocation{
		{Name: "x.io/gpu", IDs: []string{"a"}, Granted: true},
		{Name: "x.io/memory", IDs: strings.Fields("c::0 c::1 c::2 c::3 c::4"), Granted: true, UnitMiB: 1024},
	}}}})
	m, page := metrics.New("test"), httptest.NewRecorder()
	m.ShowUsage(func() usage.Report { return report }, podMetrics)
	if podMetrics {
		m.ShowBilling(func() map[string]billing.Totals {
			return map[string]billing.Totals{"team": {CardSeconds: 60, BookedByteSeconds: 2e12, UsedByteSeconds: 1e12}}
		})
	}
	m.Handler(readyCore{c}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if page.Code != http.StatusOK {
		t.Fatalf("the scrape failed: %s", page.Body)
	}
	return page.Body.String()
}

func mibs(n int64) *int64 { return &n }

var measuredCard = usage.Report{KillCount: 2, Cards: []status.CardUsage{{
	ID: "c", TotalMiB: 16, UsedMiB: mibs(9), BookedMiB: mibs(4), UnattributedMiB: mibs(1), Busy: new(50), Overused: true, Listed: true,
	Pods:     []status.PodUsage{{Name: "ns/notebook", UsedMiB: mibs(6), BookedMiB: mibs(4), SharedBy: 2, Busy: new(0), IdleSeconds: mibs(60), Over: true}},
	Unbooked: []status.Unbooked{{Pod: "uid:7", UsedMiB: mibs(2)}, {Command: "Xorg", UsedMiB: mibs(1)}},
}}}

// limitedCards has a card with --usage, on which two pods share a claim and its loan, and one without.
var limitedCards = usage.Report{Cards: []status.CardUsage{{
	ID: "c", Listed: true,
	Pods: []status.PodUsage{
		{Name: "ns/one", SharedBy: 2, LoanMiB: 4}, {Name: "ns/two", SharedBy: 2, LoanMiB: 4}, {Name: "ns/plain", UsedMiB: mibs(1)},
	},
	Limits: []status.PodLimit{{Name: "ns/one", LimitMiB: 8, HeldBy: status.HeldByKill}, {Name: "ns/two", LimitMiB: 8, HeldBy: status.HeldByKill}},
}, {
	ID: "b", Limits: []status.PodLimit{{Name: "ns/loose", LimitMiB: 1, HeldBy: status.HeldByNone}},
}, {
	ID: "a", Listed: true,
}}}

func expectSeries(t *testing.T, page string, series ...string) {
	t.Helper()
	for _, want := range series {
		if !strings.Contains(page, "\nshare_proxy_"+want+"\n") {
			t.Errorf("no share_proxy_%s", want)
		}
	}
}

func TestTheGaugesSayWhatIsReallyFree(t *testing.T) {
	expectSeries(t, scrapeWith(t, usage.Report{}, false),
		`device_slots{device="a",resource="x.io/memory"} 16`, `device_slots_free{device="a",resource="x.io/memory"} 0`,
		`device_slots_free{device="b",resource="x.io/memory"} 0`, `device_slots_free{device="c",resource="x.io/memory"} 11`,
		`memory_largest_free_bytes{resource="x.io/memory"} 1.1811160064e+10`, `device_cordoned{device="b",vendor_resource="nvidia.com/gpu"} 1`)
}

func TestPodsAreNamedOnlyOnRequestAndInBoundedNumbers(t *testing.T) {
	page := scrapeWith(t, measuredCard, false)
	expectSeries(t, page, "overuse_kills_total 2",
		`device_memory_used_bytes{device="c"} 9.437184e+06`, `device_memory_booked_bytes{device="c"} 4.194304e+06`,
		`device_memory_unbooked_bytes{device="c"} 3.145728e+06`, `device_utilization_ratio{device="c"} 0.5`,
		`device_memory_unattributed_bytes{device="c"} 1.048576e+06`, `device_overused{device="c"} 1`, `device_pods_over_booking{device="c"} 1`)
	if strings.Contains(page, "notebook") {
		t.Error("a pod's name is served")
	}
	const notebook = `{device="c",namespace="ns",pod="notebook"} `
	expectSeries(t, scrapeWith(t, measuredCard, true), "pod_series_left_out 0",
		"pod_memory_used_bytes"+notebook+"6.291456e+06", "pod_memory_booked_bytes"+notebook+"2.097152e+06", "pod_idle_seconds"+notebook+"60",
		`pod_memory_booked_bytes{device="c",namespace="",pod="uid:7"} 0`)

	crowd := status.CardUsage{ID: "c", Listed: true}
	for i := range int64(1000) { // each name twice
		crowd.Pods = append(crowd.Pods, status.PodUsage{Name: fmt.Sprint("ns/", i/2), UsedMiB: mibs(i)})
	}
	page = scrapeWith(t, usage.Report{Cards: []status.CardUsage{crowd, crowd}}, true)
	if n := strings.Count(page, "\nshare_proxy_pod_memory_used_bytes{"); n != 256 || !strings.Contains(page, `pod="499"`) {
		t.Errorf("%d pods are served, want the largest 256", n)
	}
}

func TestLimitsAndLoansAreCounted(t *testing.T) {
	page := scrapeWith(t, limitedCards, false)
	expectSeries(t, page,
		`device_pods_limited{device="c",held_by="kill"} 2`, `device_pods_limited{device="c",held_by="none"} 0`,
		`device_pods_limited{device="b",held_by="none"} 1`,
		`device_memory_loan_bytes{device="c"} 4.194304e+06`, `device_memory_loan_bytes{device="a"} 0`)
	for _, unwanted := range []string{`pod="`, `limited{device="a"`, `loan_bytes{device="b"`} {
		if strings.Contains(page, unwanted) {
			t.Errorf("%s is served", unwanted)
		}
	}
	page = scrapeWith(t, limitedCards, true)
	const one = `{device="c",namespace="ns",pod="one"} `
	expectSeries(t, page, "pod_memory_limit_bytes"+one+"4.194304e+06", "pod_memory_loan_bytes"+one+"2.097152e+06")
	if n := strings.Count(page, `pod="plain"`); n != 1 {
		t.Errorf("a pod without a limit or a loan has %d series, want only its use", n)
	}
}

func TestAPodOnACardThatItDoesNotHoldIsUnbookedAndHasOneSeries(t *testing.T) {
	card := status.CardUsage{
		ID: "c", Listed: true,
		Pods:     []status.PodUsage{{Name: "ns/stray", UsedMiB: mibs(2), BookedMiB: mibs(0)}},
		Unbooked: []status.Unbooked{{Pod: "ns/stray", UsedMiB: mibs(2)}},
	}
	expectSeries(t, scrapeWith(t, usage.Report{Cards: []status.CardUsage{card}}, true), "pod_series_left_out 0",
		`device_memory_unbooked_bytes{device="c"} 2.097152e+06`, `pod_memory_used_bytes{device="c",namespace="ns",pod="stray"} 2.097152e+06`)
	text := status.Report{Devices: []status.Device{{ID: "c", Usage: &card}}}.Text()
	if strings.Count(text, "ns/stray") != 1 {
		t.Errorf("status does not show it once:\n%s", text)
	}
}

func TestARefusedStartIsCountedAndAnAllowedOneIsNoAllocation(t *testing.T) {
	m, page := metrics.New("test"), httptest.NewRecorder()
	refusal := &replicas.Refusal{Reason: replicas.LimitNotSet}
	m.ObserveCall(core.Call{Method: "PreStartContainer", Name: "x.io/gpu", Refusal: refusal})
	m.ObserveCall(core.Call{Method: "PreStartContainer", Name: "x.io/gpu"})
	m.ObserveCall(core.Call{Method: "GetPreferredAllocation", Name: "x.io/gpu", Refusal: refusal})
	m.Handler(readyCore{core.New(config.Default(), nil, 0)}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	expectSeries(t, page.Body.String(), `refusals_total{reason="limit_not_set",resource="x.io/gpu"} 1`, `allocations_total{resource="x.io/gpu"} 0`)
}

// everyMetric has a series of each.
func everyMetric(h *host) string {
	return h.get("/metrics", http.StatusOK) + scrapeWith(h.T, measuredCard, true) + scrapeWith(h.T, limitedCards, true)
}

func TestEveryMetricAndReasonIsDocumented(t *testing.T) {
	doc, err := os.ReadFile("../../docs/reference/metrics.md")
	testkit.Must(t, err)
	for _, m := range regexp.MustCompile(`# TYPE share_proxy_(\w+)|reason="(\w+)"`).FindAllStringSubmatch(everyMetric(busyHost(t)), -1) {
		if name := m[1] + m[2]; !strings.Contains(string(doc), "`"+name+"`") {
			t.Errorf("%s is not documented", name)
		}
	}
}
