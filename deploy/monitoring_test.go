package deploy

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/report/billing"
	"github.com/share-proxy/share-proxy/internal/node/report/metrics"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

type stillProxy struct{ snapshot core.Snapshot }

func (p stillProxy) Snapshot() core.Snapshot { return p.snapshot }
func (stillProxy) Ready() error              { return nil }

// scrape returns the series of a proxy that has granted one pod and has a faulty card, by metric name.
func scrape(t *testing.T) map[string][]string {
	t.Helper()
	m := metrics.New("test")
	m.ObserveCall(core.Call{Method: "Allocate", Name: "nvidia.com/sharedgpu"})
	m.ShowUsage(func() usage.Report {
		mib := new(int64(1))
		pod := status.PodUsage{Name: "default/a", UsedMiB: mib, BookedMiB: mib, Busy: new(0), IdleSeconds: mib, LoanMiB: 1}
		return usage.Report{Cards: []status.CardUsage{{
			ID: "a", UsedMiB: mib, BookedMiB: mib, Busy: new(1), Listed: true, Pods: []status.PodUsage{pod},
			Limits: []status.PodLimit{{Name: pod.Name, LimitMiB: 1, HeldBy: status.HeldByDriver}},
		}}}
	}, true)
	m.ShowBilling(func() map[string]billing.Totals { return map[string]billing.Totals{"default": {}} })
	node := exampleNode(t)
	node.Devices[0].Faulty = true
	byMemory, err := config.Parse([]byte("{version: v1, rules: [{from: nvidia.com/gpu, offer: [{name: nvidia.com/sharedgpu, memoryUnit: 1Gi}]}]}"))
	if err != nil {
		t.Fatal(err)
	}
	plan := planFor(byMemory, node)
	page := httptest.NewRecorder()
	m.Handler(stillProxy{core.Snapshot{
		Plan: plan, Pool: pool.Pool{Catalog: pool.NewCatalog(pool.Published{}, pool.Plugin{Plan: plan})},
		Vendors: map[string]bool{"nvidia.com/gpu": true},
	}}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	series := map[string][]string{}
	for line := range strings.Lines(page.Body.String()) {
		if found := selector.FindStringSubmatch(line); found != nil && !strings.HasPrefix(line, "#") {
			series[found[1]] = append(series[found[1]], ","+found[2])
		}
	}
	return series
}

// addControllersSeries reads the controller's promises, which its own tests hold equal to what it serves.
func addControllersSeries(t *testing.T, series map[string][]string) {
	t.Helper()
	promised := string(read(t, "../cmd/share-proxy-controller/testdata/promises.txt"))
	for _, m := range regexp.MustCompile(`(?m)^metric (\w+)(?: label (\w+)=(.*))?`).FindAllStringSubmatch(promised, -1) {
		series[m[1]] = append(series[m[1]], ","+m[2]+`="`+m[3]+`"`)
	}
}

var (
	selector = regexp.MustCompile(`(share_proxy_\w+)(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
	grouping = regexp.MustCompile(`by \(([^)]*)\) \([^{]*?(share_proxy_\w+)`)
	recorded = regexp.MustCompile(`\w+:share_proxy_\w+:\w+`)
)

func TestAlertsAndDashboardUseOnlyMetricsAndLabelsThatExist(t *testing.T) {
	series := scrape(t)
	addControllersSeries(t, series)
	rules := string(read(t, "monitoring/prometheusrule.yaml"))
	for _, file := range []string{"monitoring/prometheusrule.yaml", "monitoring/dashboard.json"} {
		text := strings.ReplaceAll(string(read(t, file)), `\"`, `"`)
		expect := func(metric, label, rest string) {
			has := func(labels string) bool { return strings.Contains(labels, ","+label+"="+rest) }
			// The PodMonitor adds node, and a rule makes joined.
			if label != "node" && label != "joined" && !slices.ContainsFunc(series[metric], has) {
				t.Errorf("%s: no series of %s has %s=%s", file, metric, label, rest)
			}
		}
		selectors, groupings := selector.FindAllStringSubmatch(text, -1), grouping.FindAllStringSubmatch(text, -1)
		if len(selectors) == 0 || len(groupings) == 0 {
			t.Errorf("found no queries in %s", file)
		}
		for _, s := range selectors {
			if series[s[1]] == nil {
				t.Errorf("%s: there is no metric %s", file, s[1])
			}
			for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
				for value := range strings.SplitSeq(m[2], "|") {
					expect(s[1], m[1], `"`+value+`"`)
				}
			}
		}
		for _, name := range recorded.FindAllString(text, -1) {
			if !strings.Contains(rules, "record: "+name+"\n") {
				t.Errorf("%s: no rule records %s", file, name)
			}
		}
		for _, g := range groupings {
			for label := range strings.SplitSeq(g[1], ", ") {
				expect(g[2], label, "")
			}
		}
	}
}
