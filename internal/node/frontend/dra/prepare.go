package dra

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra/claimspec"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra/store"
	"github.com/share-proxy/share-proxy/internal/node/refusal"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	"github.com/share-proxy/share-proxy/internal/node/upstream"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// preparer prepares and releases claims. A prepared claim has holds in the core, a record in the store and
// a CDI spec, and only the preparer changes those.
type preparer struct {
	core    *core.Core
	vendors *upstream.Vendors
	store   *store.Store
	// specs is nil in a pod without the driver's mounts. Claims can then only be released.
	specs  *claimspec.Dir
	node   string
	onCall func(core.Call)
	limits core.SetLimits
	timing timing.Timing
	log    *slog.Logger

	turns     claimTurns
	leftovers *leftovers
	// noRoom is rung when a claim has found no room for a while. A claim that was never unprepared may be the cause.
	noRoom wait.Bell
	// writeFailed is rung when one of a claim's files cannot be written.
	writeFailed wait.Bell
}

// newPreparer takes in lost the UIDs of the claims whose file is damaged.
func newPreparer(c *core.Core, s *store.Store, specs *claimspec.Dir, vendors *upstream.Vendors, opts Options, lost []string) *preparer {
	return &preparer{
		core:        c,
		vendors:     vendors,
		store:       s,
		specs:       specs,
		node:        opts.Name,
		onCall:      opts.OnCall,
		limits:      opts.SetLimits,
		timing:      opts.Timing,
		log:         opts.Log,
		leftovers:   newLeftovers(lost),
		noRoom:      wait.NewBell(),
		writeFailed: wait.NewBell(),
	}
}

// prepare answers the kubelet. The caller may change the names that it gets.
func (p *preparer) prepare(ctx context.Context, object *resourceapi.ResourceClaim) (claimspec.Names, error) {
	uid := string(object.UID)
	claim := summarize(p.node, object)
	endTurn := p.turns.take(uid)
	defer endTurn()
	p.leftovers.forgetReleased(uid)

	kept, wasPrepared := p.store.Claim(uid)
	switch {
	case wasPrepared && !kept.Claim.SameDevices(claim):
		// The scheduler allocates a claim again only once no pod has it, so the kubelet failed to unprepare it.
		if err := p.release(uid); err != nil {
			return nil, err
		}
	case wasPrepared && !kept.SpecRestored && p.specs.Has(uid):
		err := p.setLimits(p.renew(uid, kept, claim))
		p.noteOutcome(uid, claim, refusal.Of(err))
		if err != nil {
			return nil, err
		}
		return maps.Clone(kept.CDINames), nil
	}

	cdiNames, call := p.keepTrying(ctx, uid, claim)
	if p.onCall != nil {
		p.onCall(call)
	}
	p.noteOutcome(uid, claim, call.Refusal)
	if call.Refusal != nil {
		return nil, call.Refusal
	}
	return cdiNames, nil
}

// keepTrying tries again while what is in the way may pass. The kubelet would wait a minute after a failure,
// and only this pod waits for the call.
func (p *preparer) keepTrying(ctx context.Context, uid string, claim pool.Claim) (cdiNames claimspec.Names, call core.Call) {
	call = core.Call{Method: "NodePrepareResources", Name: "other"}
	begun := time.Now()
	toldOfNoRoom := false
	for {
		snap := p.core.Snapshot()
		if len(claim.Uses) > 0 {
			if first := snap.Pool.Lookup(claim.Uses[0].Device); first != nil {
				call.Name = first.Offer.Name
			}
		}
		var err error
		cdiNames, call.Replayed, err = p.tryPrepare(ctx, uid, claim, nil)
		call.Refusal = refusal.Of(err)
		if err == nil || !mayPass(call.Refusal.Reason) || time.Since(begun) >= p.timing.PrepareWait {
			break
		}
		if call.Refusal.Reason == replicas.NoRoom && !toldOfNoRoom && time.Since(begun) >= p.timing.Retire {
			toldOfNoRoom = true
			p.noRoom.Ring()
		}
		// A failed attempt changes the core itself, so without the pause this would spin.
		wait.Sleep(ctx, p.timing.Propagation)
		if !wait.For(ctx, snap.Changed, p.timing.Poll) {
			break
		}
	}
	call.Duration = time.Since(begun)
	return cdiNames, call
}

// mayPass reports whether the cause of a refusal may go away by itself.
func mayPass(reason replicas.Reason) bool {
	passing := []replicas.Reason{replicas.VendorAway, replicas.HoldsUnknown, replicas.NoRoom, replicas.InUse, replicas.LimitNotSet}
	return slices.Contains(passing, reason)
}

// renew takes up a claim that is prepared already, and returns it as it is held now. Its pod may be a new one.
func (p *preparer) renew(uid string, kept store.Record, claim pool.Claim) pool.Claim {
	if kept.Claim.Pod != claim.Pod || kept.Claim.PodUID != claim.PodUID {
		claim.Uses = kept.Claim.Uses
		kept.Claim = claim
		if err := p.store.SaveClaim(uid, kept); err != nil { // the file has the right devices still
			p.writeFailed.Ring()
		}
	}
	p.core.RenewClaim(uid, kept.Claim)
	return kept.Claim
}

// noteOutcome reports a claim that could not be prepared, or ends that report.
func (p *preparer) noteOutcome(uid string, claim pool.Claim, refused *replicas.Refusal) {
	if refused == nil {
		p.endTrouble(uid)
		return
	}
	p.leftovers.noteTrouble(uid, claim.Name)
	p.core.SetProblem(claimSubject(uid), fmt.Errorf("pod %s cannot start: %w", claim.Pod, refused))
}

func (p *preparer) endTrouble(uid string) {
	p.leftovers.forgetTrouble(uid)
	p.core.SetProblem(claimSubject(uid), nil)
}

// tryPrepare holds the claim's devices, asks the vendors, and stores the claim before any container can use it.
// If the kubelet will not hear the outcome, known has the CDI devices that it remembers, and no others will do.
func (p *preparer) tryPrepare(
	ctx context.Context, uid string, claim pool.Claim, known claimspec.Names,
) (_ claimspec.Names, replayed bool, err error) {
	held, refused := p.core.HoldClaim(uid, claim)
	if refused != nil {
		return nil, false, refused
	}
	defer func() {
		// A claim that is stored keeps its holds. It was prepared before a reboot, or may be in use.
		_, isStored := p.store.Claim(uid)
		if err != nil && !isStored {
			p.core.ReleaseClaim(uid)
		}
	}()
	if err := p.setLimits(held.Claim); err != nil {
		return nil, false, err
	}
	replies := map[string]*pluginapi.ContainerAllocateResponse{}
	for _, request := range slices.Sorted(maps.Keys(held.Grants)) {
		reply, wasKept, err := p.askVendors(ctx, held, request)
		if err != nil {
			return nil, false, err
		}
		replies[request] = reply
		replayed = replayed || wasKept
	}
	spec, cdiNames, err := claimspec.Build(uid, replies)
	if err != nil {
		return nil, false, err
	}
	if known != nil && !maps.EqualFunc(known, cdiNames, sameSet) {
		return nil, false, refusal.New(replicas.NotListed,
			"the kubelet still has the claim %s as prepared with its earlier devices; delete the pod and create it again", claim.Name)
	}
	err = p.write(uid, store.Record{Claim: held.Claim, Devices: held.Devices, CDINames: cdiNames, Spec: spec})
	return maps.Clone(cdiNames), replayed, err
}

func sameSet(a, b []string) bool { return sets.New(a...).Equal(sets.New(b...)) }

// write stores a claim, and only then gives the runtime its spec.
func (p *preparer) write(uid string, r store.Record) error {
	err := p.store.SaveClaim(uid, r)
	if err == nil {
		err = p.specs.Write(uid, r.Spec)
	}
	if err != nil {
		p.writeFailed.Ring()
	}
	return err
}

// askVendors returns the reply for one of a claim's requests, and whether kept replies stood in for it.
// A reply that no claim for those devices could use taints them.
func (p *preparer) askVendors(
	ctx context.Context, held core.HeldClaim, request string,
) (_ *pluginapi.ContainerAllocateResponse, replayed bool, _ error) {
	grant := held.Grants[request]
	devices := devicesToBlame(held, request)
	replies, replayed, err := p.vendors.Allocate(ctx, grant, nil)
	if err != nil {
		// With several devices, a clash may be only between their replies.
		if refusal.Of(err).Reason == replicas.ReplyClash && len(grant.Devices) == 1 {
			p.core.SetReplyFault(devices, err)
		}
		return nil, false, err
	}
	reply := replies.ContainerResponses[0]
	err = claimspec.Check(reply)
	p.core.SetReplyFault(devices, err)
	// A vendor may reset a card in PreStartContainer, and admin access is to cards that other pods are using.
	if err == nil && !held.Claim.IsAdmin(request) {
		_, err = p.vendors.PreStart(ctx, grant.Devices)
	}
	return reply, replayed, err
}

// devicesToBlame returns the devices to taint if the reply to a request is bad. If they are of several
// vendors or offers, only one of those may be the cause, so it returns none.
func devicesToBlame(held core.HeldClaim, request string) (devices []pool.Device) {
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

// unprepare answers the kubelet, which also calls it for claims that were never prepared.
func (p *preparer) unprepare(uid string) error {
	endTurn := p.turns.take(uid)
	defer endTurn()
	p.leftovers.forgetReleased(uid)
	return p.release(uid)
}

// release undoes whatever there is of a claim. The caller has the claim's turn.
func (p *preparer) release(uid string) error {
	var specErr error
	if p.specs != nil {
		specErr = p.specs.Remove(uid)
	}
	recordErr := p.store.RemoveClaim(uid)
	if err := errors.Join(specErr, recordErr); err != nil {
		return fmt.Errorf("share-proxy cannot release the claim: %w; mount its directories writable", err)
	}
	p.core.ReleaseClaim(uid)
	p.endTrouble(uid)
	return nil
}
