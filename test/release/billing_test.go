//go:build release

package release

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

// figures are those of the billing page, in its order. Each simulated card has 16 GiB, of which 6 are in use.
var figures = []struct {
	name, counter string
	// perCardSecond is what one card adds to the counter, and perCardHour what it adds to the figure.
	perCardSecond, perCardHour float64
}{
	{"card_hours", "share_proxy_namespace_card_seconds_total", 1, 1},
	{"booked_gib_hours", "share_proxy_namespace_booked_byte_seconds_total", 16 << 30, 16},
	{"used_gib_hours", "share_proxy_namespace_used_byte_seconds_total", 6 << 30, 6},
}

// billingQueries returns the page's query for each figure over the last 30 days, and its one query for a calendar month.
func billingQueries(t *testing.T) (last30Days []string, calendarMonth string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/tasks/billing.md")
	must(t, err)
	var queries []string
	for _, block := range regexp.MustCompile("(?s)```promql\n(.*?)\n```").FindAllStringSubmatch(string(page), -1) {
		queries = append(queries, block[1])
	}
	if len(queries) != len(figures)+1 {
		t.Fatalf("the billing page has %d queries, and these tests know %d", len(queries), len(figures)+1)
	}
	return queries[:len(figures)], queries[len(figures)]
}

// stretch is a time in which a proxy's pod is scraped, and a namespace holds a steady number of cards on its node.
type stretch struct {
	node, pod string
	from, to  time.Duration
	// counted is the counter's value at first, as the time of one card.
	counted time.Duration
	cards   float64
	// thenFails makes the next scrape fail, which hides the series at once. Otherwise it lingers for 5 minutes.
	thenFails bool
}

// These are the parts of promtool's test file.
type (
	promtoolFile struct {
		RuleFiles          []string       `json:"rule_files"`
		EvaluationInterval string         `json:"evaluation_interval"`
		Tests              []promtoolTest `json:"tests"`
	}
	promtoolTest struct {
		Interval string        `json:"interval"`
		Series   []inputSeries `json:"input_series"`
		Queries  []queryTest   `json:"promql_expr_test"`
	}
	inputSeries struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	queryTest struct {
		Expr    string   `json:"expr"`
		At      string   `json:"eval_time"`
		Samples []sample `json:"exp_samples"`
	}
	sample struct {
		Labels string  `json:"labels"`
		Value  float64 `json:"value"`
	}
)

// scrapes returns a namespace's series of all three counters.
func scrapes(namespace string, stretches []stretch, every time.Duration) (all []inputSeries) {
	for _, figure := range figures {
		values := map[string][]string{}
		for _, s := range stretches {
			series := fmt.Sprintf("%s{namespace=%q, node=%q, pod=%q, instance=%[4]q}", figure.counter, namespace, s.node, s.pod)
			missed := int(s.from/every) - len(values[series])
			values[series] = append(values[series], slices.Repeat([]string{"_"}, missed)...)
			for at := s.from; at <= s.to; at += every {
				cardSeconds := s.counted.Seconds() + s.cards*(at-s.from).Seconds()
				values[series] = append(values[series], fmt.Sprintf("%f", cardSeconds*figure.perCardSecond))
			}
			if s.thenFails {
				values[series] = append(values[series], "stale")
			}
		}
		for series, scraped := range values {
			all = append(all, inputSeries{Series: series, Values: strings.Join(scraped, " ")})
		}
	}
	return all
}

// expectSamples rounds the query's answer, since promtool compares floats to the last bit.
func expectSamples(query string, at time.Duration, want []sample) queryTest {
	return queryTest{Expr: "round(" + query + ", 0.0001)", At: at.String(), Samples: want}
}

// simulate runs the test under the shipped recording rules.
func simulate(t *testing.T, evaluateEvery time.Duration, test promtoolTest) {
	t.Helper()
	dir := checkRules(t, shippedGroups(t)[1])
	text, err := yaml.Marshal(promtoolFile{
		RuleFiles:          []string{"rules.yaml"},
		EvaluationInterval: evaluateEvery.String(),
		Tests:              []promtoolTest{test},
	})
	must(t, err)
	write(t, filepath.Join(dir, "cases.yaml"), text)
	run(t, dir, "promtool", "test", "rules", "cases.yaml")
}

// The calendar month is from day 1 to day 32, and the last 30 days are from day 3 to day 33. One step is an hour, to be quick.
func TestTheBillingPagesQueriesAddUpAMonth(t *testing.T) {
	const day = 24 * time.Hour
	namespaces := map[string]struct {
		stretches                 []stretch
		calendarMonth, last30Days float64 // in card-hours
	}{
		"steady-on-two-nodes": {calendarMonth: 31 * 24 * 2.25, last30Days: 30 * 24 * 2.25, stretches: []stretch{
			{node: "a", pod: "a1", to: 33 * day, counted: 900 * day, cards: 2},
			{node: "b", pod: "b1", to: 33 * day, cards: 0.25},
		}},
		"proxy-replaced-at-once": {calendarMonth: 31 * 24, last30Days: 30 * 24, stretches: []stretch{
			{node: "c", pod: "c1", to: 10 * day, cards: 1},
			{node: "c", pod: "c2", from: 10 * day, to: 33 * day, counted: 10 * day, cards: 1},
		}},
		"proxy-down-for-a-day": {calendarMonth: 30 * 24, last30Days: 29 * 24, stretches: []stretch{
			{node: "d", pod: "d1", to: 10 * day, cards: 1, thenFails: true},
			{node: "d", pod: "d2", from: 11 * day, to: 33 * day, counted: 10 * day, cards: 1},
		}},
		"proxy-replaced-in-a-week-without-scrapes": {calendarMonth: 31 * 24, last30Days: 30 * 24, stretches: []stretch{
			{node: "e", pod: "e1", to: 10 * day, cards: 1},
			{node: "e", pod: "e2", from: 17 * day, to: 33 * day, counted: 17 * day, cards: 1},
		}},
		"one-of-two-nodes-loses-its-counters": {calendarMonth: 31 * 24 * 2, last30Days: 30 * 24 * 2, stretches: []stretch{
			{node: "a", pod: "a1", to: 33 * day, counted: 900 * day, cards: 1},
			{node: "f", pod: "f1", to: 10 * day, counted: 50 * day, cards: 1},
			{node: "f", pod: "f2", from: 10 * day, to: 33 * day, cards: 1},
		}},
		"node-joins": {calendarMonth: 12 * 24, last30Days: 13 * 24, stretches: []stretch{
			{node: "g", pod: "g1", from: 20 * day, to: 33 * day, cards: 1},
		}},
		// Prometheus takes it that the node left half a step after it was last seen.
		"node-leaves": {calendarMonth: 9*24 + 0.5, last30Days: 7*24 + 0.5, stretches: []stretch{
			{node: "h", pod: "h1", to: 10 * day, cards: 1, thenFails: true},
		}},
		"ended-before-the-month": {calendarMonth: 0, last30Days: 0, stretches: []stretch{
			{node: "a", pod: "a1", to: 33 * day, counted: 5 * day},
		}},
	}

	test := promtoolTest{Interval: "1h"}
	for name, namespace := range namespaces {
		test.Series = append(test.Series, scrapes(name, namespace.stretches, time.Hour)...)
	}
	last30Days, calendarMonth := billingQueries(t)
	var wantOfMonth []sample
	for i, figure := range figures {
		var want []sample
		for name, namespace := range namespaces {
			want = append(want, sample{
				Labels: fmt.Sprintf("{namespace=%q}", name),
				Value:  namespace.last30Days * figure.perCardHour,
			})
			wantOfMonth = append(wantOfMonth, sample{
				Labels: fmt.Sprintf("{namespace=%q, figure=%q}", name, figure.name),
				Value:  namespace.calendarMonth * figure.perCardHour,
			})
		}
		test.Queries = append(test.Queries, expectSamples(last30Days[i], 33*day, want))
	}
	test.Queries = append(test.Queries, expectSamples(calendarMonth, 32*day, wantOfMonth))
	simulate(t, time.Hour, test)
}

// Scrapes come every 15 s and the rules run each minute, so Prometheus' lookback of 5 minutes matters here.
func TestTheBillingPagesQueriesAreRightToTheMinute(t *testing.T) {
	const (
		scrape = 15 * time.Second
		minute = time.Minute
		end    = 30 * minute
	)
	namespaces := map[string]struct {
		stretches   []stretch
		cardMinutes float64
	}{
		"four-quarter-card-pods-for-a-minute": {cardMinutes: 1, stretches: []stretch{
			{node: "a", pod: "a1", from: 5 * minute, to: 6 * minute, cards: 4 * 0.25},
			{node: "a", pod: "a1", from: 6*minute + scrape, to: end, counted: minute},
		}},
		"first-seen-a-scrape-after-its-start": {cardMinutes: 25, stretches: []stretch{
			{node: "a", pod: "a1", from: 5*minute + scrape, to: end, counted: scrape, cards: 1},
		}},
		"old-pod-lingers-while-proxy-is-down-a-minute": {cardMinutes: 29, stretches: []stretch{
			{node: "b", pod: "b1", to: 10 * minute, cards: 1},
			{node: "b", pod: "b2", from: 11 * minute, to: end, counted: 10 * minute, cards: 1},
		}},
		"old-pod-lingers-and-new-pod-misses-a-scrape": {cardMinutes: 29, stretches: []stretch{
			{node: "c", pod: "c1", to: 10 * minute, cards: 1},
			{node: "c", pod: "c2", from: 11 * minute, to: 13*minute - scrape, counted: 10 * minute, cards: 1, thenFails: true},
			{node: "c", pod: "c2", from: 13*minute + scrape, to: end, counted: 12*minute + scrape, cards: 1},
		}},
		"old-pod-lingers-and-new-pod-starts-from-0": {cardMinutes: 29, stretches: []stretch{
			{node: "d", pod: "d1", to: 10 * minute, cards: 1},
			{node: "d", pod: "d2", from: 11 * minute, to: end, cards: 1},
		}},
		"same-pod-starts-from-0": {cardMinutes: 29, stretches: []stretch{
			{node: "e", pod: "e1", to: 10 * minute, cards: 1, thenFails: true},
			{node: "e", pod: "e1", from: 11 * minute, to: end, cards: 1},
		}},
	}

	test := promtoolTest{Interval: scrape.String()}
	for name, namespace := range namespaces {
		test.Series = append(test.Series, scrapes(name, namespace.stretches, scrape)...)
	}
	last30Days, _ := billingQueries(t)
	for i, figure := range figures {
		var want []sample
		for name, namespace := range namespaces {
			want = append(want, sample{
				Labels: fmt.Sprintf("{namespace=%q}", name),
				Value:  namespace.cardMinutes * figure.perCardHour,
			})
		}
		test.Queries = append(test.Queries, expectSamples("60 * ("+last30Days[i]+")", end, want))
	}
	simulate(t, minute, test)
}

func TestTheDashboardHasTheBillingPagesQueries(t *testing.T) {
	last30Days, _ := billingQueries(t)
	expectText(t, strings.Join(dashboardQueries(t), "\n"), last30Days...)
}
