package preview

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func sharing(t *testing.T, terms string) *config.Config {
	cfg, err := config.Parse([]byte(`{version: v1, rules: [{from: "*", offer: [{name: x.io/s, ` + terms + `}]}]}`))
	testkit.Must(t, err)
	return cfg
}

// runningWith returns what a proxy tells plan --live. Only the driver of its card a can hold a limit, and a pod is on b.
func runningWith(t *testing.T, terms string) (state describe.State) {
	c := core.New(sharing(t, terms), map[string]string{}, 0)
	devices := map[string]rename.Device{"a": {Resource: "x.io/gpu", ID: "a"}, "b": {Resource: "x.io/gpu", ID: "b"}}
	c.SetVendor("x.io/gpu", core.Vendor{Devices: devices, Registered: true, Answers: true})
	c.SetFacts(map[string]rename.Facts{"a": {MemoryMiB: 4096, DriverLimits: true}, "b": {MemoryMiB: 4096, WhyNoLimit: "too old"}}, "")
	holder := core.Holder{Pod: "ns/p", Allocations: []core.Allocation{{Name: "x.io/s", IDs: []string{"b::0"}, Granted: true}}}
	c.Record(core.Update{Complete: true, Holders: map[core.Owner]core.Holder{"p": holder}})
	text, err := json.Marshal(describe.Capture(c.Snapshot(), describe.Request{Inputs: true}))
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(text, &state))
	return state
}

func TestALivePlanGoesByTheRealDriversAndSaysWhatNewTermsDoToPods(t *testing.T) {
	const plain, limited = "replicas: 2", "replicas: 2, memoryLimit: 100%, overuse: kill"
	const keepsLimit = "keeps the limit that it was granted, if any; only new pods get the change; it "
	for name, tc := range map[string]struct {
		from, to string
		changes  []string
		effect   string
	}{
		"nothing changes": {from: limited, to: limited, changes: []string{}},
		"a policy concerns no running pod": {from: plain, to: plain + ", policy: packed",
			changes: []string{"a: 2 x.io/s -> 2 x.io/s (packed)", "b: 2 x.io/s -> 2 x.io/s (packed)"}},
		"a limit comes": {from: plain, to: limited,
			changes: []string{"a: 2 x.io/s -> 2 x.io/s (limit 100% by driver, overuse: kill)", "b: 2 x.io/s -> 2 x.io/s (limit 100% by kill, overuse: kill)"},
			effect:  keepsLimit + `comes under "overuse: kill" at once, and can lose a process while it is over its booking`},
		"a limit goes": {from: limited, to: plain,
			changes: []string{"a: 2 x.io/s (limit 100% by driver, overuse: kill) -> 2 x.io/s", "b: 2 x.io/s (limit 100% by kill, overuse: kill) -> 2 x.io/s"},
			effect:  keepsLimit + "can no longer lose a process for overuse, so only the driver can hold it to a limit"},
		"nothing could hold it on one card": {from: plain, to: plain + ", memoryLimit: 100%",
			changes: []string{"a: 2 x.io/s -> 2 x.io/s (limit 100% by driver)", "b: 2 x.io/s -> nothing"},
			effect:  "keeps running, but a replacement cannot get this device as x.io/s"},
	} {
		t.Run(name, func(t *testing.T) {
			got := Compare(sharing(t, tc.to), runningWith(t, tc.from), nil)
			pods := []AffectedPod{}
			if tc.effect != "" {
				pods = append(pods, AffectedPod{Pod: "ns/p", Device: "b", Effect: tc.effect})
			}
			if diff := cmp.Diff(tc.changes, got.Changes) + cmp.Diff(pods, got.AffectedPods); diff != "" {
				t.Errorf("(-want +got)\n%s", diff)
			}
		})
	}
}
