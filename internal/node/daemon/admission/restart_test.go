package admission

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

var everyHabit = map[string]func() fakevendor.Habits{
	"NVIDIA": fakevendor.NVIDIA, "AMD": fakevendor.AMD, "Intel": fakevendor.Intel, "generic": fakevendor.Generic,
}

// keepRunning starts a plugin again whenever it exits by itself, as the kubelet does its container.
func (r *rig) keepRunning(vendor *fakevendor.Plugin) {
	done := make(chan struct{})
	r.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for vendor.Wait(r.Context(), func(s fakevendor.State) bool { return !s.Running }) == nil && r.Context().Err() == nil {
			_ = vendor.Start()
		}
	}()
}

func TestAnyStartOrderAndAnyRestartHeals(t *testing.T) {
	for name, habits := range everyHabit {
		for _, order := range []string{"kpv", "kvp", "pkv", "pvk", "vkp", "vpk"} {
			t.Run(name+"/"+order, func(t *testing.T) {
				r := newRig(t)
				r.kubelet.Stop()
				var vendor *fakevendor.Plugin
				for _, party := range order {
					switch party {
					case 'k':
						r.must(r.kubelet.Start())
					case 'p':
						r.startProxy(shareFour)
					case 'v':
						vendor = r.startVendor(fakevendor.Options{Habits: habits()})
						r.keepRunning(vendor)
					}
				}
				for _, restart := range []func(){
					func() {},
					func() { r.must(r.kubelet.Restart()) },
					func() {
						r.proxy.Close()
						r.await(sharedName, 0, 8)
						r.startProxy(shareFour)
					},
				} {
					restart()
					r.await(sharedName, 8, 0)
					_, err := r.try(sharedName, 1)
					r.must(err)
				}
			})
		}
	}
}

func TestAKubeletRestartNeverTouchesTheVendor(t *testing.T) {
	r := newRig(t)
	vendor := r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	r.must(vendor.SetHealth(gpuName, "a", false))
	r.await(sharedName, 4, 4)
	before := r.kubelet.State().Resources[sharedName].Endpoint
	r.must(r.kubelet.Restart())
	r.await(sharedName, 4, 4)
	if s := vendor.State(); s.StreamsOpened != 1 || s.StreamsCancelled != 0 || r.kubelet.State().Resources[sharedName].Endpoint == before {
		t.Errorf("want one stream to the vendor, and a new socket for the kubelet; got %v", s)
	}
}

func TestStandaloneSurvivesAProxyRestartAfterAKubeletRestart(t *testing.T) {
	r := newRig(t)
	r.opts.VendorDir, r.opts.VendorEndpointDir = filepath.Join(r.opts.KubeletDir, "share-proxy"), r.opts.KubeletDir
	r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	r.must(r.kubelet.Restart()) // which deletes the vendor's socket
	r.await(sharedName, 8, 0)
	r.admit(sharedName, 1, "a")
	r.proxy.Close()
	r.await(sharedName, 0, 8)
	r.startProxy(shareFour)
	r.await(sharedName, 8, 0)
	r.admit(sharedName, 1, "b")
}

func TestTheProxyRegistersAgainWhenAnOldStreamDisconnectsIt(t *testing.T) {
	r := newRig(t)
	direct := r.startVendor(fakevendor.Options{Dir: r.opts.KubeletDir})
	r.await(gpuName, 2, 0)
	r.sharing(`{from: "*", offer: [{replicas: 4}]}`)
	r.await(gpuName, 8, 0)
	direct.Kill()
	r.must(r.kubelet.Wait(testkit.Context(t), func(s fakekubelet.State) bool {
		return s.Resources[gpuName].Registrations >= 3 && len(s.Resources[gpuName].Healthy) == 8
	}))
}

// awaitReplies waits until the proxy could replay these cards.
func (r *rig) awaitReplies(ids ...string) {
	r.Helper()
	r.awaitSnapshot("the replies", func(s core.Snapshot) bool {
		return !slices.ContainsFunc(ids, func(id string) bool {
			return !slices.ContainsFunc(s.Devices, func(d rename.Assignment) bool { return d.ID == id && d.Replayable })
		})
	})
}

func TestSharedPodsRunWhileTheVendorIsAway(t *testing.T) {
	r := newRig(t)
	replayed := make(chan bool, 8)
	r.opts.OnCall = func(c core.Call) {
		if c.Method == "Allocate" {
			replayed <- c.Replayed
		}
	}
	vendor := r.sharing(`{from: "*", offer: [{}, {name: nvidia.com/sharedgpu, replicas: 4}]}`)
	r.await(sharedName, 8, 0)
	r.awaitReplies("a", "b")
	r.admit(sharedName, 2, "a,b") // a reply for two cards must not be kept for either
	vendor.Kill()
	r.admit(sharedName, 1, "a")
	r.admit(sharedName, 2, "a,b")
	r.log.Await(t, "the vendor's plugin for nvidia.com/gpu has stopped")
	r.wantError(r.proxy.Ready(), "is not connected")
	if got := fmt.Sprint(<-replayed, <-replayed, <-replayed); got != "false true true" {
		t.Errorf("replayed: %s", got)
	}
}

func TestAVendorThatDiesDuringAllocateFailsNoSharedPod(t *testing.T) {
	r := newRig(t)
	vendor := r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	r.awaitReplies("a", "b")
	vendor.Hang(fakevendor.Allocate)
	go func() {
		if vendor.Wait(t.Context(), func(s fakevendor.State) bool { return s.Hanging > 0 }) == nil {
			vendor.Kill()
		}
	}()
	r.admit(sharedName, 1, "a")
}

func TestExclusiveDevicesTurnUnhealthyAtOnceAndAllGoAfterTheGrace(t *testing.T) {
	for grace, unhealthy := range map[time.Duration]int{time.Hour: 1, time.Millisecond: 0} {
		t.Run(grace.String(), func(t *testing.T) {
			r := newRig(t)
			r.opts.Timing.Grace = grace
			vendor := r.sharing(wholeCards)
			r.await(gpuName, 2, 0)
			r.admit(gpuName, 1, "a")
			vendor.Kill()
			r.await(gpuName, 1, unhealthy) // the held one stays
			r.must(vendor.Start())
			r.await(gpuName, 2, 0)
			r.admit(gpuName, 1, "b")
		})
	}
}

func TestAReturningVendorsEmptyFirstListIsNoNews(t *testing.T) {
	r := newRig(t)
	r.startProxy(shareFour)
	vendor := r.startVendor(fakevendor.Options{Habits: fakevendor.Intel()})
	r.await(sharedName, 8, 0)
	r.awaitReplies("a", "b")
	before := r.kubelet.State().Resources[sharedName]
	vendor.Kill()
	vendor.SetDevices(gpuName, fakevendor.Devices("a", "b", "c")...)
	r.must(vendor.Start())
	r.await(sharedName, 12, 0)
	if after := r.kubelet.State().Resources[sharedName]; after.Lists != before.Lists+1 || after.Registrations != 1 {
		t.Errorf("the kubelet got %d more lists and %d registrations, want 1 and 1", after.Lists-before.Lists, after.Registrations)
	}
}

func TestAMDsSecondRegistrationLeavesTheFirstStreamOpenAndHeard(t *testing.T) {
	r := newRig(t)
	r.startProxy(shareFour)
	vendor := r.startVendor(fakevendor.Options{Habits: fakevendor.AMD()})
	r.await(sharedName, 8, 0)
	r.awaitReplies("a", "b")
	vendor.Reregister()
	r.must(vendor.Wait(testkit.Context(t), func(s fakevendor.State) bool { return s.Resources[gpuName].Streams == 2 }))
	r.must(vendor.Wait(testkit.Context(t), func(s fakevendor.State) bool { return s.CallCounts[fakevendor.Allocate] >= 4 })) // its list is in
	r.must(vendor.SetHealth(gpuName, "a", false))
	r.await(sharedName, 4, 4)
	r.must(vendor.SetHealth(gpuName, "b", false))
	r.await(sharedName, 0, 8)
	if s := vendor.State(); !s.Running || s.StreamsCancelled > 0 {
		t.Errorf("got %v", s)
	}
}

func TestResourcesComeAndGo(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Grace = time.Millisecond
	vendor := r.sharing(`{from: "*", offer: [{replicas: 2}]}`)
	vendor.SetDevices("nvidia.com/extra", fakevendor.Devices("x")...)
	r.await("nvidia.com/extra", 2, 0)
	vendor.RemoveResource("nvidia.com/extra")
	r.await("nvidia.com/extra", 0, 0)
	r.await(gpuName, 4, 0)
	r.proxy.Close()
	for _, dir := range []string{r.opts.KubeletDir, r.opts.VendorDir} {
		if left, _ := filepath.Glob(filepath.Join(dir, "*share-proxy*")); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
	if _, err := os.Stat(filepath.Join(r.opts.VendorDir, api.KubeletSocket)); err == nil {
		t.Error("the vendors' socket was left behind")
	}
}
