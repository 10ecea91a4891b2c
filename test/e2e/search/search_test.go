package search

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
)

const (
	nodeName = "node"
	cards    = 8
	cardMiB  = 79 << 10
	// assumedCardMiB is what the policies assume without --largest-card.
	assumedCardMiB = 192 << 10

	whole = "{name: nvidia.com/gpu}"
)

var manifestsOptions = manifests.Options{LargestCardMiB: cardMiB}

func configOf(t testing.TB, offers string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte("{version: v1, rules: [{from: nvidia.com/gpu, via: dra, offer: [" + offers + "]}]}"))
	must(t, err)
	return cfg
}

func overlayConfig(t testing.TB) *config.Config {
	t.Helper()
	text, err := os.ReadFile("../../../deploy/kustomize/overlays/dra/config.yaml")
	must(t, err)
	cfg, err := config.Parse(text)
	must(t, err)
	return cfg
}

// tooSlow leaves room for a slower or busier machine than the one that measured the table.
const tooSlow = 2 * budget

// BenchmarkSlowestAdmitted gives each of the largest admitted requests a node on which it just
// fails, and reports the CPU time of the slowest search. It fails if that is tooSlow. Add -v to see each.
func BenchmarkSlowestAdmitted(b *testing.B) {
	of := func(offers string) *generated { return generate(b, configOf(b, offers), manifestsOptions) }
	for _, tc := range []struct {
		name     string
		policies *generated
	}{
		{name: "whole", policies: of(whole)},
		{name: "4 replicas", policies: of(whole + ", {name: nvidia.com/shared, replicas: 4}")},
		{name: "100 replicas", policies: of(whole + ", {name: nvidia.com/shared, replicas: 100}")},
		{name: "500 replicas", policies: of(whole + ", {name: nvidia.com/shared, replicas: 500}")},
		{name: "distinct", policies: of(whole + ", {name: nvidia.com/shared, replicas: 8, requireDistinct: true}")},
		{name: "two slices", policies: of("{name: nvidia.com/2gb, replicaMemory: 2Gi}, {name: nvidia.com/10gb, replicaMemory: 10Gi}")},
		{name: "every kind", policies: of(everyKind)},
		{name: "the overlay", policies: generate(b, overlayConfig(b), manifests.Options{})},
	} {
		b.Run(tc.name, func(b *testing.B) {
			g := tc.policies
			g.TB = b
			var offered []string
			for _, o := range g.cfg.Rules[0].Offers {
				offered = append(offered, o.Name)
			}
			candidates := g.largest(offered)
			var slowest time.Duration
			var worst requests
			for b.Loop() {
				for _, all := range candidates {
					took := g.search(g.justTooFull(all), 2*tooSlow)
					if testing.Verbose() {
						b.Logf("%v: %v", all, took.Round(time.Millisecond))
					}
					if took > slowest {
						slowest = took
						worst = all
					}
				}
			}
			b.Logf("the slowest of %d is %v", len(candidates), worst)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(slowest.Seconds(), "s/slowest")
			if slowest > tooSlow {
				b.Errorf("refusing %v took %v, want at most %v", worst, slowest, tooSlow)
			}
		})
	}
}

// attempt is a claim, and the slices of a node that cannot serve it.
type attempt struct {
	slices []*resourceapi.ResourceSlice
	claim  *resourceapi.ResourceClaim
}

func (g *generated) node(cards int) []*resourceapi.ResourceSlice {
	return Slices(g.cfg, nodeName, cards, g.cardMiB)
}

// justTooFull returns a node with room for everything but the last device of the last request.
func (g *generated) justTooFull(all requests) attempt {
	last := all[len(all)-1]
	room := all.total(last.name) - 1
	published := g.node(cards)
	claim := all.claim()
	devices := devicesOf(published, last.name)
	switch {
	case devices[0].AllowMultipleAllocations != nil:
		// This stands for cards that have room for the earlier requests, and not for the last.
		tooFew := fmt.Sprintf("device.attributes[%q].index < %d", api.Driver, last.count-1)
		claim.Spec.Devices.Requests[len(all)-1].Exactly.Selectors = selecting(tooFew)
		// One request for more than 8 cards is meant for a larger node.
		if len(all) == 1 && room > cards {
			published = g.node(room)
		}
	case all[0].name == last.name && len(devices) > cards && splitOffers(g.cfg, published) > 1:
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
			published = g.node(room)
			devices = devicesOf(published, last.name)
		}
		// A tainted device costs the search more than one that is in use.
		for _, d := range devices[room:] {
			d.Taints = []resourceapi.DeviceTaint{{Key: "unavailable", Effect: resourceapi.DeviceTaintEffectNoSchedule}}
		}
	}
	return attempt{slices: published, claim: claim}
}

// splitOffers counts the offers that have several devices on a card.
func splitOffers(cfg *config.Config, published []*resourceapi.ResourceSlice) int {
	oneForEachCard := func(o config.Offer) bool { return len(devicesOf(published, o.Name)) <= cards }
	return len(slices.DeleteFunc(slices.Clone(cfg.Rules[0].Offers), oneForEachCard))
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

// search returns the CPU time that the allocator takes to find that the claim does not fit. It gives up soon after the limit.
func (g *generated) search(a attempt, limit time.Duration) time.Duration {
	features := structured.Features{
		AdminAccess:          true,
		PrioritizedList:      true,
		PartitionableDevices: true,
		DeviceTaints:         true,
		ConsumableCapacity:   true,
	}
	allocator, err := structured.NewAllocator(g.Context(), features, structured.AllocatedState{}, g.classes, a.slices, selectors)
	must(g, err)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}

	ctx, cancel := context.WithCancel(g.Context())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	start := cpuTime()
	watcher.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			if cpuTime()-start > limit {
				cancel()
			}
		}, 50*time.Millisecond)
	})
	result, err := allocator.Allocate(ctx, node, []*resourceapi.ResourceClaim{a.claim})
	if ctx.Err() == nil {
		must(g, err)
	}
	if result != nil {
		g.Fatalf("the claim fits, so the search was not a whole one: %v", result)
	}
	return cpuTime() - start
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for wrong arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
