package dra

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/names"
	"github.com/share-proxy/share-proxy/internal/util/refusal"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// plugin is the driver as the kubelet calls it.
type plugin struct{ *FrontEnd }

// PrepareResourceClaims gives each claim an outcome of its own.
func (p plugin) PrepareResourceClaims(ctx context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	results := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		cdiNames, err := p.prepare(ctx, string(claim.UID), p.summarize(claim))
		result := kubeletplugin.PrepareResult{Err: err}
		for _, r := range ourResults(claim) {
			result.Devices = append(result.Devices, kubeletplugin.Device{
				Requests: []string{r.Request}, PoolName: r.Pool, DeviceName: r.Device, ShareID: r.ShareID, CDIDeviceIDs: cdiNames[r.Request],
			})
			delete(cdiNames, r.Request) // the request's first device carries them for all
		}
		results[claim.UID] = result
	}
	return results, nil
}

// UnprepareResourceClaims also gets the claims that were never prepared.
func (p plugin) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results := map[types.UID]error{}
	for _, claim := range claims {
		done := p.turns.take(string(claim.UID))
		results[claim.UID] = p.release(string(claim.UID))
		done()
	}
	return results, nil
}

// HandleError hears of the end of a gRPC server.
func (p plugin) HandleError(_ context.Context, err error, msg string) {
	p.core.SetProblem("dra server", fmt.Errorf("%s: %w; restart share-proxy's container", msg, err))
	p.core.SetDriverRegistered(false)
}

func ourResults(claim *resourceapi.ResourceClaim) []resourceapi.DeviceRequestAllocationResult {
	if claim.Status.Allocation == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(claim.Status.Allocation.Devices.Results), func(r resourceapi.DeviceRequestAllocationResult) bool {
		return r.Driver != names.Driver
	})
}

func (f *FrontEnd) summarize(claim *resourceapi.ResourceClaim) pool.Claim {
	c := pool.Claim{Name: claim.Namespace + "/" + claim.Name}
	if i := slices.IndexFunc(claim.Status.ReservedFor, func(r resourceapi.ResourceClaimConsumerReference) bool { return r.Resource == "pods" }); i >= 0 {
		c.Pod, c.PodUID = claim.Namespace+"/"+claim.Status.ReservedFor[i].Name, string(claim.Status.ReservedFor[i].UID)
	}
	for _, r := range ourResults(claim) {
		memory := r.ConsumedCapacity[names.MemoryCapacity]
		use := pool.Use{Request: r.Request, Device: r.Device, MemoryMiB: (memory.Value() + 1<<20 - 1) >> 20, Admin: r.AdminAccess != nil && *r.AdminAccess}
		if r.Pool != f.Name { // another node's device can have the same name
			use.Device = r.Pool + "/" + r.Device
		}
		c.Uses = append(c.Uses, use)
	}
	return c
}

// prepare returns the CDI devices of each request. The kubelet waits a minute after a failure, and only
// this pod waits for the call, so it goes on trying while what is in the way may pass.
func (f *FrontEnd) prepare(ctx context.Context, uid string, claim pool.Claim) (cdiNames map[string][]string, err error) {
	defer f.turns.take(uid)()
	if cdiNames := f.store.cdiNames(uid); cdiNames != nil && f.hasSpec(uid) {
		return cdiNames, nil
	}
	call, begun := core.Call{Method: "NodePrepareResources", Name: "other"}, time.Now()
	for suspected := false; ; {
		snap := f.core.Snapshot()
		if len(claim.Uses) > 0 && snap.Pool.Lookup(claim.Uses[0].Device) != nil {
			call.Name = snap.Pool.Lookup(claim.Uses[0].Device).Offer.Name
		}
		cdiNames, call.Replayed, err = f.tryPrepare(ctx, uid, claim)
		call.Refusal = refusal.Of(err)
		if err == nil || !mayPass(call.Refusal.Reason) || time.Since(begun) >= f.Timing.PrepareWait {
			break
		}
		if call.Refusal.Reason == replicas.NoRoom && !suspected && time.Since(begun) >= f.Timing.Retire {
			suspected = true
			f.suspect.Ring()
		}
		// A failed attempt changes the core itself, so without the pause this would spin.
		if !wait.Sleep(ctx, f.Timing.Propagation) || !wait.For(ctx, snap.Changed, f.Timing.Poll) {
			break
		}
	}
	if call.Duration = time.Since(begun); f.OnCall != nil {
		f.OnCall(call)
	}
	if err != nil {
		f.core.SetProblem(claimSubject(uid), fmt.Errorf("pod %s cannot start: %w", claim.Pod, call.Refusal))
		return nil, call.Refusal
	}
	f.core.SetProblem(claimSubject(uid), nil)
	return cdiNames, nil
}

func claimSubject(uid string) string { return "dra claim " + uid }

func mayPass(reason replicas.Reason) bool {
	return reason == replicas.VendorAway || reason == replicas.HoldsUnknown || reason == replicas.NoRoom || reason == replicas.InUse
}

// tryPrepare holds the claim's devices, asks the vendors, and stores the claim before any container can use it.
func (f *FrontEnd) tryPrepare(ctx context.Context, uid string, claim pool.Claim) (_ map[string][]string, replayed bool, err error) {
	held, refused := f.core.HoldClaim(uid, claim)
	if refused != nil {
		return nil, false, refused
	}
	defer func() {
		// One that is stored was prepared before a reboot, or may be in use.
		if err != nil && f.store.cdiNames(uid) == nil {
			f.core.ReleaseClaim(uid)
		}
	}()
	replies := map[string]*pluginapi.ContainerAllocateResponse{}
	for _, request := range slices.Sorted(maps.Keys(held.Grants)) {
		reply, kept, err := f.vendors.Allocate(ctx, held.Grants[request], nil)
		if err == nil {
			_, err = f.vendors.PreStart(ctx, held.Grants[request].Devices)
		}
		if err != nil {
			return nil, false, err
		}
		replies[request], replayed = reply.ContainerResponses[0], replayed || kept
	}
	spec, cdiNames, err := toCDI(uid, replies)
	if err == nil {
		err = f.store.saveClaim(uid, record{Claim: held.Claim, Devices: held.Devices, CDINames: cdiNames})
	}
	if err == nil {
		err = f.writeSpec(uid, spec)
	}
	return maps.Clone(cdiNames), replayed, err
}

// release undoes whatever there is of a claim. The caller has the claim's turn.
func (f *FrontEnd) release(uid string) error {
	if err := errors.Join(f.removeSpec(uid), f.store.removeClaim(uid)); err != nil {
		return fmt.Errorf("share-proxy cannot release the claim: %w; mount its directories writable", err)
	}
	f.core.ReleaseClaim(uid)
	f.core.SetProblem(claimSubject(uid), nil)
	return nil
}

// claimTurns lets one call at a time work on a claim. Pods that share a claim prepare it at once.
type claimTurns struct{ busy sync.Map }

// take waits for the claim's turn, and returns the function that ends it.
func (t *claimTurns) take(uid string) (done func()) {
	mine := make(chan struct{})
	for {
		other, taken := t.busy.LoadOrStore(uid, mine)
		if !taken {
			return func() {
				t.busy.Delete(uid)
				close(mine)
			}
		}
		<-other.(chan struct{})
	}
}
