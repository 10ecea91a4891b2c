package rename

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/lib/wildcard"
)

func TestTheIndexFindsTheRuleThatTryingThemInOrderWould(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	pick := func(among ...string) string { return among[rng.IntN(len(among))] }
	some := func(among ...string) []string {
		if rng.IntN(2) == 0 {
			return nil
		}
		return []string{pick(among...), pick(among...)}
	}
	decided := map[bool]int{}
	for range 2000 {
		rules := make([]config.Rule, 6)
		for i := range rules {
			rules[i] = config.Rule{From: []string{pick("*", "nvidia.com/*", "a.com/b")}, Offers: []config.Offer{{Replicas: 1}}, Devices: config.Devices{
				IDs: some("GPU-a", "GPU-*", "*-a", "G*b", "*U*", "MIG-m", "x", "GPU-a::1", "*"), PCI: some("1:1", "2:2", "0:3"),
				Product: pick("", "", "", "T*", "L4"),
			}}
			if rng.IntN(3) == 0 {
				rules[i].Devices.Indexes = []int{rng.IntN(2)}
			}
		}
		var devices []Device
		for _, id := range []string{"GPU-a", "GPU-b", "GPU-a::1", "MIG-m", "MIG-GPU-b/1/0", "x"} {
			f := Facts{Product: pick("", "T4", "L4"), PCIModel: pick("", "1:1", "4:4"), PCIAddress: pick("", "0:3", "0:4"), Parent: pick("", "", "GPU-a")}
			if index := rng.IntN(3); index < 2 {
				f.Index = &index
			}
			devices = append(devices, Device{Resource: pick("nvidia.com/gpu", "a.com/b"), ID: id, Facts: f})
		}
		for _, a := range Assign(rules, nil, devices) {
			want := slices.IndexFunc(rules, func(r config.Rule) bool {
				return wildcard.MatchAny(r.From, a.Resource) && matchDevice(r.Devices, a.Device, 0) != no
			})
			if decided[want >= 0]++; a.Rule != want {
				t.Fatalf("%+v went to rule %d, want %d of %+v", a.Device, a.Rule, want, rules)
			}
		}
	}
	if min(decided[true], decided[false]) < 100 {
		t.Errorf("the cases are one-sided: %v", decided)
	}
}
