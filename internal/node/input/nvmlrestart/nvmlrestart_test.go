package nvmlrestart

import (
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	gpu       = "nvidia.com/gpu"
	shareFour = `{from: nvidia.com/gpu, offer: [{name: nvidia.com/sharedgpu, replicas: 4}]}`
	byProduct = `{from: nvidia.com/gpu, devices: {product: Tesla T4}, offer: [{replicas: 2}]}`
)

func configOf(rules string) string { return "{version: v1, rules: [" + rules + "]}" }

func TestWhenAProxyWithoutNVMLRestarts(t *testing.T) {
	const partly = `{from: nvidia.com/gpu, offer: [{name: a.com/whole}, {name: a.com/mem, memoryUnit: 1Gi}]}`
	for name, tc := range map[string]struct {
		config                       string
		away, driverCameLater, tried bool
		uptime                       time.Duration
		want                         bool
	}{
		"a rule needs it":                       {config: configOf(byProduct), want: true},
		"an offer needs it":                     {config: configOf(partly), want: true},
		"the counters need it":                  {config: "{version: v1, node: {vramCounters: true}}", want: true},
		"nothing needs it":                      {config: configOf(shareFour)},
		"the rule waits for labels, not for it": {config: configOf(`{from: "*", nodes: a=b, offer: []}`)},
		"the tags would surely get it":          {config: configOf(shareFour), driverCameLater: true, want: true},
		"unless they are off":                   {config: "{version: v1, node: {facts: false}}", driverCameLater: true},
		"the vendor has no driver either":       {config: configOf(byProduct), away: true},
		"a restart has not helped":              {config: configOf(byProduct), tried: true},
		"but may by now":                        {config: configOf(byProduct), tried: true, uptime: retryAfter, want: true},
		"which is not worth an interruption":    {config: configOf(partly), tried: true, uptime: retryAfter},
	} {
		cfg, err := config.Parse([]byte(tc.config))
		testkit.Must(t, err)
		state := core.New(cfg, nil, 0)
		state.SetFacts(nil, "no library")
		state.SetVendor(gpu, core.Vendor{Devices: map[string]rename.Device{"GPU-a": {Resource: gpu, ID: "GPU-a"}}, Answers: !tc.away})
		c := caseOf(state.Snapshot(), tc.driverCameLater)
		if c.tried, c.uptime = tc.tried, tc.uptime; c.restart() != tc.want {
			t.Errorf("%s: %+v gives %v", name, c, !tc.want)
		}
	}
}
