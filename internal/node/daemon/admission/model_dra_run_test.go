package admission

import (
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
)

var (
	draSeed      = flag.Int("dra.seed", 1, "the first history of TestModelDRA")
	draHistories = flag.Int("dra.histories", 8, "how many histories TestModelDRA runs at least")
)

const (
	draStepCount = 160
	// draAtOnce histories run side by side, since each start of a proxy waits a second in upstream's publisher.
	draAtOnce = 4
)

// draRequired is what a run must have seen for its silence to mean anything.
var draRequired = []string{
	"prepared exclusive", "prepared replica", "prepared slice", "prepared memory", "prepared distinct", "prepared vendor's share",
	"prepared again", "prepared after a reboot", "prepared on a retired device", "prepared beside a device plugin pod",
	"placed from an old view", "placed beside a retired device", "placed beside another offer", "placed while the proxy was away",
	"a forced claim was refused", "a claim was never unprepared", "a card moved to DRA", "a card moved from DRA",
	"at rest with retired", "at rest with moving", "at rest with unhealthy", "granted replica", "replayed",
	"step kubelet restart", "step proxy restart", "step vendor restart", "step reboot", "step API down", "step repartition",
	"step counts", "step slice size", "step card size", "step rename", "step delete rule", "step move rule", "step move card", "step move node",
}

// TestModelDRA is TestModel for a node with both front ends. docs/testing.md lists the steps and the invariants.
func TestModelDRA(t *testing.T) {
	tally := &modelTally{}
	var begun atomic.Int32
	var workers sync.WaitGroup
	for range draAtOnce {
		workers.Go(func() {
			for !t.Failed() {
				// Some events depend on races, so a run that missed one goes on.
				i := int(begun.Add(1)) - 1
				if i >= *draHistories && len(tally.missing(draRequired)) == 0 || i >= *draHistories+80 {
					return
				}
				if err := runDRAHistory(*draSeed+i, tally); err != nil {
					t.Errorf("the journal of history %d:\n%v", *draSeed+i, err)
				}
			}
		})
	}
	workers.Wait()
	if missing := tally.missing(draRequired); len(missing) > 0 && !t.Failed() {
		t.Errorf("VIOLATION: the run never saw %q", missing)
	}
	t.Log(tally)
}

func runDRAHistory(seed int, tally *modelTally) error {
	platform := modelPlatformOf(2 * seed) // no kubelet with DRA is an old one
	tally.add("histories")
	platform.cluster = fakedra.NewCluster()
	m, err := newModelNode(rapid.Custom(draDrawSetting).Example(seed<<16), platform, uint64(seed), tally)
	if err != nil {
		return fmt.Errorf("set up the node: %w", err)
	}
	n := newDRANode(m)
	defer n.close()
	for i := 1; i <= draStepCount && n.err() == nil; i++ {
		n.apply(draSteps.Example(seed<<16 + i))
		n.check()
	}
	n.calm(0)
	n.check()
	n.empty()
	return n.err()
}
