package admission

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// newSurveyedRig looks for leftover claims about twice a second.
func newSurveyedRig(t *testing.T) *draRig {
	r := newDRARig(t)
	r.opts.Timing.Poll = 2 * time.Millisecond
	return r
}

// awaitSurveys returns once a whole survey has been made since the call.
func (r *draRig) awaitSurveys() {
	r.Helper()
	list := fakedra.Call{Verb: "list", Resource: "pods"}
	before := r.count(list)
	r.must(r.cluster.Wait(testkit.Context(r), func() bool { return r.count(list) >= before+2 }))
}

func (r *draRig) claimFiles() []string {
	files, _ := filepath.Glob(filepath.Join(r.opts.DRA.StateDir, "dra", "claim-*"))
	return files
}

func (r *draRig) awaitNoClaim() {
	r.Helper()
	r.awaitSnapshot("no claim", func(s core.Snapshot) bool { return len(s.Pool.Claims) == 0 && !s.ClaimsLost })
	r.awaitProblems()
	if left := append(r.claimFiles(), r.draKubelet.Specs()...); len(left) > 0 {
		r.Errorf("the claim has left %q", left)
	}
}

func TestAClaimThatIsAllocatedAgainGetsItsNewCard(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	claim := r.schedule("pod", sharedName, 1)
	r.prepare(claim)
	onB := r.cluster.Pool().Devices[1]
	if got := r.prepare(r.cluster.Reuse(claim, fakedra.Result{Device: onB})).Env[fakevendor.VisibleDevices]; got != "b" {
		t.Errorf("the container sees %q, want b", got)
	}
	if diff := cmp.Diff(sets.New(onB.Name), r.proxy.Snapshot().Pool.Claimed()); diff != "" {
		t.Errorf("the devices that are held (-want +got):\n%s", diff)
	}
}

func TestAClaimThatNoPodHasIsReleasedOnlyOnEvidence(t *testing.T) {
	r := newSurveyedRig(t)
	r.sharingViaDRA(fakevendor.Options{})
	claim := r.schedule("pod", sharedName, 1)
	r.prepare(claim)
	wantHeld := func(when string) {
		t.Helper()
		r.awaitSurveys()
		if _, held := r.proxy.Snapshot().Pool.Claims[claim.UID]; !held {
			t.Fatalf("the claim was released while %s", when)
		}
	}
	wantHeld("its pod ran")
	r.cluster.SetDefects(fakedra.Defects{Forbidden: fakedra.Call{Verb: "get", Resource: "resourceclaims"}})
	wantHeld("claims could not be read")
	r.cluster.SetDefects(fakedra.Defects{Forbidden: fakedra.Call{Verb: "list", Resource: "pods"}})
	r.cluster.Delete("pod")
	wantHeld("pods could not be listed")
	r.cluster.SetDefects(fakedra.Defects{})
	r.awaitNoClaim()
}

func TestADamagedClaimIsClearedOnceNoPodHasIt(t *testing.T) {
	r := newSurveyedRig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.prepare(r.schedule("pod", sharedName, 1))
	r.proxy.Close()
	r.must(os.WriteFile(r.claimFiles()[0], nil, 0o600))
	r.restartProxy(shareTwoViaDRA)
	r.awaitSurveys()
	if !r.proxy.Snapshot().ClaimsLost {
		t.Fatal("the damaged claim was cleared while its pod ran")
	}
	r.cluster.Delete("pod")
	r.awaitNoClaim()
}

func TestARefusedClaimIsNoLongerReportedOnceNoPodHasIt(t *testing.T) {
	r := newSurveyedRig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.wantError(r.tryPrepare(r.cluster.Force("pod", fakedra.Result{Device: fakedra.Device{Name: "gpu-9"}})).Err, "does not publish")
	r.awaitProblems("pod team/pod cannot start")
	r.cluster.Delete("pod")
	r.awaitNoClaim()
}

// The kubelet could not unprepare the claim, so it gives the next pod the CDI devices that it remembers.
func TestAReleasedClaimIsPreparedForAPodThatTheKubeletDoesNotAskAbout(t *testing.T) {
	reuseOnB := func(t *testing.T, opts fakevendor.Options) (*draRig, func() ([]fakedra.Container, error)) {
		r := newDRARig(t)
		r.sharingViaDRA(opts)
		claim := r.schedule("pod", sharedName, 1)
		prepared := r.tryPrepare(claim)
		r.must(prepared.Err)
		onB := r.cluster.Pool().Devices[1]
		r.proxy.Close()
		r.cluster.Delete("pod")
		r.startProxy(shareTwoViaDRA)
		r.awaitSnapshot("the release", func(s core.Snapshot) bool { return len(s.Pool.Claims) == 0 })
		claim = r.cluster.Reuse(claim, fakedra.Result{Device: onB})
		return r, func() ([]fakedra.Container, error) { return r.draKubelet.StartAgain(claim, prepared) }
	}
	t.Run("it gets its new card", func(t *testing.T) {
		r, start := reuseOnB(t, fakevendor.Options{})
		r.log.Await(t, "prepared a claim that the kubelet still had as prepared")
		containers, err := start()
		r.must(err)
		if got := containers[0].Env[fakevendor.VisibleDevices]; got != "b" {
			t.Errorf("the container sees %q, want b", got)
		}
	})
	t.Run("it never gets the old card's CDI device", func(t *testing.T) {
		r, start := reuseOnB(t, fakevendor.Options{DeviceList: fakevendor.CDICRI})
		r.awaitProblems("as prepared with its earlier devices; delete the pod")
		_, err := start()
		r.wantError(err, "unresolvable")
	})
}

func TestAClaimThatGotAnotherCardWhileTheProxyWasDownKeepsItsOldOneAndIsReported(t *testing.T) {
	r := newSurveyedRig(t)
	r.sharingViaDRA(fakevendor.Options{})
	claim := r.schedule("pod", sharedName, 1)
	r.prepare(claim)
	onA, onB := r.cluster.Pool().Devices[0], r.cluster.Pool().Devices[1]
	r.proxy.Close()
	r.cluster.Delete("pod")
	claim = r.cluster.Reuse(claim, fakedra.Result{Device: onB})
	r.startProxy(shareTwoViaDRA)
	r.awaitAProblem("has the earlier devices of the claim")
	if diff := cmp.Diff(sets.New(onA.Name), r.proxy.Snapshot().Pool.Claimed()); diff != "" {
		t.Errorf("the devices that are held (-want +got):\n%s", diff)
	}
	r.finish(claim)
	r.awaitNoClaim()
}

func TestARemovedSpecIsRestoredForTheNextStartOfAContainer(t *testing.T) {
	r := newDRARig(t)
	vendor := r.sharingViaDRA(fakevendor.Options{PreStartRequired: true})
	claim := r.schedule("pod", sharedName, 1)
	prepared := r.tryPrepare(claim)
	r.must(prepared.Err)
	r.must(r.draKubelet.EmptyCDIDir())
	r.log.Await(t, "restored the CDI spec")
	containers, err := r.draKubelet.StartAgain(claim, prepared)
	r.must(err)
	if diff := cmp.Diff(prepared.Containers, containers); diff != "" {
		t.Errorf("the containers (-first +again):\n%s", diff)
	}

	// It may have been a reboot that removed it, after which the vendor must set the card up again.
	r.prepare(claim)
	if calls := vendor.Calls(fakevendor.PreStart); len(calls) != 2 {
		t.Errorf("the calls of PreStartContainer are %v, want one for each time that the claim was prepared", calls)
	}
}
