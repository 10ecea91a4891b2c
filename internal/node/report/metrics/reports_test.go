package metrics

import (
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	benchCards, podsPerCard = 8, 4
	podMiB                  = 20 << 10
	memoryName              = "x.io/memory"
)

type readyCore struct{ *core.Core }

func (readyCore) Ready() error { return nil }

// fullNode has 8 cards of 80 GiB, which 32 pods fill.
func fullNode(b *testing.B, via string, unitMiB int64) *core.Core {
	cfg, err := config.Parse(fmt.Appendf(nil, `{version: v1, rules: [{from: "*", via: %s, deviceMemory: 80Gi, offer: [{name: %s, memoryUnit: %dMi}]}]}`,
		via, memoryName, unitMiB))
	testkit.Must(b, err)
	devices := map[string]rename.Device{}
	for card := range benchCards {
		id := fmt.Sprint("GPU-", card)
		devices[id] = rename.Device{Resource: "x.io/gpu", ID: id}
	}
	c := core.New(cfg, map[string]string{}, 0)
	c.SetVendor("x.io/gpu", core.Vendor{Devices: devices, Registered: true, Answers: true})
	c.Record(core.Update{Complete: true})
	for i := range benchCards * podsPerCard {
		uid, pod := fmt.Sprint("uid-", i), fmt.Sprint("ns/pod-", i)
		if via == "dra" {
			use := pool.Use{Request: "r", Device: c.Snapshot().Pool.Entries[i/podsPerCard].Name, MemoryMiB: podMiB}
			if _, refusal := c.HoldClaim(uid, pool.Claim{Name: pod, Pod: pod, PodUID: uid, Uses: []pool.Use{use}}); refusal != nil {
				b.Fatal(refusal)
			}
			continue
		}
		ids := make([]string, podMiB/unitMiB)
		for j := range ids {
			ids[j] = fmt.Sprintf("GPU-%d::%d", i/podsPerCard, i%podsPerCard*len(ids)+j)
		}
		slices.Sort(ids)
		allocation := core.Allocation{Name: memoryName, IDs: ids, Granted: true, UnitMiB: unitMiB}
		c.Record(core.Update{Holders: map[core.Owner]core.Holder{core.Owner(uid): {Pod: pod, UID: uid, Allocations: []core.Allocation{allocation}}}})
	}
	snap := c.Snapshot()
	if got := describe.Report(snap.Plan, snap.Pool).Resources; len(got) != 1 || int64(got[0].Used)*unitMiB != benchCards*podsPerCard*podMiB {
		b.Fatalf("the node is not full: %+v", got)
	}
	return c
}

// bytesPerRun runs the benchmark's loop, and returns what one run allocates.
func bytesPerRun(b *testing.B, run func()) uint64 {
	var before, after runtime.MemStats
	b.ReportAllocs()
	runtime.ReadMemStats(&before)
	for b.Loop() {
		run()
	}
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) / uint64(b.N)
}

// BenchmarkReport describes the same pods in units of 1 GiB, and in about the finest that each front
// end can take. It fails if the fine unit doubles a report's memory.
func BenchmarkReport(b *testing.B) {
	reports := []struct {
		name string
		make func(*core.Core) error
	}{
		{name: "status", make: func(c *core.Core) error {
			return json.NewEncoder(io.Discard).Encode(describe.Capture(c.Snapshot(), describe.Request{}))
		}},
		{name: "summary", make: func(c *core.Core) error {
			return json.NewEncoder(io.Discard).Encode(describe.Summarize(c.Snapshot(), usage.Report{}))
		}},
		{name: "metrics", make: func(c *core.Core) error {
			registry := prometheus.NewRegistry()
			registry.MustRegister(gauges{Proxy: readyCore{Core: c}})
			_, err := registry.Gather()
			return err
		}},
	}
	for _, frontEnd := range []struct {
		via     string
		fineMiB int64
	}{{via: "dra", fineMiB: 1}, {via: "device-plugin", fineMiB: 16}} {
		const coarseMiB = 1024
		nodes := map[int64]*core.Core{coarseMiB: fullNode(b, frontEnd.via, coarseMiB), frontEnd.fineMiB: fullNode(b, frontEnd.via, frontEnd.fineMiB)}
		for _, report := range reports {
			bytes := map[int64]uint64{}
			for _, unitMiB := range []int64{coarseMiB, frontEnd.fineMiB} {
				b.Run(fmt.Sprintf("%s/%s/%dMi", frontEnd.via, report.name, unitMiB), func(b *testing.B) {
					bytes[unitMiB] = bytesPerRun(b, func() { testkit.Must(b, report.make(nodes[unitMiB])) })
				})
			}
			if coarse, fine := bytes[coarseMiB], bytes[frontEnd.fineMiB]; coarse > 0 && fine > 2*coarse {
				b.Errorf("%s via %s takes %d bytes in fine units, and %d in coarse ones", report.name, frontEnd.via, fine, coarse)
			}
		}
	}
}
