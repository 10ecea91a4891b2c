//go:build cgo && linux

package enforce

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// This file makes up a node for the property test: its devices, its config, and what its pods were
// granted. It keeps the truth for itself, and tells the core only what a real node would.

// hardware is a vendor's driver, in the versions that differ in their figures.
type hardware string

const (
	nvidia    hardware = "NVML"
	amdgpu    hardware = "amdgpu"
	oldAmdgpu hardware = "amdgpu without drm-shared"
	i915      hardware = "i915"
	oldXe     hardware = "xe without engine counters"
)

func (h hardware) isAMD() bool { return h == amdgpu || h == oldAmdgpu }

const deviceMiB = 16384

// worldDevice is a vendor's device, and the offer that the config gives it.
type worldDevice struct {
	id   string
	card int
	// offer is its text in the config. It makes that many slots of slotMiB.
	offer   string
	slots   int
	slotMiB int64
	taken   int
}

// worldPod is the truth about a pod. Its arrays are by card.
type worldPod struct {
	uid string
	// grantedMiB is what it has alone, and sharedMiB what it has in a claim with its partner.
	grantedMiB, sharedMiB [2]int64
	partner               *worldPod
	admin                 [2]bool
	usedMiB               [2]int64
	works                 [2]bool
	processes             []*worldProcess
}

func (p *worldPod) holds(card int) bool { return p.grantedMiB[card]+p.sharedMiB[card] > 0 }

// isWithin reports whether it uses no more of a card than it was granted.
func (p *worldPod) isWithin(card int) bool {
	if p.admin[card] || p.beyondOwnMiB(card) == 0 {
		return true
	}
	return p.partner != nil && p.beyondOwnMiB(card)+p.partner.beyondOwnMiB(card) <= p.sharedMiB[card]
}

func (p *worldPod) beyondOwnMiB(card int) int64 { return max(0, p.usedMiB[card]-p.grantedMiB[card]) }

type world struct {
	*node
	random   *rand.Rand
	hardware hardware
	dra      bool
	cards    [2]string
	devices  []*worldDevice
	all      []*worldPod
	// terms has, by card, what its offers say of overuse and limits. By default that is overuse: kill.
	terms [2]string
	// claims is how many have been made.
	claims int
	// story says what has happened, for the message of a failure.
	story []string
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf(format, args...))
}

// setUp ends with pods that have their grants, and no process yet.
func (w *world) setUp() {
	w.addDevices()
	w.configure()
	if w.dra {
		w.SetDriver(nil)
		w.Record(core.Update{Complete: true})
		w.prepareClaims()
	} else {
		w.admitPods()
	}
	if w.chance(0.2) {
		w.tell("the config changes to smaller slots")
		for _, d := range w.devices {
			if !strings.HasPrefix(d.offer, "memoryUnit") {
				d.offer = pick(w, "replicas: 16", "replicaMemory: 1Gi")
			}
		}
		w.configure()
	}
}

func (w *world) addDevices() {
	w.cards = [2]string{"0000:03:00.0", "0000:04:00.0"}
	if w.hardware == nvidia {
		w.cards = [2]string{cardA, cardB}
	}
	w.devices = []*worldDevice{{id: w.cards[0]}, {id: w.cards[1], card: 1}}
	if w.hardware.isAMD() && w.chance(0.5) {
		w.devices = append(w.devices, &worldDevice{id: partition})
	}
	listed, facts := map[string]rename.Device{}, map[string]rename.Facts{}
	byMemory := w.chance(0.3)
	for _, d := range w.devices {
		listed[d.id] = rename.Device{Resource: gpu, ID: d.id}
		facts[d.id] = rename.Facts{PCIAddress: w.cards[d.card], MemoryMiB: deviceMiB}
		d.slots = pick(w, 4, 8)
		d.slotMiB = deviceMiB / int64(d.slots)
		d.offer = pick(w, fmt.Sprintf("replicas: %d", d.slots), fmt.Sprintf("replicaMemory: %dMi", d.slotMiB), fmt.Sprintf("replicaMemory: %dMi", d.slotMiB))
		if byMemory {
			d.offer, d.slots, d.slotMiB = "memoryUnit: 2Gi", 8, 2048
		}
	}
	if w.chance(0.5) {
		w.tell("sysfs cannot place a partition")
		delete(facts, partition)
	}
	w.SetFacts(facts, "")
	w.SetVendor(gpu, core.Vendor{Registered: true, Answers: true, Devices: listed})
}

// configure gives each device a rule of its own, under the vendor's name unless that is for memory.
func (w *world) configure() {
	via := map[bool]string{false: "device-plugin", true: "dra"}[w.dra]
	var rules []string
	for _, d := range w.devices {
		offer := d.offer + ", " + cmp.Or(w.terms[d.card], "overuse: kill")
		if strings.HasPrefix(offer, "memoryUnit") {
			offer += ", name: " + offered
		}
		rules = append(rules, fmt.Sprintf(`{from: "nvidia.com/*", via: %s, devices: {ids: [%q]}, deviceMemory: %dMi, offer: [{%s}]}`, via, d.id, deviceMiB, offer))
	}
	text := "{version: v1, rules: [" + strings.Join(rules, ", ") + "]}"
	w.tell("the config is %s", text)
	cfg, err := config.Parse([]byte(text))
	testkit.Must(w, err)
	testkit.Must(w, w.SetConfig(cfg))
}

func (w *world) newPod() *worldPod {
	p := &worldPod{uid: fmt.Sprintf("%s%d", podUID[:len(podUID)-1], len(w.all))}
	w.all = append(w.all, p)
	w.Pods[p.uid] = core.Pod{Name: "ns/" + p.uid}
	return p
}

// takeSlots returns the devices of one container's or claim's slots, and notes them in granted.
func (w *world) takeSlots(granted *[2]int64) (slots []worldDevice) {
	d := pick(w, w.devices...)
	for range pick(w, 1, 2, 2) {
		if !strings.HasPrefix(d.offer, "memoryUnit") {
			d = pick(w, w.devices...)
		}
		if d.taken < d.slots {
			slots = append(slots, *d)
			d.taken++
			granted[d.card] += d.slotMiB
		}
	}
	return slots
}

func (w *world) admitPods() {
	// A first core makes the grants. The node's own learns of them as from the kubelet's checkpoint.
	first := core.New(w.Snapshot().Config, map[string]string{}, 0)
	listed, facts := map[string]rename.Device{}, map[string]rename.Facts{}
	for _, d := range w.Snapshot().Devices {
		listed[d.ID] = d.Device
		facts[d.ID] = d.Facts
	}
	first.SetFacts(facts, "")
	first.SetVendor(gpu, core.Vendor{Registered: true, Answers: true, Devices: listed})
	update := core.Update{Holders: map[core.Owner]core.Holder{}, Complete: true}
	first.Record(update)
	for range 2 + w.random.IntN(2) {
		p := w.newPod()
		h := core.Holder{Pod: "ns/" + p.uid, UID: p.uid}
		for range 1 + w.random.IntN(2) {
			if slots := w.takeSlots(&p.grantedMiB); slots != nil {
				h.Allocations = append(h.Allocations, w.grant(first, slots))
			}
		}
		w.tell("%s gets %+v", p.uid, h.Allocations)
		w.report(h, &update)
	}
	if first := update.Holders[core.Owner(w.all[0].uid)]; len(first.Allocations) > 0 && w.chance(0.15) {
		w.grantAgain(first.Allocations[0], &update)
	}
	w.Record(update)
}

// grantAgain gives a new pod the slots of another, as a kubelet does that has lost its checkpoint.
func (w *world) grantAgain(b core.Allocation, update *core.Update) {
	p := w.newPod()
	for _, id := range b.IDs {
		d := w.devices[slices.IndexFunc(w.devices, func(d *worldDevice) bool { return strings.HasPrefix(id, d.id+"::") })]
		p.grantedMiB[d.card] += d.slotMiB
	}
	w.tell("%s gets %+v too", p.uid, b)
	update.Holders[core.Owner(p.uid)] = core.Holder{Pod: "ns/" + p.uid, UID: p.uid, Allocations: []core.Allocation{b}}
}

func (w *world) grant(c *core.Core, slots []worldDevice) core.Allocation {
	req := core.Request{Owner: "grant", Name: gpu, Verified: true}
	for _, d := range slots {
		req.IDs = append(req.IDs, fmt.Sprintf("%s::%d", d.id, d.taken))
		if strings.HasPrefix(d.offer, "memoryUnit") {
			req.Name = offered
		}
	}
	grant, refusal := c.Reserve(req)
	if refusal != nil {
		w.Fatal(refusal, w.story)
	}
	c.Release(req.Owner)
	env := maps.Clone(grant.Env)
	if w.chance(0.4) { // as an earlier release made it
		delete(env, api.EnvShareKiB)
	}
	return core.NewAllocation(req.Name, slices.Sorted(slices.Values(req.IDs)), env)
}

// report adds a pod to the update, at times without its second container.
func (w *world) report(h core.Holder, update *core.Update) {
	if len(h.Allocations) == 2 && w.chance(0.5) {
		second := h.Allocations[1:]
		h.Allocations = h.Allocations[:1]
		how := pick(w, "is missing from the checkpoint", "has no pod yet", "has only its pod's name", "has not been read")
		w.tell("its second grant %s", how)
		switch how {
		case "is missing from the checkpoint":
			h.Partial = true
		case "has no pod yet":
			update.Holders[core.Owner("grant/"+h.UID)] = core.Holder{Allocations: second}
		case "has only its pod's name":
			update.Holders[core.Owner("listed/"+h.UID)] = core.Holder{Pod: h.Pod, Allocations: second}
		default:
			update.Complete = false
		}
	}
	update.Holders[core.Owner(h.UID)] = h
}

func (w *world) prepareClaims() {
	for range 2 + w.random.IntN(2) {
		p := w.newPod()
		for range 1 + w.random.IntN(2) {
			w.claim(w.takeSlots(&p.grantedMiB), false, p)
		}
		if w.chance(0.2) {
			d := *pick(w, w.devices[:2]...)
			p.admin[d.card] = true
			w.claim([]worldDevice{d}, true, p)
		}
	}
	if a, b := w.all[0], w.all[1]; w.chance(0.6) {
		w.claim(w.takeSlots(&a.sharedMiB), false, a, b)
		b.sharedMiB = a.sharedMiB
		a.partner, b.partner = b, a
	}
	claims := slices.Sorted(maps.Keys(w.Snapshot().Pool.Claims))
	if w.chance(0.25) {
		lost := pick(w, claims...)
		w.tell("the record of %s is lost", lost)
		w.ReleaseClaim(lost)
	}
	if w.chance(0.25) {
		w.tell("the Pod watch has not shown %s", w.all[1].uid)
		delete(w.Pods, w.all[1].uid)
	}
}

func (w *world) claim(slots []worldDevice, admin bool, pods ...*worldPod) {
	if slots == nil {
		return
	}
	w.claims++
	name := fmt.Sprint("claim", w.claims)
	claim := pool.Claim{Name: "ns/" + name, Pod: "ns/" + pods[0].uid, PodUID: pods[0].uid}
	for _, d := range slots {
		entries := slices.DeleteFunc(slices.Clone(w.Snapshot().Pool.Entries), func(e pool.Entry) bool { return e.ID != d.id })
		e := entries[d.taken%len(entries)]
		claim.Uses = append(claim.Uses, pool.Use{Request: "r", Device: e.Name, MemoryMiB: e.Offer.MemoryUnitMiB, Admin: admin})
	}
	if _, refusal := w.HoldClaim(name, claim); refusal != nil {
		w.Fatal(refusal, w.story)
	}
	for _, p := range pods {
		pod := w.Pods[p.uid]
		pod.Claims = append(pod.Claims, name)
		w.Pods[p.uid] = pod
		w.tell("%s has %+v", p.uid, claim)
	}
}
