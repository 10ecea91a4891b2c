package admission

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"pgregory.net/rapid"

	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

var (
	soakSteps = flag.Int("soak.steps", 0, "how many steps TestSoak takes")
	soakSeed  = flag.Int("soak.seed", 1, "chooses the steps of TestSoak")
)

// soakUse is what the process has while the node is at rest, the doubles' share included.
type soakUse struct {
	goroutines, descriptors, sockets int
	heapKiB                          uint64
}

// soakHeapSlackKiB allows for maps and buffer pools that have reached their size. It is 8 bytes for
// each step of the long-lived proxy in a run of 100,000.
const soakHeapSlackKiB = 512

// TestSoak takes the model's steps on one node. Proxies restart in the first and last fifth; one
// lives through all the rest, so that a leak inside it shows.
func TestSoak(t *testing.T) {
	const parts = 10
	if *soakSteps == 0 {
		t.Skip("takes minutes; run make soak, or give -soak.steps")
	}
	tally, seed := &modelTally{}, *soakSeed<<32
	m, err := newModelNode(rapid.Custom(modelDrawSetting).Example(seed), modelPlatformOf(*soakSeed), uint64(seed), tally)
	if err != nil {
		t.Fatal(err)
	}
	defer m.close()

	var first soakUse
	begun := time.Now()
	for part := range parts {
		for range *soakSteps / parts {
			seed++
			step := modelSteps.Example(seed)
			for step.name == modelProxyRestart && 2 <= part && part < parts-2 {
				seed++
				step = modelSteps.Example(seed)
			}
			m.apply(step)
			if err := m.check(); err != nil {
				t.Fatal(err)
			}
		}
		m.soakRest()
		use := m.soakMeasure()
		if part == 0 {
			first = use
		}
		// Connections that have been closed take a moment to wind up.
		m.await("growth", func(fakekubelet.State) error {
			if use = m.soakMeasure(); use.goroutines > first.goroutines || use.descriptors > first.descriptors ||
				use.sockets > first.sockets || use.heapKiB > first.heapKiB+soakHeapSlackKiB {
				return fmt.Errorf("from %+v to %+v", first, use)
			}
			return nil
		})
		if err := m.check(); err != nil {
			t.Fatal(err)
		}
		t.Logf("%7d steps, %3.0f s: %+v", (part+1)*(*soakSteps/parts), time.Since(begun).Seconds(), use)
	}
	if missing := tally.missing(modelRequired); len(missing) > 0 {
		t.Errorf("the run never saw %q", missing)
	}
	t.Log(tally)
}

// soakRest brings the node to the same state each time, with the same proxy.
func (m *modelNode) soakRest() {
	m.calm(0)
	for name := range m.faults {
		m.endFault(name)
	}
	for name := range m.kubelet.State().Pods {
		m.must(m.kubelet.Delete(name))
	}
	m.finishPod(0)
	if m.partition != 0 {
		m.repartition(modelArgs{})
	}
	m.calm(0)
	rest := m.setting
	for i := range rest.rules {
		rest.rules[i] = modelRule{cards: []string{modelCards[i].id}, whole: modelWhole, shared: modelShared, replicas: 2}
	}
	m.change(rest)
	m.calm(0)
	for _, v := range m.vendors {
		v.ClearCalls()
	}
	m.neighbour.ClearCalls()
}

func (m *modelNode) soakMeasure() (use soakUse) {
	// A pool gives up its buffers only at the second collection.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	descriptors, err := os.ReadDir("/dev/fd")
	m.must(err)
	_ = filepath.WalkDir(m.root, func(_ string, entry fs.DirEntry, err error) error { // files come and go
		if err == nil && entry.Type() == fs.ModeSocket {
			use.sockets++
		}
		return nil
	})
	use.goroutines, use.descriptors, use.heapKiB = runtime.NumGoroutine(), len(descriptors), stats.HeapAlloc>>10
	return use
}
