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
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/dra/store"
	"github.com/share-proxy/share-proxy/internal/util/refusal"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// plugin is the driver as the kubelet calls it.
type plugin struct {
	*FrontEnd
	server *server
}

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
		p.leftovers.forgetReleased(string(claim.UID))
		results[claim.UID] = p.release(string(claim.UID))
		done()
	}
	return results, nil
}

func ourResults(claim *resourceapi.ResourceClaim) []resourceapi.DeviceRequestAllocationResult {
	if claim.Status.Allocation == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(claim.Status.Allocation.Devices.Results), func(r resourceapi.DeviceRequestAllocationResult) bool {
		return r.Driver != api.Driver
	})
}

func (f *FrontEnd) summarize(claim *resourceapi.ResourceClaim) pool.Claim {
	c := pool.Claim{Name: claim.Namespace + "/" + claim.Name}
	if i := slices.IndexFunc(claim.Status.ReservedFor, func(r resourceapi.ResourceClaimConsumerReference) bool { return r.Resource == "pods" }); i >= 0 {
		c.Pod, c.PodUID = claim.Namespace+"/"+claim.Status.ReservedFor[i].Name, string(claim.Status.ReservedFor[i].UID)
	}
	for _, r := range ourResults(claim) {
		memory := r.ConsumedCapacity[api.MemoryCapacity]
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
	f.leftovers.forgetReleased(uid)
	if kept, found := f.store.Claim(uid); found {
		if !kept.Claim.SameDevices(claim) {
			// The scheduler allocates a claim again only once no pod has it, so the kubelet failed to unprepare it.
			if err := f.release(uid); err != nil {
				return nil, err
			}
		} else if !kept.SpecRestored && f.hasSpec(uid) {
			f.renew(uid, kept, claim)
			return maps.Clone(kept.CDINames), nil
		}
	}
	call, begun := core.Call{Method: "NodePrepareResources", Name: "other"}, time.Now()
	for suspected := false; ; {
		snap := f.core.Snapshot()
		if len(claim.Uses) > 0 && snap.Pool.Lookup(claim.Uses[0].Device) != nil {
			call.Name = snap.Pool.Lookup(claim.Uses[0].Device).Offer.Name
		}
		cdiNames, call.Replayed, err = f.tryPrepare(ctx, uid, claim, nil)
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
	f.noteOutcome(uid, claim, call.Refusal)
	if err != nil {
		return nil, call.Refusal
	}
	return cdiNames, nil
}

// renew takes up a claim that is prepared already. Its pod may be a new one.
func (f *FrontEnd) renew(uid string, kept store.Record, claim pool.Claim) {
	if kept.Claim.Pod != claim.Pod || kept.Claim.PodUID != claim.PodUID {
		claim.Uses = kept.Claim.Uses
		kept.Claim = claim
		if err := f.store.SaveClaim(uid, kept); err != nil { // the file has the right devices still
			f.writeFailed.Ring()
		}
	}
	f.core.RenewClaim(uid, kept.Claim)
}

// noteOutcome reports a claim that could not be prepared, or ends that report.
func (f *FrontEnd) noteOutcome(uid string, claim pool.Claim, refused *replicas.Refusal) {
	if refused == nil {
		f.endTrouble(uid)
		return
	}
	f.leftovers.noteTrouble(uid, claim.Name)
	f.core.SetProblem(claimSubject(uid), fmt.Errorf("pod %s cannot start: %w", claim.Pod, refused))
}

func (f *FrontEnd) endTrouble(uid string) {
	f.leftovers.forgetTrouble(uid)
	f.core.SetProblem(claimSubject(uid), nil)
}

func claimSubject(uid string) string { return "dra claim " + uid }

func mayPass(reason replicas.Reason) bool {
	return reason == replicas.VendorAway || reason == replicas.HoldsUnknown || reason == replicas.NoRoom || reason == replicas.InUse
}

// tryPrepare holds the claim's devices, asks the vendors, and stores the claim before any container can use it.
// If the kubelet will not hear the outcome, known has the CDI devices that it remembers, and no others will do.
func (f *FrontEnd) tryPrepare(ctx context.Context, uid string, claim pool.Claim, known map[string][]string) (_ map[string][]string, replayed bool, err error) {
	held, refused := f.core.HoldClaim(uid, claim)
	if refused != nil {
		return nil, false, refused
	}
	defer func() {
		// One that is stored was prepared before a reboot, or may be in use.
		if _, stored := f.store.Claim(uid); err != nil && !stored {
			f.core.ReleaseClaim(uid)
		}
	}()
	replies := map[string]*pluginapi.ContainerAllocateResponse{}
	for _, request := range slices.Sorted(maps.Keys(held.Grants)) {
		reply, kept, err := f.askVendors(ctx, held, request)
		if err != nil {
			return nil, false, err
		}
		replies[request] = reply
		replayed = replayed || kept
	}
	spec, cdiNames, err := toCDI(uid, replies)
	if err != nil {
		return nil, false, err
	}
	if known != nil && !maps.EqualFunc(known, cdiNames, sameSet) {
		return nil, false, refusal.New(replicas.NotListed,
			"the kubelet still has the claim %s as prepared with its earlier devices; delete the pod and create it again", claim.Name)
	}
	err = f.store.SaveClaim(uid, store.Record{Claim: held.Claim, Devices: held.Devices, CDINames: cdiNames, Spec: spec})
	if err == nil {
		err = f.writeSpec(uid, spec)
	}
	if err != nil {
		f.writeFailed.Ring()
	}
	return maps.Clone(cdiNames), replayed, err
}

// askVendors returns the reply for one of a claim's requests, and whether kept replies stood in for it.
// A reply that no claim for those devices could use taints them.
func (f *FrontEnd) askVendors(ctx context.Context, held core.HeldClaim, request string) (_ *pluginapi.ContainerAllocateResponse, replayed bool, _ error) {
	grant := held.Grants[request]
	devices := answerable(held, request)
	replies, replayed, err := f.vendors.Allocate(ctx, grant, nil)
	if err != nil {
		// With several devices, a clash may be only between their replies.
		if refusal.Of(err).Reason == replicas.ReplyClash && len(grant.Devices) == 1 {
			f.core.SetReplyFault(devices, err)
		}
		return nil, false, err
	}
	reply := replies.ContainerResponses[0]
	_, err = vendorCDINames(reply)
	f.core.SetReplyFault(devices, err)
	// A vendor may reset a card in PreStartContainer, and admin access is to cards that other pods are using.
	if err == nil && !held.Claim.IsAdmin(request) {
		_, err = f.vendors.PreStart(ctx, grant.Devices)
	}
	return reply, replayed, err
}

// answerable returns the devices that a bad reply to a request speaks against. If they are of several
// vendors or offers, it may be due to only one of those, so there are none.
func answerable(held core.HeldClaim, request string) (devices []pool.Device) {
	for i, use := range held.Claim.Uses {
		if use.Request == request {
			devices = append(devices, held.Devices[i])
		}
	}
	for _, d := range devices {
		if d.Resource != devices[0].Resource || d.Offer.Name != devices[0].Offer.Name {
			return nil
		}
	}
	return devices
}

func sameSet(a, b []string) bool { return sets.New(a...).Equal(sets.New(b...)) }

// release undoes whatever there is of a claim. The caller has the claim's turn.
func (f *FrontEnd) release(uid string) error {
	if err := errors.Join(f.removeSpec(uid), f.store.RemoveClaim(uid)); err != nil {
		return fmt.Errorf("share-proxy cannot release the claim: %w; mount its directories writable", err)
	}
	f.core.ReleaseClaim(uid)
	f.endTrouble(uid)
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
