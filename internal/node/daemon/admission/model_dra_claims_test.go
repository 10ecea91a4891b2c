package admission

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
)

// draNode is a [modelNode] that also has a scheduler, and pods with claims.
type draNode struct {
	*modelNode
	cluster *fakedra.Cluster
	// claims are those that the kubelet has not finished with. Only the steps change the map.
	claims map[string]*draClaim
	// offered has every device that a setting has called for so far.
	offered map[fakedra.Device]modelOffer
	// lastViaDRA says for each card through which front end a pod last got it.
	lastViaDRA map[string]bool

	// judging guards the claims' states and their map while claims are prepared in the background.
	judging sync.Mutex
}

// draClaim is a pod with a claim.
type draClaim struct {
	fakedra.Claim
	uses   []draUse
	forced bool
	// preparing is waited for before anything else is done to the claim.
	preparing sync.WaitGroup
	called    bool // since the last wait

	// prepared is what the kubelet remembers. The containers of a running pod outlive that memory.
	prepared, running, rebooted bool
	// ended is set once the pod's containers have stopped for good.
	ended   bool
	refusal error
}

func newDRANode(m *modelNode) *draNode {
	n := &draNode{
		modelNode: m, cluster: m.platform.cluster,
		claims: map[string]*draClaim{}, offered: map[fakedra.Device]modelOffer{}, lastViaDRA: map[string]bool{},
	}
	n.noteOffers()
	n.catchUp()
	return n
}

func (n *draNode) close() {
	n.drain()
	n.stopDRAKubelet()
	n.modelNode.close()
}

// drain waits for the kubelet's calls to both front ends.
func (n *draNode) drain() {
	n.modelNode.drain()
	for _, c := range n.claims {
		c.preparing.Wait()
	}
}

// live returns the claims of the pods that have not ended, sorted by name.
func (n *draNode) live() (claims []*draClaim) {
	for _, name := range slices.Sorted(maps.Keys(n.claims)) {
		if c := n.claims[name]; !c.ended {
			claims = append(claims, c)
		}
	}
	return claims
}

// pick returns a live claim, or nil if there is none. The methods that take a claim do nothing with nil.
func (n *draNode) pick(index int) *draClaim {
	if live := n.live(); len(live) > 0 {
		return live[index%len(live)]
	}
	return nil
}

// place has the scheduler bind a pod. It tries the names in turn, and returns nil if the pod fits under none.
func (n *draNode) place(w modelWish, lagging bool) *draClaim {
	var lag time.Duration
	if lagging {
		lag = modelTiming().Retire / 2
	}
	n.noteOffers()
	var names []string
	for d := range n.offered {
		names = append(names, d.Offer)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	for shift := range names {
		var requests []fakedra.Request
		for _, ask := range w.containers[:min(2, len(w.containers))] {
			request := fakedra.Request{Offer: names[(ask.name+shift)%len(names)], Count: 1, MemoryMiB: int64(ask.size) * 700}
			if ask.size == 2 && !modelIsMemory(request.Offer) {
				request.Count = 2
			}
			requests = append(requests, request)
		}
		if claim, err := n.cluster.Schedule(n.podName(), lag, requests...); err == nil {
			c := n.add(claim)
			n.judgePlacement(c)
			return c
		}
	}
	return nil
}

func (n *draNode) add(claim fakedra.Claim) *draClaim {
	c := &draClaim{Claim: claim}
	for _, r := range claim.Results {
		card, _ := modelCardOf(r.Device.ID)
		offer, known := n.offered[draShape(r.Device)]
		if !known {
			n.must(fmt.Errorf("%s got %+v, which no setting has called for", claim.Name, r.Device))
			continue
		}
		c.uses = append(c.uses, draUse{r, card, offer})
	}
	n.notef("  %s is bound with %v", c.Name, c.uses)
	n.judging.Lock()
	defer n.judging.Unlock()
	n.claims[c.Name] = c
	return c
}

// force binds a pod to a device on a card that is in use, as a scheduler that has lost count would.
// The driver may prepare it only if the card has room.
func (n *draNode) force(index int) {
	n.drain()
	n.noteOffers()
	pods, _ := n.livePods()
	devices := slices.DeleteFunc(slices.Clone(n.cluster.Pool().Devices), func(d fakedra.Device) bool {
		card, _ := modelCardOf(d.ID)
		_, known := n.offered[draShape(d)]
		return !known || len(draUsesOn(card, n.live()))+len(modelHoldsBeside(card, modelHoldsOf(pods))) == 0
	})
	if len(devices) == 0 || n.faults[draKubeletDown] != nil {
		return
	}
	d := devices[index%len(devices)]
	c := n.add(n.cluster.Force(n.podName(), fakedra.Result{Device: d, MemoryMiB: d.MemoryMiB}))
	c.forced = true
	n.prepare(c)
	if n.awaitCall(c); c.refusal != nil && draIsRefusal(c.refusal) {
		n.tally.add("a forced claim was refused")
	}
	n.end(c, false)
}

// prepare has the kubelet prepare a claim in the background, if it has to and can.
func (n *draNode) prepare(c *draClaim) {
	if c == nil || n.faults[draKubeletDown] != nil {
		return
	}
	if n.awaitCall(c); c.prepared {
		return
	}
	c.called = true
	c.preparing.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), *modelPatience)
		defer cancel()
		outcome := n.draKubelet.Prepare(ctx, c.Claim)[0]
		n.notef("  preparing %s: %v", c.Name, outcome.Err)
		if ctx.Err() != nil || errors.Is(outcome.Err, fakedra.ErrUnresolvable) {
			n.must(fmt.Errorf("preparing %s: %w", c.Name, outcome.Err))
		}
		if c.refusal = outcome.Err; outcome.Err == nil {
			n.judgeStart(c, outcome.Containers)
		}
	})
}

// awaitCall waits for the claim's last call, which a pause in the vendor's Allocate would hold up.
func (n *draNode) awaitCall(c *draClaim) {
	if c.called {
		n.endFault(modelPause)
		c.preparing.Wait()
		c.called = false
	}
}

// end stops a pod's containers. The kubelet then unprepares its claim, and only after that is the pod
// deleted. A forced deletion does not wait, and leaves the unpreparing to the next retry.
func (n *draNode) end(c *draClaim, forced bool) {
	if c == nil {
		return
	}
	if n.stop(c); forced {
		n.cluster.Delete(c.Name)
	} else {
		n.unprepare(c)
	}
}

// lose deletes a pod whose claim the kubelet never unprepares.
func (n *draNode) lose(c *draClaim) {
	if c == nil {
		return
	}
	if n.stop(c); c.prepared {
		n.tally.add("a claim was never unprepared")
	}
	n.forget(c)
}

func (n *draNode) stop(c *draClaim) {
	n.awaitCall(c)
	n.notef("  %s ends", c.Name)
	n.judging.Lock()
	defer n.judging.Unlock()
	c.running, c.ended = false, true
}

func (n *draNode) unprepare(c *draClaim) {
	if n.faults[draKubeletDown] != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), *modelPatience)
	defer cancel()
	if c.refusal = n.draKubelet.Unprepare(ctx, c.Claim); c.refusal == nil {
		n.forget(c)
	}
}

func (n *draNode) forget(c *draClaim) {
	n.cluster.Delete(c.Name)
	n.judging.Lock()
	defer n.judging.Unlock()
	delete(n.claims, c.Name)
}

// retry is the kubelet's next attempt at each pod that has not started, or has not finished ending.
func (n *draNode) retry() {
	for _, name := range slices.Sorted(maps.Keys(n.claims)) {
		if c := n.claims[name]; c.ended {
			n.unprepare(c)
		} else {
			n.prepare(c)
		}
	}
}
