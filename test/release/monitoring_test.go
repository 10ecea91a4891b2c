//go:build release

package release

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func decode(t *testing.T, file string, out any) []byte {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	must(t, yaml.Unmarshal(text, out))
	return text
}

type (
	rule      = map[string]any
	ruleGroup struct {
		Name  string `json:"name"`
		Rules []rule `json:"rules"`
	}
)

// checkRules has promtool check the groups, and returns the directory of their file, rules.yaml.
func checkRules(t *testing.T, groups ...ruleGroup) string {
	t.Helper()
	need(t, "promtool")
	dir := t.TempDir()
	text, err := yaml.Marshal(map[string]any{"groups": groups})
	must(t, err)
	write(t, filepath.Join(dir, "rules.yaml"), text)
	count := 0
	for _, group := range groups {
		count += len(group.Rules)
	}
	expectText(t, run(t, dir, "promtool", "check", "rules", "rules.yaml"), fmt.Sprintf("SUCCESS: %d rules", max(1, count)))
	return dir
}

// shippedGroups returns the group of alerts, and then that of recording rules.
func shippedGroups(t *testing.T) []ruleGroup {
	t.Helper()
	var object struct{ Spec struct{ Groups []ruleGroup } }
	decode(t, "../../deploy/monitoring/prometheusrule.yaml", &object)
	return object.Spec.Groups
}

func TestEachAlertFiresWhenItShouldAndOnlyThen(t *testing.T) {
	groups := shippedGroups(t)
	dir := checkRules(t, groups...)

	cases := decode(t, "testdata/alerts.yaml", new(any))
	for _, r := range groups[0].Rules {
		expectText(t, string(cases), fmt.Sprintf("alertname: %s\n", r["alert"]))
	}
	write(t, filepath.Join(dir, "cases.yaml"), cases)
	run(t, dir, "promtool", "test", "rules", "cases.yaml")
}

// dashboardQueries returns the queries for all nodes and the last 30 days.
func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	decode(t, "../../deploy/monitoring/dashboard.json", &dashboard)
	variables := strings.NewReplacer("$__rate_interval", "5m", "$__range", "30d", `{node=~"$node"}`, "")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	return queries
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	group := ruleGroup{Name: "dashboard"}
	for i, query := range dashboardQueries(t) {
		group.Rules = append(group.Rules, rule{"record": fmt.Sprintf("query%d", i), "expr": query})
	}
	checkRules(t, group)
}
