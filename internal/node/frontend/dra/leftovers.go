package dra

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra/claimspec"
	"github.com/share-proxy/share-proxy/internal/node/refusal"
)

// This file deals with the claims that the kubelet does not unprepare.

// leftovers has the claims that the core does not hold, but that a survey must still look at. All are by UID.
type leftovers struct {
	mu sync.Mutex
	// troubled has those with a problem: they were refused, or their file is damaged. The value is the name, if known.
	troubled map[string]string
	// released has those that a survey has just released.
	released map[string]releasedClaim
}

// releasedClaim is one that the kubelet may still have as prepared, until its next try to unprepare it, which
// comes within a minute. If another pod takes the claim before that, the kubelet does not call the driver.
type releasedClaim struct {
	// cdiNames are what the kubelet was told.
	cdiNames claimspec.Names
	until    time.Time
}

// newLeftovers starts with the UIDs of the claims whose file is damaged.
func newLeftovers(lost []string) *leftovers {
	l := &leftovers{troubled: map[string]string{}, released: map[string]releasedClaim{}}
	for _, uid := range lost {
		l.troubled[uid] = ""
	}
	return l
}

func (l *leftovers) noteTrouble(uid, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.troubled[uid] = name
}

func (l *leftovers) forgetTrouble(uid string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.troubled, uid)
}

func (l *leftovers) allTroubled() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.troubled)
}

func (l *leftovers) noteReleased(uid string, claim releasedClaim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.released[uid] = claim
}

func (l *leftovers) forgetReleased(uid string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.released, uid)
}

func (l *leftovers) allReleased() map[string]releasedClaim {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.released)
}

// hasClaims reports whether a survey has any claim to look at.
func (p *preparer) hasClaims(snap core.Snapshot) bool {
	return len(snap.Pool.Claims) > 0 || len(p.leftovers.allTroubled()) > 0 || p.hasJustReleased()
}

// hasJustReleased reports whether a pod could take a claim without a call from the kubelet. Only a survey would find that.
func (p *preparer) hasJustReleased() bool { return len(p.leftovers.allReleased()) > 0 }

// knownClaims returns the names of the claims that have a hold, a file or a problem, by UID.
func (p *preparer) knownClaims(snap core.Snapshot) map[string]string {
	known := p.leftovers.allTroubled()
	for uid, claim := range snap.Pool.Claims {
		known[uid] = claim.Name
	}
	return known
}

// settleClaims compares the claims that were known at the mark with what the pods were found to have after it.
func (p *preparer) settleClaims(ctx context.Context, known map[string]string, mark core.Mark, found podClaims) (err error) {
	for uid, released := range p.leftovers.allReleased() {
		if claim := found.allocated(uid); claim != nil {
			p.prepareUnasked(ctx, claim)
		} else if time.Now().After(released.until) {
			p.leftovers.forgetReleased(uid)
		}
	}
	for uid, name := range known {
		if !found.mayInclude(uid, name) {
			err = errors.Join(err, p.releaseStale(uid, mark))
		} else if claim := found.allocated(uid); claim != nil {
			p.reportIfReallocated(claim, mark)
		}
	}
	return err
}

// reportIfReallocated finds a claim that got other devices and a new pod while the proxy was down. The kubelet
// has given that pod the earlier devices, and it may run on them already, so they stay held.
func (p *preparer) reportIfReallocated(object *resourceapi.ResourceClaim, mark core.Mark) {
	uid := string(object.UID)
	endTurn := p.turns.take(uid)
	defer endTurn()
	claim := summarize(p.node, object)
	kept, wasPrepared := p.store.Claim(uid)
	if wasPrepared && !p.core.HeldAfter(uid, mark) && !kept.Claim.SameDevices(claim) {
		p.core.SetProblem(claimSubject(uid), fmt.Errorf(
			"pod %s has the earlier devices of the claim %s, which the scheduler takes for free; delete the pod and create it again",
			claim.Pod, claim.Name))
	}
}

// releaseStale ends a claim that no pod has, unless it was prepared again after the mark.
func (p *preparer) releaseStale(uid string, mark core.Mark) error {
	endTurn := p.turns.take(uid)
	defer endTurn()
	if p.core.HeldAfter(uid, mark) {
		return nil
	}
	kept, wasPrepared := p.store.Claim(uid)
	if err := p.release(uid); err != nil {
		return err
	}
	if wasPrepared && p.specs != nil {
		p.leftovers.noteReleased(uid, releasedClaim{cdiNames: kept.CDINames, until: time.Now().Add(180 * p.timing.Poll)})
	}
	if wasPrepared {
		p.log.Info("released a claim that no pod has", "claim", kept.Claim.Name, "uid", uid)
	}
	return nil
}

// prepareUnasked prepares a released claim that a pod has again, unless the kubelet has called about it since.
func (p *preparer) prepareUnasked(ctx context.Context, object *resourceapi.ResourceClaim) {
	uid := string(object.UID)
	endTurn := p.turns.take(uid)
	defer endTurn()
	released, found := p.leftovers.allReleased()[uid]
	if !found {
		return
	}
	claim := summarize(p.node, object)
	_, _, err := p.tryPrepare(ctx, uid, claim, released.cdiNames)
	refused := refusal.Of(err)
	p.noteOutcome(uid, claim, refused)
	if refused == nil {
		p.log.Info("prepared a claim that the kubelet still had as prepared", "claim", claim.Name, "pod", claim.Pod)
	}
	if refused == nil || !mayPass(refused.Reason) {
		p.leftovers.forgetReleased(uid)
	}
}
