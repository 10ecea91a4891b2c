package admission

import (
	"fmt"
	"slices"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

var measurableCards = map[string]rename.Facts{"a": {PCIAddress: "0000:01:00.0", MemoryMiB: 4096}, "b": {PCIAddress: "0000:02:00.0", MemoryMiB: 4096}}

// loseCheckpointUnderTwoContainers runs the pod "pair", and returns the ID of its container "two".
func (r *rig) loseCheckpointUnderTwoContainers() string {
	r.sharing(shareFour)
	r.proxy.SetFacts(measurableCards, "")
	r.await(sharedName, 8, 0)
	limits := map[string]int{sharedName: 1}
	pod, err := r.kubelet.Admit(testkit.Context(r), fakekubelet.Pod{
		Name: "pair", Containers: []fakekubelet.Container{{Name: "one", Limits: limits}, {Name: "two", Limits: limits}},
	})
	r.must(err)
	r.readOften()
	r.must(r.kubelet.LoseCheckpoint())
	r.await(sharedName, 8, 0)
	r.readOften()
	return pod.Containers[1].IDs[sharedName][0]
}

// restartOne restarts the container "one", and returns its new ID.
func (r *rig) restartOne() string {
	started, err := r.kubelet.RestartContainer(testkit.Context(r), "pair", "one")
	r.must(err)
	return started.IDs[sharedName][0]
}

// awaitHeldByPair waits until these IDs, and no others, are held, all by the pod "pair".
func (r *rig) awaitHeldByPair(ids ...string) {
	r.Helper()
	var got, want []string
	for _, id := range slices.Sorted(slices.Values(ids)) {
		want = append(want, id+" default/pair")
	}
	err := r.kubelet.Wait(testkit.Context(r), func(fakekubelet.State) bool {
		got = nil
		for _, u := range r.proxy.Snapshot().Plan.Occupancy() {
			for _, h := range u.Holds {
				got = append(got, h.ID+" "+h.Pod)
			}
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
	if err != nil {
		r.Fatalf("got the holds %q, want %q", got, want)
	}
}

// wantDoubt checks the doubt about the pod "pair" on each card that it holds.
func (r *rig) wantDoubt(want core.Doubt) {
	r.Helper()
	var doubts []core.Doubt
	_, books := r.proxy.Books(nil)
	for _, card := range books.Cards {
		for _, account := range card.Accounts {
			doubts = append(doubts, account.Doubt)
		}
	}
	if !slices.Equal(slices.Compact(doubts), []core.Doubt{want}) {
		r.Errorf("got the doubts %q, want %q", doubts, want)
	}
}

func TestBothHoldsStayWhenOneContainerRestartsAfterALostCheckpoint(t *testing.T) {
	withAndWithoutWatch(t, func(r *rig, _, watched bool) {
		two := r.loseCheckpointUnderTwoContainers()
		if !watched {
			// Nothing keeps the kubelet from giving the container the slot of the other.
			r.proxy.SetCordon([]string{two[:1]})
			r.await(sharedName, 4, 4)
		}
		r.awaitHeldByPair(r.restartOne(), two)
		r.wantDoubt("")
	})
}

func TestANewProxyDoubtsAPodThatOutlivedTheCheckpoint(t *testing.T) {
	for _, watched := range []bool{false, true} {
		t.Run(fmt.Sprint("watch ", watched), func(t *testing.T) {
			r := newRig(t)
			r.opts.Timing.Poll /= 10
			if watched {
				r.watchPods()
			}
			r.loseCheckpointUnderTwoContainers()
			r.proxy.Close()
			r.await(sharedName, 0, 8)
			r.startProxy(shareFour)
			r.proxy.SetFacts(measurableCards, "")
			r.await(sharedName, 8, 0)
			r.awaitHeldByPair(r.restartOne())
			r.wantDoubt(core.DoubtPartial)
			if watched {
				r.wantNote("no record of all that default/pair got of " + sharedName)
			}
		})
	}
}
