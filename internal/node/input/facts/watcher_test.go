package facts

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestAHungOrFailingDriverLosesNoFacts(t *testing.T) {
	sysfs := fakeSysfs(t)
	synctest.Test(t, func(t *testing.T) {
		answers, published := make(chan answer), make(chan Inventory)
		w := NewWatcher(slog.New(slog.DiscardHandler), "", func(i Inventory) { published <- i })
		w.sysfs, w.nvml = sysfs, func() (Inventory, error) {
			a := <-answers
			return a.Inventory, a.err
		}
		ctx, stop := context.WithCancel(t.Context())
		defer close(answers)
		defer stop()
		go w.Run(ctx)
		card := func(mib int64) answer {
			return answer{Inventory: Inventory{ByID: map[string]rename.Facts{"GPU-a": {Product: "T4", MemoryMiB: mib}}}}
		}

		synctest.Wait()
		w.SetIDs([]string{"card1-0"})
		if got := <-published; got.ByID["card1-0"].PCIModel == "" || !got.Partial || !strings.Contains(got.WhyNoFacts(), "has not answered") {
			t.Errorf("while NVML hangs, got %+v; want the facts from sysfs, marked partial", got)
		}
		for _, step := range []struct {
			name   string
			after  time.Duration // since the step before
			answer answer
		}{
			{"the late answer", 0, card(100)},
			{"a second look for the new IDs", 0, answer{err: errors.New("driver not loaded")}},
			{"an early retry", w.patience, card(0)},
			{"the regular read", w.refresh, card(100)},
		} {
			before := time.Now()
			answers <- step.answer
			if got := <-published; got.ByID["GPU-a"].MemoryMiB != 100 || got.Partial || time.Since(before) != step.after || !errors.Is(got.Err, step.answer.err) {
				t.Errorf("%s came after %v, and gave %+v", step.name, time.Since(before), got)
			}
		}
	})
}

func TestFactsAreReadOftenWhileAVendorIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		w := NewWatcher(slog.New(slog.DiscardHandler), "", func(Inventory) {})
		w.nvml = func() (Inventory, error) {
			reads.Add(1)
			return Inventory{ByID: map[string]rename.Facts{}}, nil
		}
		go w.Run(t.Context())
		synctest.Wait()
		for _, step := range []struct {
			away bool
			want int32
		}{{true, 12}, {false, 1}} {
			reads.Store(0)
			w.SetVendorAway(step.away)
			time.Sleep(w.refresh - time.Second)
			if got := reads.Load(); got != step.want {
				t.Errorf("away %v: %d reads in a minute, want %d", step.away, got, step.want)
			}
		}
	})
}

func TestTheRegularReadDoesNotWakeASuspendedCard(t *testing.T) {
	const address = "0000:03:00.0"
	root := t.TempDir()
	state := filepath.Join(root, pciDevices, address, "power/runtime_status")
	testkit.Must(t, os.MkdirAll(filepath.Dir(state), 0o700))
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		w := NewWatcher(slog.New(slog.DiscardHandler), "", func(Inventory) {})
		w.sysfs = root
		w.nvml = func() (Inventory, error) {
			reads.Add(1)
			return Inventory{ByID: map[string]rename.Facts{"GPU-a": {PCIAddress: address}}}, nil
		}
		go w.Run(t.Context())
		time.Sleep(time.Second)
		for power, want := range map[string]int32{"suspended": 0, "active": 10} {
			testkit.Must(t, os.WriteFile(state, []byte(power+"\n"), 0o600))
			reads.Store(0)
			time.Sleep(10 * w.refresh)
			if got := reads.Load(); got != want {
				t.Errorf("%s: %d reads in ten minutes, want %d", power, got, want)
			}
		}
	})
}

func TestACardThatFailsToAnswerKeepsItsFacts(t *testing.T) {
	before := Inventory{
		ByID:  map[string]rename.Facts{"a": {Product: "T4"}, "b": {Product: "L4"}},
		Cards: []Card{{Index: 0, UUID: "a", Name: "T4"}, {Index: 1, UUID: "b", Name: "L4"}},
	}
	for partial, want := range map[bool]int{true: 2, false: 1} {
		got := keepKnown(Inventory{ByID: map[string]rename.Facts{"b": {}}, Cards: []Card{{Index: 1, UUID: "b"}}, Partial: partial}, before)
		if len(got.ByID) != want || len(got.Cards) != want || got.ByID["b"].Product != "L4" || got.Cards[want-1].Name != "L4" {
			t.Errorf("partial %v: got %+v", partial, got)
		}
	}
}
