package nodeagent

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// The sleeps in this file move synctest's clock, and take no time.

var (
	canLimit    = rename.Facts{DriverLimits: true}
	cannotLimit = rename.Facts{WhyNoLimit: "its driver is old"}
	noFactsYet  = rename.Facts{}
)

// haveCards gives the proxy a card with each of the facts.
func (w *world) haveCards(facts ...rename.Facts) {
	w.do(func() {
		w.snap.Devices = nil
		for i, f := range facts {
			w.snap.Devices = append(w.snap.Devices, rename.Assignment{Device: rename.Device{ID: fmt.Sprint("GPU-", i), Facts: f}})
		}
	})
}

func (w *world) limitLabel() string {
	if value, has := w.node.Labels[api.MemoryLimitLabel]; has {
		return value
	}
	return "absent"
}

func TestTheLimitLabelFollowsTheCardsAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.haveCards(canLimit, noFactsYet)
		w.want("before all facts are there", w.limitLabel, "absent")
		w.haveCards(canLimit, canLimit)
		w.want("when both cards can", w.limitLabel, "driver")
		w.haveCards(cannotLimit, noFactsYet)
		w.want("when one cannot", w.limitLabel, "absent")
		w.haveCards(canLimit)
		w.want("when that one has gone", w.limitLabel, "driver")
		w.do(func() { w.snap.Config = &config.Config{} })
		w.want("without node.facts", w.limitLabel, "absent")
	})
}

func TestTheLimitLabelOutlastsAShortLackOfCardsOrFacts(t *testing.T) {
	beforeRun(t, func(w *world) {
		w.node.Labels[api.MemoryLimitLabel] = "driver"
		go w.agent.Run(w.Context(), w)
		time.Sleep(startupWait / 2)
		w.want("after a restart, with no card", w.limitLabel, "driver")
		w.haveCards(noFactsYet)
		w.want("with no facts", w.limitLabel, "driver")
		w.haveCards(canLimit)
		time.Sleep(time.Hour)
		w.haveCards(canLimit, noFactsYet)
		time.Sleep(startupWait - time.Second)
		w.want("with a new card", w.limitLabel, "driver")
		time.Sleep(time.Second)
		w.want("whose facts do not come", w.limitLabel, "absent")
	})
}

func TestAPolicyThatRefusesTheLimitLabelDelaysNoOtherTag(t *testing.T) {
	inWorld(t, func(w *world) {
		state := func() string {
			return fmt.Sprint(w.limitLabel(), " ", w.node.Labels[api.ProductLabelPrefix+"tesla-t4"], " ", len(w.problems()))
		}
		w.do(func() { w.refuseLabel = api.MemoryLimitLabel })
		w.agent.SetInventory(t4s(0))
		w.haveCards(cannotLimit)
		time.Sleep(2 * startupWait)
		w.want("with nothing to write", state, "absent 1 0")

		w.haveCards(canLimit)
		w.agent.SetInventory(t4s(0, 0))
		w.want("right after the refusal", state, "absent 2 1")
		if problem := w.problems()[0]; !strings.Contains(problem, api.MemoryLimitLabel) || strings.Contains(problem, "counts") {
			w.Errorf("the problem is not about that label alone: %s", problem)
		}
		time.Sleep(5 * time.Minute)
		if n := strings.Count(w.log.String(), "WARN"); n != 1 {
			w.Errorf("%d warnings, want 1", n)
		}

		w.haveCards(cannotLimit)
		time.Sleep(time.Minute)
		w.want("once it is not wanted", state, "absent 2 0")
		w.haveCards(canLimit)
		w.do(func() { w.refuseLabel = "" })
		time.Sleep(time.Minute)
		w.want("once it may be written", state, "driver 2 0")
	})
}

func TestALimitLabelThatKeepsBeingUndoneIsRepairedSlowly(t *testing.T) {
	inWorld(t, func(w *world) {
		w.haveCards(canLimit)
		for range 600 {
			time.Sleep(time.Second)
			w.do(func() { delete(w.node.Labels, api.MemoryLimitLabel) })
		}
		time.Sleep(2 * time.Minute)
		w.want("few patches, and the label", func() string { return fmt.Sprint(w.patches < 20, " ", w.limitLabel()) }, "true driver")
	})
}
