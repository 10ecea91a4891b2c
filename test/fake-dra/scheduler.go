package fakedra

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// ErrPending says that a pod does not fit.
var ErrPending = errors.New("the pod does not fit")

// Request is what one container asks for.
type Request struct {
	// Offer selects devices by their attribute resource.
	Offer string
	Count int
	// MemoryMiB is taken from each device that has a capacity of memory. It is rounded up to at least one unit.
	MemoryMiB int64
}

// Schedule allocates a claim, and binds a pod of the same name, in one step. It takes the first devices
// that fit, and never goes back on a choice. It sees the slices as they were up to lag ago, though
// never as older than it has seen them before.
func (c *Cluster) Schedule(name string, lag time.Duration, requests ...Request) (Claim, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.views) > 1 && time.Since(c.views[0].until) >= lag {
		c.views = c.views[1:]
	}
	p := c.views[0].Pool
	claim, taken := Claim{Name: name, Lagged: len(c.views) > 1}, p.loadOf(c.claims)
	for i, request := range requests {
		left := request.Count
		for _, d := range p.Devices {
			r := Result{Container: i, Device: d}
			if d.UnitMiB > 0 {
				r.MemoryMiB = max(1, (request.MemoryMiB+d.UnitMiB-1)/d.UnitMiB) * d.UnitMiB
			}
			if left > 0 && d.Offer == request.Offer && d.Taint == "" && p.fits(taken, r) {
				taken.add(d, r)
				claim.Results, left = append(claim.Results, r), left-1
			}
		}
		if left > 0 {
			return Claim{}, fmt.Errorf("%w: %d of %s are missing", ErrPending, left, request.Offer)
		}
	}
	claim = c.bind(claim)
	c.judgePool()
	return claim, nil
}

// Force binds a pod with a claim that has these devices, whether or not they are free or published.
func (c *Cluster) Force(name string, results ...Result) Claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bind(Claim{Name: name, Results: slices.Clone(results), forced: true})
}

// Reuse binds a new pod with the claim of one that was deleted. The claim keeps its UID, and gets these devices.
func (c *Cluster) Reuse(claim Claim, results ...Result) Claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	claim.Results = slices.Clone(results)
	c.claims[claim.Name] = claim
	return claim
}

// Delete removes a pod and its claim.
func (c *Cluster) Delete(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.claims, name)
}

func (c *Cluster) bind(claim Claim) Claim {
	c.created++
	claim.UID, claim.reference = fmt.Sprint("uid-", c.created), reference(c.created)%references
	c.claims[claim.Name] = claim
	return claim
}

// load is what claims take.
type load struct {
	uses, memoryMiB map[string]int64 // by device
	counters        map[string]int64
}

func (l load) add(d Device, r Result) {
	if l.uses[d.Name]++; l.uses[d.Name] == 1 {
		l.counters[d.Counter] += d.Share
	}
	l.memoryMiB[d.Name] += r.MemoryMiB
}

// loadOf counts only the devices that are published, so it forgets what any other has taken of its counter.
func (p Pool) loadOf(claims map[string]Claim) load {
	l := load{map[string]int64{}, map[string]int64{}, map[string]int64{}}
	for _, claim := range claims {
		for _, r := range claim.Results {
			if d, ok := p.Lookup(r.Device.Name); ok {
				l.add(d, r)
			}
		}
	}
	return l
}

func (p Pool) fits(taken load, r Result) bool {
	d := r.Device
	if taken.uses[d.Name] == 0 && taken.counters[d.Counter]+d.Share > p.Counters[d.Counter] {
		return false
	}
	if d.MemoryMiB > 0 {
		return taken.memoryMiB[d.Name]+r.MemoryMiB <= d.MemoryMiB
	}
	return taken.uses[d.Name] < max(1, d.Slots)
}
