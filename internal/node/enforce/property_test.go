//go:build cgo && linux

package enforce

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	"github.com/share-proxy/share-proxy/test/testkit"
)

var histories = flag.Int("usage.histories", 240, "how many random nodes each property test tries")

// outcome is something that must happen on each kind of node, or the properties would hold of a monitor that does nothing.
type outcome struct {
	what     string
	hardware hardware
	dra      bool
}

// A pod within what it was granted is never killed, and a pod that works is never called idle.
//
// The made-up drivers are taken to have one fault at a time where two would hide each other: NVML
// does not count a buffer twice while the card also has memory that no process has. And no driver
// credits a pod's work to another pod that holds the card.
func TestNoWrongKillAndNoFalseIdle(t *testing.T) {
	dir := t.TempDir()
	library, err := fakenvml.Build(dir)
	testkit.Must(t, err)
	cardsFile := filepath.Join(dir, "cards")
	t.Setenv(fakenvml.EnvConfig, cardsFile)

	kinds := []hardware{nvidia, amdgpu, i915, nvidia, oldAmdgpu, oldXe}
	seen := map[outcome]int{}
	for seed := range *histories {
		onStoppedNode(t, killing, func(n *node) {
			w := &world{node: n, random: rand.New(rand.NewPCG(uint64(seed), 0)), hardware: kinds[seed/2%len(kinds)], dra: seed%2 == 1}
			w.tell("seed %d, on %s", seed, w.hardware)
			w.setUp()
			w.live(library, cardsFile, seen)
		})
	}
	for _, h := range kinds {
		for _, dra := range []bool{false, true} {
			for _, what := range []string{"kill", "idle pod"} {
				// Without engine counters, only a pod that has no process can be proven idle.
				if o := (outcome{what: what, hardware: h, dra: dra}); seen[o] == 0 && (h != oldXe || what == "kill") {
					t.Errorf("no history had %+v", o)
				}
			}
		}
	}
	t.Log(seen)
}

// live takes readings while the pods change their use.
func (w *world) live(library, cardsFile string, seen map[outcome]int) {
	withStale := w.chance(0.3)
	// The card may or may not still use what a stale entry shows.
	staleMiB := map[bool]int64{true: pick[int64](w, 0, 3000)}[withStale]
	cacheMiB := pick[int64](w, 0, 20000)
	w.SetNVML(func(q meter.Query) (meter.Readings, error) { return w.readStandIn(library, q, staleMiB) })
	w.NewMonitor()
	w.startProcesses()
	for step := range 8 {
		for _, p := range w.all {
			if step == 0 || w.chance(0.3) {
				w.changeUse(p)
			}
		}
		if withStale && step == 2 {
			w.tell("a process of %s gets the PID of a stale entry", w.all[0].uid)
			w.Spawn(stalePID, w.all[0].uid)
		}
		if w.hardware == nvidia {
			w.showNVML(cardsFile, withStale)
		} else {
			w.showDRM(cacheMiB)
		}
		time.Sleep(everyHeld)
		before := w.Monitor.Latest().KillCount
		w.Monitor.Measure(w.Context())
		w.check(w.Monitor.Latest(), before, seen)
	}
}

func (w *world) check(report usage.Report, killsBefore int, seen map[outcome]int) {
	for _, kill := range report.Kills[:report.KillCount-killsBefore] {
		seen[outcome{what: "kill", hardware: w.hardware, dra: w.dra}]++
		if p, card := w.find(kill.Pod, kill.Device); p.isWithin(card) {
			w.violated("a pod within its grant was killed: %+v", kill)
		}
	}
	for _, c := range report.Cards {
		for _, shown := range c.Pods {
			if shown.Busy == nil || *shown.Busy > 0 {
				continue
			}
			seen[outcome{what: "idle pod", hardware: w.hardware, dra: w.dra}]++
			if p, card := w.find(shown.Name, c.ID); p.works[card] {
				w.violated("a pod that works was called idle: %s on %s", shown.Name, c.ID)
			}
		}
	}
}

// find returns the pod of that name, and the card of that device.
func (w *world) find(name, id string) (p *worldPod, card int) {
	p = w.all[slices.IndexFunc(w.all, func(p *worldPod) bool { return name == "ns/"+p.uid })]
	return p, w.devices[slices.IndexFunc(w.devices, func(d *worldDevice) bool { return d.id == id })].card
}

func (w *world) violated(format string, args ...any) {
	w.Fatalf("VIOLATION: %s\n%s", fmt.Sprintf(format, args...), strings.Join(w.story, "\n"))
}
