package billing

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/usagetest"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	quarters = "replicas: 4"
	gib      = 1 << 30
)

// rig has counters over a real core and monitor.
type rig struct {
	*usagetest.Node
	dir      string
	counters *Counters
	watch    core.PodWatch
	stop     func()
}

func onNode(t *testing.T, offer string, test func(*rig)) {
	usagetest.OnNode(t, offer, func(n *usagetest.Node) {
		r := &rig{Node: n, dir: n.TempDir(), watch: n.Options.Pods}
		r.start()
		defer func() { r.stop() }()
		test(r)
	})
}

func (r *rig) start() {
	counters, err := Open(r.dir)
	testkit.Must(r, err)
	r.counters = counters
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { counters.Run(ctx, r.Core, r.watch, r.Monitor) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	synctest.Wait()
}

// kill stops the counters without their last save.
func (r *rig) kill() {
	path := filepath.Join(r.dir, fileName)
	text, err := os.ReadFile(path)
	testkit.Must(r, err)
	r.stop()
	testkit.Must(r, os.WriteFile(path, text, 0o600))
}

func (r *rig) admitFour() {
	for i, pod := range []string{"a", "b", "c", "d"} {
		r.Change(func() { r.Pods[pod] = core.Pod{Name: "ns/" + pod} })
		r.Admit(pod, usagetest.CardA, []int{i})
		r.RunProcess(100+i, pod, 1024)
	}
}

// end ends pods, and waits until that is served.
func (r *rig) end(pods ...core.Owner) {
	r.Record(core.Update{Ended: pods})
	r.After(everySave + time.Second)
}

// expect compares the counters with the seconds for which one card of 16 GiB was booked, and 4 GiB used. Use is read only every 2 s.
func (r *rig) expect(bookedSeconds, usedSeconds float64) {
	r.Helper()
	got := r.counters.Totals()["ns"]
	if math.Abs(got.CardSeconds-bookedSeconds) > 0.25 || math.Abs(got.BookedByteSeconds/(16*gib)-bookedSeconds) > 0.25 {
		r.Errorf("%.2f card-seconds and 16 GiB booked for %.2f s, want %v", got.CardSeconds, got.BookedByteSeconds/(16*gib), bookedSeconds)
	}
	if used := got.UsedByteSeconds / (4 * gib); math.Abs(used-usedSeconds) > 2.25 {
		r.Errorf("4 GiB used for %.2f s, want %v", used, usedSeconds)
	}
}

func TestFourQuartersForAMinuteAddOneCardMinute(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.After(5 * time.Minute)
		r.admitFour()
		r.After(time.Minute)
		r.end("a", "b", "c", "d")
		r.After(5 * time.Minute)
		r.expect(60, 60)
	})
}

func TestASharedClaimCountsOnce(t *testing.T) {
	onNode(t, "dra, memoryUnit: 1Gi", func(r *rig) {
		r.Prepare("claim", 16384, "b")
		r.RunProcess(100, "b", 4096)
		r.After(20 * time.Second)
		r.Change(func() { r.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"claim"}} })
		r.After(20 * time.Second)
		r.Change(func() { delete(r.Pods, "a") })
		r.After(20 * time.Second)
		r.ReleaseClaim("claim")
		r.end()
		r.expect(60, 60)
	})
}

func TestARestartLosesOnlyTheUseOfItsDowntime(t *testing.T) {
	for name, stop := range map[string]func(*rig){"stopped": func(r *rig) { r.stop() }, "killed": (*rig).kill} {
		t.Run(name, func(t *testing.T) {
			onNode(t, quarters, func(r *rig) {
				r.admitFour()
				r.After(time.Minute + time.Second)
				served := r.counters.Totals()["ns"]
				stop(r)
				r.After(5*time.Minute - time.Second)
				r.start()
				if got := r.counters.Totals()["ns"]; min(got.CardSeconds-served.CardSeconds, got.UsedByteSeconds-served.UsedByteSeconds) < 0 {
					t.Errorf("the counters fell from %+v to %+v", served, got)
				}
				r.After(time.Minute)
				r.end("a", "b", "c", "d")
				r.expect(420, 120)
			})
		})
	}
}

// The kubelet's checkpoint and the stored claims still have such a pod when the next proxy starts.
func TestAPodThatEndedWhileTheProxyWasDownIsNotBilledForThatTime(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"it was deleted":       func(r *rig) { delete(r.Pods, "a") },
		"it finished":          func(r *rig) { r.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"claim"}, Finished: true} },
		"it is Terminating":    func(r *rig) { r.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"claim"}, Deleting: true} },
		"no watch can tell it": func(r *rig) { r.watch = nil },
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, "dra, memoryUnit: 1Gi", func(r *rig) {
				r.Prepare("claim", 16384, "a")
				r.RunProcess(100, "a", 4096)
				r.After(time.Minute)
				r.stop()
				r.Change(func() { end(r) })
				r.After(5 * time.Minute)
				r.start()
				r.ReleaseClaim("claim")
				r.end()
				r.expect(60, 60)
			})
		})
	}
}

func TestAClaimIsNotBilledToItsFirstPodTooBeforeTheWatchHasListed(t *testing.T) {
	onNode(t, "dra, memoryUnit: 1Gi", func(r *rig) {
		r.Prepare("claim", 16384, "first", "b")
		r.Change(func() { delete(r.Pods, "first") })
		r.After(time.Minute)
		r.stop()
		listed := r.Pods
		r.Change(func() { r.Pods = nil })
		r.start()
		r.After(5 * time.Minute)
		r.Change(func() { r.Pods = listed })
		r.After(time.Minute)
		r.ReleaseClaim("claim")
		r.end()
		r.expect(420, 0)
	})
}

func TestWithoutThePodWatchARestartLosesItsDowntime(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.stop()
		r.watch = nil
		r.start()
		r.admitFour()
		r.After(time.Minute)
		r.stop()
		r.After(5 * time.Minute)
		r.start()
		r.After(time.Minute)
		r.end("a", "b", "c", "d")
		r.expect(120, 120)
	})
}

type deniedWatch struct{ core.PodWatch }

func (deniedWatch) Pods() (core.Pods, bool, <-chan struct{}) { return nil, false, nil }

func TestAPodWatchThatDoesNotWorkIsAProblem(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.stop()
		r.watch = deniedWatch{}
		r.start()
		r.admitFour()
		r.After(everySave)
		if got := fmt.Sprint(r.Snapshot().Problems); !strings.Contains(got, "new pods are not billed") {
			t.Errorf("the problems are %s", got)
		}
	})
}

func TestAMIGDeviceOfAnUnknownCardIsAProblemAndNotAWholeCard(t *testing.T) {
	onNode(t, "", func(r *rig) {
		r.SetVendor(usagetest.GPU, core.Vendor{Registered: true, Answers: true, Devices: map[string]rename.Device{"MIG-1": {Resource: usagetest.GPU, ID: "MIG-1"}}})
		r.Change(func() { r.Pods["a"] = core.Pod{Name: "ns/a"} })
		r.Admit("a", "MIG-1", nil)
		r.After(time.Minute)
		r.expect(0, 0)
		if got := fmt.Sprint(r.Snapshot().Problems); !strings.Contains(got, "the pods on MIG-1 are not billed") {
			t.Errorf("the problems are %s", got)
		}
	})
}

func TestACardThatIsMissingForAWhileIsStillBilled(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.admitFour()
		r.After(time.Minute)
		r.SetFacts(nil, "")
		r.After(time.Minute)
		r.Resize(usagetest.CardMiB)
		r.After(time.Minute)
		r.end("a", "b", "c", "d")
		r.expect(180, 120)
	})
}

func TestOnlyWhatIsStoredIsServed(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		path := filepath.Join(r.dir, fileName)
		testkit.Must(t, os.Mkdir(path, 0o700))
		r.admitFour()
		r.After(time.Minute)
		r.expect(0, 0)
		if got := fmt.Sprint(r.Snapshot().Problems); !strings.Contains(got, "cannot save the namespaces' counters") {
			t.Errorf("the problems are %s", got)
		}
		testkit.Must(t, os.Remove(path))
		r.end("a", "b", "c", "d")
		r.expect(60, 60)
		if got := r.Snapshot().Problems; len(got) > 0 {
			t.Errorf("the problems are still %s", got)
		}
	})
}

func TestTheNamespacesThatHadACardLastAreKept(t *testing.T) {
	now := time.Unix(1e9, 0)
	totals := map[string]Totals{}
	for i := range maxNamespaces + 1 {
		totals[fmt.Sprint(i)] = Totals{HeldAt: now.Add(-time.Duration(i) * time.Second)}
	}
	forgetOld(totals, now)
	if _, kept := totals[fmt.Sprint(maxNamespaces)]; kept || len(totals) != maxNamespaces {
		t.Errorf("%d are kept, and the oldest: %t", len(totals), kept)
	}
	forgetOld(totals, now.Add(keepNamespace))
	if _, kept := totals["0"]; !kept || len(totals) != 1 {
		t.Errorf("after 35 days %d are kept, and the newest: %t", len(totals), kept)
	}
}

// version1 is a released format.
const version1 = `{"version":1,` +
	`"namespaces":{"team":{"cardSeconds":60,"bookedByteSeconds":2000,"usedByteSeconds":1000,"heldAt":"2026-12-31T08:00:00Z"}},` +
	`"holdings":{"u-1/GPU-a":{"namespace":"team","cards":0.25,"bookedBytes":100,"countedTo":"2026-12-31T08:00:00Z"}}}`

func TestVersion1IsReadAndWrittenAsReleased(t *testing.T) {
	path := filepath.Join(t.TempDir(), fileName)
	testkit.Must(t, os.WriteFile(path, []byte(version1), 0o600))
	now := time.Date(2026, 12, 31, 8, 1, 0, 0, time.UTC)
	l, err := load(path, now)
	testkit.Must(t, err)
	testkit.Must(t, save(path, l))
	if text, _ := os.ReadFile(path); string(text) != version1 {
		t.Errorf("written as %s", text)
	}
	got := l.next(map[string]holding{"u-1/GPU-a": {Namespace: "team", goesOn: true}}, now).totals["team"]
	if want := (Totals{CardSeconds: 75, BookedByteSeconds: 8000, UsedByteSeconds: 1000, HeldAt: now}); got != want {
		t.Errorf("a minute later: %+v, want %+v", got, want)
	}
}

func TestADamagedFileStartsTheCountersFromZero(t *testing.T) {
	for name, text := range map[string]string{
		"empty":              "",
		"cut short":          version1[:80],
		"newer":              strings.Replace(version1, `"version":1`, `"version":2`, 1),
		"a negative total":   strings.Replace(version1, "2000", "-2000", 1),
		"a negative holding": strings.Replace(version1, "0.25", "-0.25", 1),
		"no namespace":       strings.ReplaceAll(version1, "team", `a\nb`),
	} {
		dir := t.TempDir()
		testkit.Must(t, os.WriteFile(filepath.Join(dir, fileName), []byte(text), 0o600))
		c, err := Open(dir)
		if err == nil || !strings.Contains(err.Error(), "start again from 0") || len(c.Totals()) > 0 {
			t.Errorf("%s: got %v, %v", name, c.Totals(), err)
		}
	}
}
