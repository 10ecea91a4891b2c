package search

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
)

const (
	nodeName = "node"
	cards    = 8
	cardMiB  = 79 << 10

	whole = "{name: nvidia.com/gpu}"
)

// BenchmarkSlowestAdmitted gives each of the largest admitted requests a node on which it just
// fails, and reports the CPU time of the slowest search. It fails above 1 s. Add -v to see each.
func BenchmarkSlowestAdmitted(b *testing.B) {
	for _, tc := range []struct{ name, offers string }{
		{"whole", whole},
		{"4 replicas", whole + ", {name: nvidia.com/shared, replicas: 4}"},
		{"100 replicas", whole + ", {name: nvidia.com/shared, replicas: 100}"},
		{"500 replicas", whole + ", {name: nvidia.com/shared, replicas: 500}"},
		{"distinct", whole + ", {name: nvidia.com/shared, replicas: 8, requireDistinct: true}"},
		{"two slices", "{name: nvidia.com/2gb, replicaMemory: 2Gi}, {name: nvidia.com/10gb, replicaMemory: 10Gi}"},
		{"every kind", whole + ", {name: nvidia.com/shared, replicas: 4}, {name: nvidia.com/10gb, replicaMemory: 10Gi}, " +
			"{name: nvidia.com/memory, memoryUnit: 1Gi}"},
	} {
		b.Run(tc.name, func(b *testing.B) {
			cfg, err := config.Parse([]byte("{version: v1, rules: [{from: nvidia.com/gpu, via: dra, offer: [" + tc.offers + "]}]}"))
			must(b, err)
			var offered []string
			for _, o := range cfg.Rules[0].Offers {
				offered = append(offered, o.Name)
			}
			g := generate(b, cfg, cardMiB)
			candidates, slowest, worst := g.largest(offered), time.Duration(0), requests(nil)
			for b.Loop() {
				for _, all := range candidates {
					took := g.search(justTooFull(cfg, all))
					if testing.Verbose() {
						b.Logf("%v: %v", all, took.Round(time.Millisecond))
					}
					if took > slowest {
						slowest, worst = took, all
					}
				}
			}
			b.Logf("the slowest of %d is %v", len(candidates), worst)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(slowest.Seconds(), "s/slowest")
			if slowest > time.Second {
				b.Errorf("it took %v, want at most 1 s", slowest)
			}
		})
	}
}

// justTooFull returns a node with room for everything but the last device of the last request.
func justTooFull(cfg *config.Config, all requests) ([]*resourceapi.ResourceSlice, *resourceapi.ResourceClaim) {
	last := all[len(all)-1]
	room, published, claim := all.total(last.name)-1, Slices(cfg, nodeName, cards, cardMiB), all.claim()
	devices := devicesOf(published, last.name)
	switch {
	case devices[0].AllowMultipleAllocations != nil:
		// This stands for cards that have room for the earlier requests, and not for the last.
		claim.Spec.Devices.Requests[len(all)-1].Exactly.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
			Expression: fmt.Sprintf("device.attributes[%q].index < %d", api.Driver, last.count-1),
		}}}
	case all[0].name == last.name && len(devices) > cards && splitOffers(cfg, published) > 1:
		// Another offer has taken most of each card, so any of a card's devices fits, but few at once.
		for i, set := range published[0].Spec.SharedCounters {
			for key, share := range devices[0].ConsumesCounters[0].Counters {
				share.Value = share.Value.DeepCopy()
				share.Value.Mul(int64((room + cards - 1 - i) / cards))
				set.Counters[key] = share
			}
		}
	default:
		// A whole name gets the cards that it takes to be one short, even if they are more than 8.
		if room > len(devices) {
			published = Slices(cfg, nodeName, room, cardMiB)
			devices = devicesOf(published, last.name)
		}
		// A tainted device costs the search more than one that is in use.
		for _, d := range devices[room:] {
			d.Taints = []resourceapi.DeviceTaint{{Key: "unavailable", Effect: resourceapi.DeviceTaintEffectNoSchedule}}
		}
	}
	return published, claim
}

// splitOffers counts the offers that have several devices on a card.
func splitOffers(cfg *config.Config, published []*resourceapi.ResourceSlice) int {
	return len(slices.DeleteFunc(slices.Clone(cfg.Rules[0].Offers), func(o config.Offer) bool { return len(devicesOf(published, o.Name)) <= cards }))
}

func devicesOf(published []*resourceapi.ResourceSlice, name string) (devices []*resourceapi.Device) {
	for _, slice := range published {
		for i, d := range slice.Spec.Devices {
			if *d.Attributes[api.ResourceAttribute].StringValue == name {
				devices = append(devices, &slice.Spec.Devices[i])
			}
		}
	}
	return devices
}

var selectors = dracel.NewCache(100, dracel.Features{EnableConsumableCapacity: true})

// search returns the CPU time that the allocator takes to find that the claim does not fit.
func (g *generated) search(published []*resourceapi.ResourceSlice, claim *resourceapi.ResourceClaim) time.Duration {
	ctx, cancel := context.WithTimeout(g.Context(), time.Minute)
	defer cancel()
	features := structured.Features{AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true, ConsumableCapacity: true}
	allocator, err := structured.NewAllocator(ctx, features, structured.AllocatedState{}, g.classes, published, selectors)
	must(g, err)
	start := cpuTime(g)
	result, err := allocator.Allocate(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}, []*resourceapi.ResourceClaim{claim})
	must(g, err)
	if result != nil {
		g.Fatalf("the claim fits, so the search was not a whole one: %v", result)
	}
	return cpuTime(g) - start
}

func cpuTime(t testing.TB) time.Duration {
	var usage syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
