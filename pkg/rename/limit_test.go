package rename_test

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/pkg/rename"
)

func TestWhereALimitOrAnOverheadCanApply(t *testing.T) {
	able, unable := t4, t4
	able.Facts.DriverLimits = true
	unable.Facts.WhyNoLimit = "its driver is old"
	secondShare := arc
	secondShare.ID = "card1-1"
	const byLabel = "replicasLabel: n, memoryLimit: 100%"
	for name, tc := range map[string]struct {
		offer   string
		devices []rename.Device
		// percent is -1 if the offer is withheld.
		percent int
		problem string
	}{
		"the driver holds it":       {"replicas: 2, memoryLimit: 100%", []rename.Device{able}, 100, ""},
		"a kill holds it":           {"replicas: 2, memoryLimit: 100%, overuse: kill", []rename.Device{unable}, 100, ""},
		"so does reclaim":           {"replicas: 2, memoryLimit: 200%, overuse: reclaim", []rename.Device{unable}, 200, ""},
		"nothing holds it":          {"replicas: 2, memoryLimit: 100%", []rename.Device{unable}, -1, `its driver is old; or add "overuse: kill"`},
		"a kill cannot hold a loan": {"replicas: 2, memoryLimit: 200%", []rename.Device{unable}, -1, `or add "overuse: reclaim"`},
		// A grant made now would go without the driver's limit for good.
		"the facts are yet to come": {"replicas: 2, memoryLimit: 100%, overuse: kill", []rename.Device{unread}, -1, "NVML"},
		"the card is not known": {
			"replicas: 2, memoryLimit: 100%, overuse: kill", []rename.Device{{Resource: "a.com/b", ID: "x"}}, -1, "is not known; remove the limit",
		},
		"a fraction on NVIDIA's":            {`replicas: 2, memoryLimit: 100%, env: {F: "{memoryFraction}"}`, []rename.Device{able}, -1, "use {memoryMiB}"},
		"a fraction on another's":           {`replicas: 2, memoryLimit: 100%, overuse: kill, env: {F: "{memoryFraction}"}`, []rename.Device{arc}, 100, ""},
		"one replica is the whole card":     {byLabel, []rename.Device{unable}, 0, ""},
		"so is a vendor's only share":       {byLabel, []rename.Device{arc}, 0, ""},
		"but not one of several":            {byLabel, []rename.Device{arc, secondShare}, -1, "the vendor's own shares"},
		"an overhead within a replica":      {"replicas: 8, memoryOverhead: 1023Mi", []rename.Device{t4}, 0, ""},
		"an overhead as large as a replica": {"replicas: 8, replicasLabel: n, memoryOverhead: 1Gi", []rename.Device{t4}, -1, "which is 1024 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			a := rename.Assign(rules(t, `{from: "*", deviceMemory: 8Gi, offer: [{`+tc.offer+`}]}`), labels{}, tc.devices)[0]
			percent := -1
			if len(a.Offers) > 0 {
				percent = a.Offers[0].MemoryLimitPercent
			}
			problems := strings.Join(a.Problems, "\n")
			if percent != tc.percent || !strings.Contains(problems, tc.problem) || (problems == "") != (tc.problem == "") {
				t.Errorf("got %d%% with problems %q, want %d%% with %q", percent, problems, tc.percent, tc.problem)
			}
		})
	}
}
