package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

// catchUp also waits until the slices are what the proxy means them to be, right or wrong. Without it,
// steps would outrun the publisher and most pods would stay Pending.
func (n *draNode) catchUp() {
	n.drain()
	n.modelNode.catchUp()
	p := n.proxy.Load()
	if p == nil || n.faults[draAPIDown] != nil {
		return
	}
	n.await("the slices do not follow the proxy", func(fakekubelet.State) error {
		snap, published := p.Snapshot(), byOffer(n.cluster.Pool().Devices)
		entries := slices.SortedStableFunc(slices.Values(snap.Pool.Entries), func(a, b pool.Entry) int {
			return strings.Compare(a.Offer.Name, b.Offer.Name)
		})
		if slices.ContainsFunc(snap.Problems, func(problem string) bool { return strings.Contains(problem, `"via: dra" are withheld`) }) ||
			!slices.EqualFunc(entries, published, func(e pool.Entry, d fakedra.Device) bool { return e.Name == d.Name && string(e.Taint) == d.Taint }) {
			return fmt.Errorf("they have %v, and its problems are %q", published, snap.Problems)
		}
		return nil
	})
}

// calm ends the faults, and waits for both front ends to be what the model expects. Sick cards stay.
func (n *draNode) calm(index int) {
	n.endFaults()
	for _, c := range modelCards {
		if _, present := n.listed(c); !present {
			n.endFault(modelCardFault + c.hardware())
		}
	}
	if n.proxy.Load() == nil {
		return
	}
	if n.watch == nil {
		n.passPodThrough()
	}
	n.await("a pod does not start or end", func(fakekubelet.State) error {
		n.retry()
		n.drain()
		return n.unfinished()
	})
	n.await("the slices do not come right", func(fakekubelet.State) error {
		if err := n.wrongClaims(); err != nil {
			return err
		}
		return n.wrongSlices()
	})
	for _, d := range n.cluster.Pool().Devices {
		n.countEvents("at rest with ", map[string]bool{d.Taint: d.Taint != ""})
	}
	n.modelNode.calm(index)
}

// empty ends every pod. Each move must then complete, and DRA must leave no file behind.
func (n *draNode) empty() {
	n.notef("ending every pod")
	for _, c := range n.live() {
		n.end(c, false)
	}
	for name := range n.kubelet.State().Pods {
		n.must(n.kubelet.Delete(name))
	}
	n.calm(0)
}

// unfinished names a pod that has not ended, or has not started though its cards are sound.
func (n *draNode) unfinished() error {
	for _, c := range n.claims {
		sound := !slices.ContainsFunc(c.uses, func(u draUse) bool { healthy, _ := n.listed(u.card); return !healthy })
		if c.ended || !c.prepared && (sound || c.running) {
			return fmt.Errorf("%s, with %v: %w", c.Name, c.uses, c.refusal)
		}
	}
	return nil
}

// wrongClaims looks for a claim or a spec that has outlived its pod or is missing, and for a complaint that has outlived its cause.
func (n *draNode) wrongClaims() error {
	snap, running, live := n.proxy.Load().Snapshot(), 0, map[string]bool{}
	for _, c := range n.claims {
		if live[c.UID] = true; !c.running {
			continue
		}
		running++
		if _, held := snap.Pool.Claims[c.UID]; !held {
			return fmt.Errorf("%s is running, but the proxy takes %v for free", c.Name, c.uses)
		}
	}
	for uid, claim := range snap.Pool.Claims {
		if !live[uid] {
			return fmt.Errorf("the proxy holds %s, whose pod is gone", claim.Name)
		}
	}
	if specs := n.draKubelet.Specs(); len(specs) < running || len(specs) > len(live) {
		return fmt.Errorf("%d of %d pods are running, and the CDI specs are %q", running, len(live), specs)
	}
	for _, problem := range snap.Problems {
		if strings.Contains(problem, "API server") || strings.Contains(problem, "cannot start") && running == len(live) {
			return fmt.Errorf("the proxy still reports: %s", problem)
		}
	}
	return nil
}

// wrongSlices compares the slices with the setting and the live pods.
func (n *draNode) wrongSlices() error {
	published, claimed := n.cluster.Pool(), map[string]bool{}
	for _, c := range n.claims {
		for _, u := range c.uses {
			if _, ok := published.Lookup(u.Device.Name); !ok {
				return fmt.Errorf("%s has %v, which is not published", c.Name, u)
			}
			claimed[u.Device.Name] = true
		}
	}
	got, counters := map[fakedra.Device]int{}, map[string]string{}
	var retired []fakedra.Device
	for _, d := range published.Devices {
		card, _ := modelCardOf(d.ID)
		if other, seen := counters[d.Counter]; seen && other != card.hardware() || published.Counters[d.Counter] != 1e9 {
			return fmt.Errorf("%s does not draw on a whole counter of its card's own", d.Name)
		}
		counters[d.Counter] = card.hardware()
		switch shape := draShape(d); {
		case d.Taint != "retired":
			shape.Taint = d.Taint
			got[shape]++
		case !claimed[d.Name]:
			return fmt.Errorf("%s is retired, and no pod has it", d.Name)
		default:
			retired = append(retired, shape)
		}
	}
	if want := n.expectDevices(retired); !maps.Equal(got, want) {
		return fmt.Errorf("the devices on offer, with their counts, are\n%v, not\n%v", got, want)
	}
	return nil
}

// expectDevices counts the devices on offer by their shape and taint.
func (n *draNode) expectDevices(retired []fakedra.Device) map[fakedra.Device]int {
	cards := slices.DeleteFunc(slices.Clone(modelCards), func(c modelCard) bool { _, present := n.listed(c); return !present })
	onPlugin := map[string]bool{} // names and cards
	for _, c := range cards {
		for _, o := range n.setting.offers(c) {
			if !o.viaDRA {
				onPlugin[o.name], onPlugin[c.hardware()] = true, true
			}
		}
	}
	holds, registered, want := n.pluginHolds(), n.kubelet.State().Resources, map[fakedra.Device]int{}
	for _, c := range cards {
		healthy, _ := n.listed(c)
		for _, o := range n.setting.offers(c) {
			d, count := o.devices(c)
			switch {
			case onPlugin[o.name] || onPlugin[c.hardware()]:
				continue
			case !healthy:
				d.Taint = "unhealthy"
			case registered[o.name].Connected ||
				slices.ContainsFunc(holds, func(h modelHold) bool { return h.name == o.name || h.hardware == c.hardware() }):
				d.Taint = "moving"
			case slices.ContainsFunc(retired, func(r fakedra.Device) bool { return r.ID == c.id && r.SizeMiB > int64(o.cardGiB)<<10 }):
				d.Taint = "shrunk"
			}
			want[d] = count
		}
	}
	return want
}
