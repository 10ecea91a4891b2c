package admission

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const wholeOrShared = `{from: "*", offer: [{}, {name: nvidia.com/sharedgpu, replicas: 4}]}`

// withAndWithoutWatch runs a test on an old and a new kubelet, each with and without the Pod watch.
func withAndWithoutWatch(t *testing.T, test func(r *rig, old, watched bool)) {
	for _, old := range []bool{false, true} {
		for _, watched := range []bool{false, true} {
			t.Run(fmt.Sprintf("old kubelet %v, watch %v", old, watched), func(t *testing.T) {
				r := newRigWith(t, fakekubelet.Options{KeepsLastPod: old})
				if r.opts.Timing.Poll = 20 * time.Millisecond; watched {
					r.watchPods()
				}
				test(r, old, watched)
			})
		}
	}
}

// oneCard offers the card a both whole and shared.
func (r *rig) oneCard() {
	r.startProxy(wholeOrShared)
	r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices("a")}})
	r.await(gpuName, 1, 0)
	r.await(sharedName, 4, 0)
}

// readOften gives the proxy many chances to draw a wrong conclusion, with the best evidence there is.
func (r *rig) readOften() {
	r.awaitReads(3)
	for range 3 {
		r.proxy.frontEnd.Holds.LookAgain(r.Context())
	}
}

func (r *rig) wantClosed(name string) {
	r.Helper()
	if listed, healthy := r.proxy.Snapshot().Plan.Count(name); listed == 0 || healthy > 0 {
		r.Fatalf("%d of %d %s are healthy, want none", healthy, listed, name)
	}
}

func (r *rig) wantNote(text string) {
	r.Helper()
	if notes := r.proxy.Notes(); !slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, text) }) {
		r.Errorf("the notes are %q, want one with %q", notes, text)
	}
}

// passPod runs a pod without devices for a while.
func (r *rig) passPod(name string) {
	r.Helper()
	_, err := r.kubelet.Admit(testkit.Context(r), fakekubelet.Pod{Name: name})
	r.must(err)
	r.proxy.frontEnd.Holds.Refresh(r.Context())
	r.must(r.kubelet.Delete(name))
	r.proxy.frontEnd.Holds.Refresh(r.Context())
}

// stallInNeighbour begins to admit a pod, and returns when another plugin has its Allocate.
// Calling finish lets that plugin answer, and returns the outcome of the admission.
func (r *rig) stallInNeighbour(neighbour *fakevendor.Plugin, pod fakekubelet.Pod) (finish func() error) {
	r.Helper()
	neighbour.Hang(fakevendor.Allocate)
	outcome := make(chan error, 1)
	go func() {
		_, err := r.kubelet.Admit(r.Context(), pod)
		outcome <- err
	}()
	r.must(neighbour.Wait(testkit.Context(r), func(s fakevendor.State) bool { return s.Hanging > 0 }))
	return func() error {
		neighbour.Unhang()
		return <-outcome
	}
}

// stallAfterGrant stalls a pod whose one init container has its shared slot and waits for another
// plugin. The kubelet takes a container's names in any order, so that may take some tries.
func (r *rig) stallAfterGrant(neighbour *fakevendor.Plugin) (finish func() error) {
	r.Helper()
	for {
		finish = r.stallInNeighbour(neighbour, fakekubelet.Pod{
			Name: "slow", InitContainers: []fakekubelet.Container{{Limits: map[string]int{sharedName: 1, neighbourName: 1}}},
		})
		if len(r.kubelet.State().Pods["slow"].IDs(sharedName)) > 0 {
			return finish
		}
		r.must(r.kubelet.Delete("slow"))
		_ = finish() // it fails, as its pod is gone
		r.passPod("other")
		r.passPod("another")
	}
}

func (r *rig) neighbour() *fakevendor.Plugin {
	r.Helper()
	neighbour, err := startNeighbour(r.kubelet)
	r.must(err)
	r.Cleanup(neighbour.Kill)
	r.await(neighbourName, 64, 0)
	return neighbour
}

func TestANewProxyOffersNothingUntilItHasReadTheHolds(t *testing.T) {
	r := newRig(t)
	r.oneCard()
	r.admit(gpuName, 1, "a")
	r.proxy.Close()
	r.await(sharedName, 0, 4)
	r.kubelet.SetOutage(true)
	r.must(r.kubelet.SetGarbled(true))

	r.startProxy(wholeOrShared)
	r.awaitSnapshot("the devices", func(s core.Snapshot) bool { return len(s.Devices) == 1 })
	r.awaitReads(6)
	r.wantClosed(sharedName)
	r.wantError(r.proxy.Ready(), "no slot is on offer until the proxy has read from the kubelet")
	r.awaitSnapshot("the cause", func(s core.Snapshot) bool {
		return strings.Contains(strings.Join(s.Problems, "\n"), "cannot read the kubelet's checkpoint")
	})
	if r.kubelet.State().Resources[sharedName].Connected {
		t.Error("the kubelet was sent a list that may lack held IDs")
	}

	// The checkpoint alone is enough.
	r.must(r.kubelet.SetGarbled(false))
	r.awaitSnapshot("the holds", func(s core.Snapshot) bool { return s.HoldsKnown })
	r.await(gpuName, 1, 0)
	r.awaitReady()
	r.wantClosed(sharedName)
}

func TestANewProxyHasADamagedCheckpointRewrittenBeforeItOffersAnything(t *testing.T) {
	r := newRig(t)
	r.oneCard()
	r.admit(gpuName, 1, "a")
	r.proxy.Close()
	r.await(sharedName, 0, 4)
	r.await(gpuName, 0, 1)
	r.kubelet.SetOutage(true)
	r.must(os.WriteFile(r.kubelet.CheckpointFile(), []byte(`{"Data":`), 0o600))

	r.startProxy(wholeOrShared)
	r.awaitSnapshot("the holds", func(s core.Snapshot) bool {
		if _, healthy := s.Plan.Count(sharedName); healthy > 0 {
			t.Fatal("a shared slot is on offer beside an exclusive pod")
		}
		return s.HoldsKnown
	})
	r.await(gpuName, 1, 0)
}

func TestAGrantOutlastsASlowNeighbour(t *testing.T) {
	withAndWithoutWatch(t, func(r *rig, old, watched bool) {
		r.oneCard()
		finish := r.stallAfterGrant(r.neighbour())
		r.readOften()
		r.wantClosed(gpuName)
		r.must(finish())
		r.proxy.frontEnd.Holds.LookAgain(r.Context())
		r.wantClosed(gpuName)

		if r.must(r.kubelet.Delete("slow")); old && !watched {
			r.readOften()
			r.wantClosed(gpuName)
			r.wantNote("only the kubelet's checkpoint shows")
			r.passPod("next")
		}
		r.await(gpuName, 1, 0)
		r.admit(gpuName, 1, "a")
	})
}

func TestAGrantThatNoPodGotEndsOnEvidence(t *testing.T) {
	withAndWithoutWatch(t, func(r *rig, _, watched bool) {
		r.oneCard()
		r.must(r.allocateBlindly(sharedName, "a::0"))
		if !watched {
			r.readOften()
			r.wantClosed(gpuName)
			r.wantNote("the kubelet has recorded no pod for it")
			r.passPod("next")
		}
		r.awaitSnapshot("the card", func(s core.Snapshot) bool { return s.Admittable[gpuName] == 1 && len(s.Plan.Occupancy()[0].Holds) == 0 })
	})
}

func TestAPodThatANeighbourFailsGivesItsCardBack(t *testing.T) {
	r := newRig(t)
	r.watchPods()
	r.oneCard()
	neighbour := r.neighbour()
	finish := r.stallAfterGrant(neighbour)
	r.await(gpuName, 0, 1)
	neighbour.FailAllocate(status.Error(codes.Internal, "no"))
	r.wantError(finish(), "no")
	r.await(gpuName, 1, 0)
}

func TestAnInitContainersHoldDoesNotEndWithAnotherPod(t *testing.T) {
	withAndWithoutWatch(t, func(r *rig, _, _ bool) {
		r.oneCard()
		finish := r.stallInNeighbour(r.neighbour(), fakekubelet.Pod{Name: "slow", InitContainers: []fakekubelet.Container{
			{Limits: map[string]int{neighbourName: 1}}, {Limits: map[string]int{sharedName: 1}},
		}})
		r.proxy.frontEnd.Holds.Refresh(r.Context())
		r.must(finish())
		r.passPod("unrelated")
		r.proxy.frontEnd.Holds.LookAgain(r.Context())
		r.wantClosed(gpuName)
	})
}

func TestANewProxyLearnsOfAGrantThatOnlyTheKubeletsMemoryHad(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Poll = time.Hour
	r.startProxy(shareFour) // no other list changes, so nothing rewrites the checkpoint
	r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices("a")}})
	r.await(sharedName, 4, 0)
	finish := r.stallAfterGrant(r.neighbour())
	r.proxy.Close()
	// The proxy reads again this long after the stream opens. If the kubelet is slower, the next admission's look finds the grant.
	r.opts.Timing.Propagation = time.Second
	r.startProxy(wholeCards)
	r.await(gpuName, 0, 1)
	r.must(finish())
}

func TestACardDoesNotChangeItsUseWithoutASecondLook(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Poll, r.opts.Timing.Propagation = time.Hour, 50*time.Millisecond
	r.oneCard()
	r.awaitSnapshot("the read that follows the lists", func(s core.Snapshot) bool { return s.Admittable[gpuName] == 1 })
	// A second plugin gives the card away behind the proxy's back.
	r.startVendor(fakevendor.Options{Dir: r.opts.KubeletDir, Resources: map[string][]fakevendor.Device{gpuName + ".shared": fakevendor.Devices("a::0")}})
	r.await(gpuName+".shared", 1, 0)
	r.admit(gpuName+".shared", 1, "a::0")
	if _, err := r.try(gpuName, 1); err == nil {
		t.Error("the card was given whole beside a shared pod")
	}
}

func TestTheLastPodOfAnOldKubeletIsReleased(t *testing.T) {
	for name, tc := range map[string]struct {
		main    int
		watched bool
		end     func(*fakekubelet.Kubelet, string) error
	}{
		"deleted, without the watch":  {1, false, (*fakekubelet.Kubelet).Delete},
		"deleted, from an init":       {0, true, (*fakekubelet.Kubelet).Delete},
		"finished, but there":         {1, true, (*fakekubelet.Kubelet).Finish},
		"finished, and from an init ": {0, true, (*fakekubelet.Kubelet).Finish},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRigWith(t, fakekubelet.Options{KeepsLastPod: true})
			if tc.watched {
				r.watchPods()
			}
			r.oneCard()
			r.admitPod("last", sharedName, 1, tc.main)
			r.proxy.frontEnd.Holds.Refresh(t.Context())
			r.await(gpuName, 0, 1)
			r.must(tc.end(r.kubelet, "last"))
			r.await(gpuName, 1, 0)
			r.proxy.frontEnd.Holds.LookAgain(t.Context()) // the kubelet's word does not bring it back
			r.admit(gpuName, 1, "a")
		})
	}
}

func TestAnIDThatTheKubeletForgotIsNotGrantedTwice(t *testing.T) {
	for name, tc := range map[string]struct {
		init    bool
		numa    []int64
		watched bool
	}{
		"of a running container":                        {},
		"of an init container":                          {init: true},
		"of a running container, with no preference":    {numa: []int64{0}},
		"of an init container, with no preference":      {init: true, numa: []int64{0}},
		"of an init container, with only the Pod watch": {init: true, numa: []int64{0}, watched: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if r.opts.Timing.Poll = time.Hour; tc.watched {
				r.watchPods()
			}
			r.startProxy(wholeCards)
			vendor := r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{
				gpuName: {{ID: "a", NUMA: []int64{1}}, {ID: "b", NUMA: []int64{0}}},
			}})
			r.await(gpuName, 2, 0)
			r.admit(gpuName, 1, "a")
			holder := fakekubelet.NewPod("holder", gpuName, 1)
			if tc.init {
				holder.InitContainers, holder.Containers = holder.Containers, nil
			}
			finish := r.stallInNeighbour(vendor, holder)
			r.must(r.kubelet.Delete("pod-1"))
			r.kubelet.Collect()
			r.must(finish())
			if got := r.kubelet.Forgotten(); !slices.Equal(got, []string{gpuName}) {
				t.Fatalf("the kubelet has forgotten IDs of %v", got)
			}

			vendor.OverridePreference(func(c fakevendor.Call) ([]string, error) { return []string{slices.Max(c.IDs)}, nil })
			next := fakekubelet.NewPod("next", gpuName, 1)
			next.NUMA = tc.numa
			admitted, err := r.kubelet.Admit(testkit.Context(t), next)
			if tc.numa != nil {
				r.wantError(err, "nothing shows that the pod that holds it has ended")
			} else if r.must(err); cardsOf(admitted.Containers[0]) != "a" {
				t.Errorf("the next pod got %v", admitted.Containers[0].IDs)
			}
		})
	}
}

func TestAnInitContainerPassesOnADeviceOfANUMANode(t *testing.T) {
	withAndWithoutWatch(t, func(r *rig, _, _ bool) {
		r.startProxy(wholeCards)
		r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: {{ID: "a", NUMA: []int64{0}}}}})
		r.await(gpuName, 1, 0)
		for i := range 5 {
			r.admitPod(fmt.Sprint("pod-", i), gpuName, 1, 1)
			r.must(r.kubelet.Delete(fmt.Sprint("pod-", i)))
		}
	})
}

func TestAnInitContainerPassesOnItsDeviceThoughTheWatchShowsAnEarlierPod(t *testing.T) {
	for name, mode := range map[string]watchMode{"lagging": watchLagging, "down": watchDown} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			watch := r.watchPods()
			r.startProxy(shareFour)
			vendor := r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: {{ID: "a", NUMA: []int64{0}}}}})
			r.await(sharedName, 4, 0)
			r.awaitReplies("a")
			finish := r.stallInNeighbour(vendor, fakekubelet.NewPod("earlier", sharedName, 1))
			watch.update()
			watch.set(mode)
			r.must(finish())
			r.awaitReads(2)
			r.admitPod("both", sharedName, 1, 1)
		})
	}
}

func TestARefusalCorrectsTheListBeforeTheNextPod(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Poll = time.Hour
	r.startProxy(`{from: "*", offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}`)
	r.startVendor(fakevendor.Options{})
	r.await(sharedName, 4, 0)
	for _, card := range []string{"a", "b", "a", "b"} {
		r.admit(sharedName, 1, card)
	}
	r.must(r.proxy.SetConfig(r.config(`{from: "*", devices: {ids: a}, offer: []}, {from: "*", offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}`)))
	for i, pod := range []string{"pod-1", "pod-3"} {
		r.must(r.kubelet.Delete(pod))
		_, err := r.try(sharedName, 1)
		if _, healthy := r.proxy.Snapshot().Plan.Count(sharedName); err == nil || healthy != 3-i {
			t.Errorf("after the refusal (%v), %d slots are healthy, want %d", err, healthy, 3-i)
		}
	}
}

func TestASlotAboveALoweredCountGoesToThePodThatReplacesItsHolder(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Poll, r.opts.Timing.Propagation = time.Hour, time.Hour // only the admission notices the end
	r.startProxy(shareFour)
	r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices("a")}})
	r.await(sharedName, 4, 0)
	for range 3 {
		r.admit(sharedName, 1, "a")
	}
	r.must(r.kubelet.Delete("pod-2"))
	r.proxy.frontEnd.Holds.LookAgain(t.Context())
	r.must(r.proxy.SetConfig(r.config(`{from: "*", offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}`)))
	r.await(sharedName, 2, 0)
	r.must(r.kubelet.Delete("pod-3"))
	r.admit(sharedName, 1, "a")
}
