package nodeagent

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// The sleeps in this file move synctest's clock, and take no time.

// limiting returns a card for each value, which says whether its driver can hold a limit.
func limiting(can ...bool) facts.Inventory {
	inventory := t4s(make([]int64, len(can))...)
	inventory.ByID = map[string]rename.Facts{}
	for i, card := range inventory.Cards {
		inventory.ByID[card.UUID] = rename.Facts{PCIAddress: fmt.Sprint(i), DriverLimits: can[i]}
	}
	return inventory
}

func (w *world) limitLabel() string {
	if value, has := w.node.Labels[api.MemoryLimitLabel]; has {
		return value
	}
	return "absent"
}

func TestTheLimitLabelIsThereOnlyWhereAllCardsCanHoldALimit(t *testing.T) {
	withMIG, withNIC, silent := limiting(true), limiting(true), limiting()
	withMIG.ByID["MIG-0"] = rename.Facts{PCIAddress: "0", Parent: "GPU-0"}
	withNIC.ByID["nic"] = rename.Facts{PCIAddress: "9"}
	silent.Partial = true
	inWorld(t, func(w *world) {
		w.offer("a.com/s", 2, 2)
		for _, step := range []struct {
			name      string
			inventory facts.Inventory
			want      string
		}{
			{"one of two cards can", limiting(true, false), "absent"},
			{"NVML is silent, and it was absent", silent, "absent"},
			{"both can", limiting(true, true), "driver"},
			{"NVML is silent, and it was there", silent, "driver"},
			{"a card has MIG devices", withMIG, "absent"},
			{"another device is no card", withNIC, "driver"},
			{"there is no card", limiting(), "absent"},
			{"the card is back", limiting(true), "driver"},
		} {
			w.agent.SetInventory(step.inventory)
			time.Sleep(2 * time.Minute)
			w.want(step.name, w.limitLabel, step.want)
		}
		w.do(func() { w.snap.Config = &config.Config{} })
		time.Sleep(2 * tagGap)
		w.want("without node.facts", w.limitLabel, "absent")
	})
}

func TestTheLimitLabelWaitsForTheCardsOfTheLastProxy(t *testing.T) {
	for name, tc := range map[string]struct {
		before string
		// seen are the inventories of the first seconds, and want the label after each, and then after the start.
		seen []facts.Inventory
		want string
	}{
		"it stays while vendors register":          {"driver", []facts.Inventory{limiting(), limiting(true), limiting(true, true)}, "driver driver driver driver"},
		"it does not come for the first vendor":    {"", []facts.Inventory{limiting(true), limiting(true, false)}, "absent absent absent"},
		"it comes at once when all cards are back": {"", []facts.Inventory{limiting(true, true)}, "driver driver"},
		"it goes at once for a card that cannot":   {"driver", []facts.Inventory{limiting(false)}, "absent absent"},
		"a card that was removed only delays it":   {"", []facts.Inventory{limiting(true)}, "absent driver"},
	} {
		t.Run(name, func(t *testing.T) {
			beforeRun(t, func(w *world) {
				w.node.Labels[api.ProductLabelPrefix+"tesla-t4"] = "2"
				if tc.before != "" {
					w.node.Labels[api.MemoryLimitLabel] = tc.before
				}
				go w.agent.Run(w.Context(), w)
				w.offer("a.com/s", 2, 2)
				want := strings.Fields(tc.want)
				for i, inventory := range tc.seen {
					w.agent.SetInventory(inventory)
					time.Sleep(5 * time.Second)
					w.want(fmt.Sprint("with inventory ", i), w.limitLabel, want[i])
				}
				time.Sleep(startupWait - time.Second)
				w.want("after the start", w.limitLabel, want[len(tc.seen)])
			})
		})
	}
}

func TestAPolicyThatRefusesTheLimitLabelStopsNoOtherTag(t *testing.T) {
	inWorld(t, func(w *world) {
		state := func() string {
			return fmt.Sprint(w.limitLabel(), " ", w.node.Labels[api.SharingLabel], " ", len(w.problems()))
		}
		w.do(func() { w.refuseLabel = api.MemoryLimitLabel })
		w.agent.SetInventory(limiting(false))
		w.offer("a.com/s", 2, 2)
		time.Sleep(5 * time.Minute)
		w.want("with nothing to write", state, "absent true 0")

		w.do(func() { w.node.Labels[api.MemoryLimitLabel] = "driver" }) // as after a rollback of the manifests
		time.Sleep(5 * time.Minute)
		w.offer("a.com/s", 1, 1)
		time.Sleep(5 * time.Minute)
		w.want("with a label that may not be removed", state, "driver false 1")
		if n := strings.Count(w.log.String(), "WARN"); n != 1 {
			w.Errorf("%d warnings, want 1", n)
		}
		w.do(func() { w.refuseLabel = "" })
		time.Sleep(2 * time.Minute)
		w.want("once it may", state, "absent false 0")
	})
}

func TestALimitLabelThatKeepsBeingUndoneIsRepairedSlowly(t *testing.T) {
	inWorld(t, func(w *world) {
		w.agent.SetInventory(limiting(true))
		w.offer("a.com/s", 2, 2)
		for range 600 {
			time.Sleep(time.Second)
			w.do(func() { delete(w.node.Labels, api.MemoryLimitLabel) })
		}
		time.Sleep(2 * time.Minute)
		w.want("few patches, and the label", func() string { return fmt.Sprint(w.patches < 20, " ", w.limitLabel()) }, "true driver")
	})
}
