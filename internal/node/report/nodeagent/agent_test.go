package nodeagent

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
)

// The sleeps in this file move synctest's clock, and take no time.

func TestLabelsFollowTheNodeAndOutlastAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := func() string { return w.labels["pool"] }
		w.want("at start", pool, "ci")
		w.do(func() { w.node.Labels["pool"] = "a" })
		w.want("after a change", pool, "a")
		w.do(func() { w.refuse[http.MethodGet], w.node.Labels["pool"] = -1, "b" })
		time.Sleep(time.Hour)
		w.want("in an outage", pool, "a")
		if n := strings.Count(w.log.String(), "WARN"); n != 1 || len(w.problems()) != 1 {
			w.Errorf("%d warnings and the problems %q, want one of each", n, w.problems())
		}
		w.do(func() { clear(w.refuse) })
		time.Sleep(30 * time.Second)
		w.want("after it", func() string { return fmt.Sprint(pool(), len(w.problems())) }, "b0")
	})
}

func TestCountsArePublishedAtOnceAndKeptRight(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do(func() { w.node.Status.Capacity["other.com/dev"] = resource.MustParse("1") })
		w.offer("a.com/s", 1000, 600)
		w.want("at once", w.counts, "map[a.com/s:600/1000 other.com/dev:0/1]")
		w.do(func() { w.node.Status.Allocatable["a.com/s"] = resource.MustParse("1k") })
		w.want("after a stale write by the kubelet", w.counts, "map[a.com/s:600/1000 other.com/dev:0/1]")
		w.do(func() { w.snap.Admittable = nil })
		w.want("with the kubelet away", w.counts, "map[a.com/s:0/1000 other.com/dev:0/1]")
		w.offer("a.com/new", 2, 2)
		w.want("after a rename", w.counts, "map[a.com/new:2/2 a.com/s:0/0 other.com/dev:0/1]")
		w.do(func() { w.node.Status.Capacity["a.com/s"] = resource.MustParse("5") })
		if !w.agent.Withdraw(w.Context(), w) {
			w.Error("Withdraw failed")
		}
		w.offer("a.com/new", 3, 3)
		w.want("when leaving, with the old name taken over", w.counts, "map[a.com/new:0/3 a.com/s:0/5 other.com/dev:0/1]")
	})
}

func TestWithoutPermissionThereIsOneWarning(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do(func() { w.refuse[http.MethodPatch] = http.StatusForbidden })
		for i := range 600 {
			w.offer("a.com/s", 1000, i)
			time.Sleep(time.Second)
		}
		if log := w.log.String(); strings.Count(log, "WARN") != 1 || !strings.Contains(log, "apply the RBAC rules") || w.agent.Withdraw(w.Context(), w) {
			w.Error("want one warning with the fix, and no withdrawal")
		}
		w.want("few tries in ten minutes", func() string { return fmt.Sprint(w.patches < 25) }, "true")
	})
}

func t4s(used ...int64) (inventory facts.Inventory) {
	inventory.IDs = []string{"a"}
	for i, mib := range used {
		inventory.Cards = append(inventory.Cards, facts.Card{
			Index: i, Name: "Tesla T4", UUID: fmt.Sprint("GPU-", i), Memory: &facts.Memory{Total: 100, Used: mib, Free: 100 - mib},
		})
	}
	return inventory
}

func TestTagsFollowTheHardwareAndTheSettings(t *testing.T) {
	inWorld(t, func(w *world) {
		tags := func() string {
			return strings.ReplaceAll(fmt.Sprint(w.node.Labels, w.node.Annotations, w.counts()), "share-proxy.io/", "")
		}
		tagWith := func(inventory facts.Inventory, settings config.Node) {
			w.do(func() { w.snap.Config = &config.Config{Node: settings} })
			w.agent.SetInventory(inventory)
			time.Sleep(2 * time.Minute)
		}
		w.offer("a.com/s", 2, 0)
		w.do(func() { delete(w.node.Status.Capacity, "a.com/s"); w.snap.Config = &config.Config{} })
		two := t4s(10, 0)
		two.Cards[1] = facts.Card{Index: 1, Name: "Odd \"Card\"\n" + strings.Repeat("x", 70)}
		tagWith(two, config.Node{Facts: true, VRAMCounters: true})
		odd := "product.odd-card-" + strings.Repeat("x", 46)
		memory := func(prefix string) string {
			return fmt.Sprintf("%smemory.free:90 %[1]smemory.total:100 %[1]smemory.used:10 ", prefix)
		}
		first := "map[" + memory("devices.0.") + "devices.0.name:Tesla T4 devices.0.uuid:GPU-0 "
		all := "map[pool:ci " + odd + ":1 product.tesla-t4:1 sharing:true] " + first + "devices.1.name:" + two.Cards[1].Name + " " +
			memory("sum.") + "theirs:x]map[vram:100/100 vram.devices.0:100/100]"
		w.want("two cards", tags, all)
		tagWith(facts.Inventory{Partial: true}, config.Node{Facts: true, VRAMCounters: true})
		w.want("while NVML is silent", tags, all)
		w.offer("a.com/s", 1, 0)
		tagWith(t4s(10), config.Node{Facts: true})
		w.want("one whole card", tags, "map[pool:ci product.tesla-t4:1 sharing:false] "+first+memory("sum.")+"theirs:x]map[]")
		tagWith(t4s(10), config.Node{})
		w.want("turned off", tags, "map[pool:ci] map[theirs:x]map[]")
	})
}

func TestARestartLeavesTheTagsAloneUntilTheDevicesHaveBeenLookedUp(t *testing.T) {
	inWorld(t, func(w *world) {
		const key = api.ProductLabelPrefix + "8086-56a0"
		label := func() string { return w.node.Labels[key] }
		w.do(func() { w.node.Labels[key] = "1" })
		w.agent.SetInventory(facts.Inventory{})
		w.offer("a.com/s", 2, 2)
		w.want("before", label, "1")
		w.agent.SetInventory(t4s(0))
		w.want("after", label, "")
	})
}

func TestChangingFiguresAreWrittenOnceAMinute(t *testing.T) {
	inWorld(t, func(w *world) {
		w.agent.SetInventory(t4s(0))
		w.offer("a.com/s", 2, 2)
		w.do(func() { w.patches = 0 })
		for i := range int64(300) {
			time.Sleep(time.Second)
			w.agent.SetInventory(t4s(i / 3))
		}
		time.Sleep(time.Hour)
		w.want("patches, and the last figure", func() string {
			return fmt.Sprint(w.patches <= 6, " ", w.node.Annotations["share-proxy.io/sum.memory.used"])
		}, "true 99")
	})
}

func TestATagThatKeepsBeingUndoneIsRepairedSlowly(t *testing.T) {
	inWorld(t, func(w *world) {
		w.offer("a.com/s", 2, 2)
		for range 600 {
			time.Sleep(time.Second)
			w.do(func() { delete(w.node.Labels, api.SharingLabel) })
		}
		time.Sleep(2 * time.Minute)
		w.want("patches, and the label", func() string { return fmt.Sprint(w.patches < 20, " ", w.node.Labels[api.SharingLabel]) }, "true true")
	})
}

func TestAnEventWaitsOutAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do(func() { w.refuse[http.MethodPost] = -1 })
		w.agent.Warn(api.ReasonInvalidConfig, strings.Repeat("é", 2000))
		time.Sleep(time.Minute)
		w.do(func() { clear(w.refuse) })
		time.Sleep(time.Minute)
		w.want("the Event", func() string {
			e := w.events[0]
			return fmt.Sprintf("%d %s %s %d", len(w.events), e.Reason, e.InvolvedObject.Name, len(e.Message))
		}, "1 InvalidConfig n 1024")
	})
}
