package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/device"
)

// Catalog knows how much memory each name and DeviceClass of a cluster stands for. It is read-only once made, apart from a cache.
type Catalog struct {
	// cards are by node, and so are slices.
	cards  map[string][]summary.Card
	slices map[string][]*inventory.Slice
	// undescribed has the nodes whose proxy has yet to say which cards they have.
	undescribed sets.Set[string]
	// offers has, by name, each size of slot and the nodes that have it.
	offers map[string]map[slot][]*inventory.Node
	// everOffered has those names and their classes, and also those of the catalogs before.
	everOffered sets.Set[string]
	// foreign has the names that a node offers without share-proxy.
	foreign sets.Set[string]
	classes map[string]*inventory.Class
	// served has the class for each extended resource that one serves.
	served map[string][]string
	// selections caches [Catalog.selected] by [selection].
	selections sync.Map
}

type selection struct {
	fingerprint unique.Handle[string]
	name        string
}

// slot is the size of one offer on one card.
type slot struct {
	// mib is 0 if the card's size is not known. nodeMiB is that of all its node's cards.
	mib, nodeMiB int64
	// byMemory is set if it is a unit of memory, of which a claim can take several.
	byMemory, viaDRA bool
}

// NewCatalog reads a cluster's nodes, slices and classes, also of nodes that take no pod now.
// A proxy that restarts describes no card for a moment, so its cards are taken from the catalog before, which may be nil.
func NewCatalog(cluster *inventory.Cluster, before *Catalog) *Catalog {
	c := &Catalog{
		cards:       map[string][]summary.Card{},
		slices:      map[string][]*inventory.Slice{},
		undescribed: sets.New[string](),
		offers:      map[string]map[slot][]*inventory.Node{},
		everOffered: sets.New[string](),
		foreign:     sets.New[string](),
		classes:     inventory.ByName(cluster.Classes),
		served:      map[string][]string{},
	}
	for _, node := range cluster.Nodes {
		cards := node.Proxy.Summary.Cards
		if len(cards) == 0 && node.Proxy.Incomplete() && before != nil {
			cards = before.cards[node.Name]
		}
		c.addNode(node, cards)
	}
	for _, slice := range cluster.Slices {
		c.slices[slice.Node] = append(c.slices[slice.Node], slice)
	}
	for _, class := range cluster.Classes {
		c.served[class.Resource] = append(c.served[class.Resource], class.Name)
	}
	for name := range c.offers {
		class := api.ClassName(name)
		c.everOffered.Insert(name, class)
		if c.classes[class] == nil || c.classes[class].Driver == "" { // a pod may come before its class
			c.classes[class] = &inventory.Class{Driver: api.Driver, Offer: name}
		}
	}
	if before != nil {
		c.everOffered = c.everOffered.Union(before.everOffered)
	}
	return c
}

func (c *Catalog) addNode(node *inventory.Node, cards []summary.Card) {
	c.cards[node.Name] = cards
	if len(cards) == 0 && node.Proxy.Incomplete() && node.Proxy.State != nodes.Missing {
		c.undescribed.Insert(node.Name)
		c.everOffered.Insert(node.Proxy.Summary.Names()...)
	}
	eachSlot(cards, func(o summary.Offer, s slot) {
		if o.Kind == summary.Retired {
			return
		}
		if c.offers[o.Name] == nil {
			c.offers[o.Name] = map[slot][]*inventory.Node{}
		}
		if having := c.offers[o.Name][s]; len(having) == 0 || having[len(having)-1] != node {
			c.offers[o.Name][s] = append(having, node)
		}
	})
	if node.Proxy.Incomplete() || node.Proxy.State == nodes.Stale {
		return
	}
	own := node.Proxy.Summary.Names()
	for name, count := range node.Proxy.Capacity {
		if count > 0 && !slices.Contains(own, name) {
			c.foreign.Insert(name)
		}
	}
}

func eachSlot(cards []summary.Card, visit func(summary.Offer, slot)) {
	var nodeMiB int64
	for _, card := range cards {
		nodeMiB += card.MemoryMiB
	}
	for _, card := range cards {
		for _, o := range card.Offers {
			visit(o, slot{mib: inventory.SlotMiB(card, o), nodeMiB: nodeMiB, byMemory: device.Kind(o.Kind) == device.Memory, viaDRA: o.Via != ""})
		}
	}
}

// Charge returns what a new pod with those asks would add to a quota. If that is not known, it is more than any quota allows.
func (c *Catalog) Charge(pod *inventory.Pod, asks []inventory.Ask) *resource.Quantity {
	var total int64
	for _, a := range asks {
		mib, doubt := c.most(pod, inventory.Alternative{Ask: a})
		if doubt != "" {
			return Quantity(plentyMiB)
		}
		total += mib
	}
	return Quantity(total)
}

// most returns the most MiB that a pod can come to book by that ask, on any node that it selects.
// If that is not known, doubt says why. What is another plugin's or driver's books nothing.
func (c *Catalog) most(pod *inventory.Pod, a inventory.Alternative) (mib int64, doubt string) {
	if a.ByClass {
		return c.mostOfClass(pod, a)
	}
	if !c.mayBeOurs(a.Name) {
		return 0, ""
	}
	classes := c.served[a.Name]
	if c.offers[a.Name] != nil || len(classes) == 0 {
		return c.mostOfName(pod, a.Name, a)
	}
	for _, class := range classes {
		a.Name = class
		a.ByClass = true
		ofClass, doubt := c.mostOfClass(pod, a)
		if doubt != "" {
			return 0, doubt
		}
		mib = max(mib, ofClass)
	}
	return mib, ""
}

// mayBeOurs reports whether a proxy offers the name, or may come to.
func (c *Catalog) mayBeOurs(name string) bool {
	return c.offers[name] != nil || (strings.Contains(name, "/") && !c.foreign.Has(name))
}

// mostOfClass takes a class whose selectors say nothing plain to select any of share-proxy's devices.
func (c *Catalog) mostOfClass(pod *inventory.Pod, a inventory.Alternative) (mib int64, doubt string) {
	class := c.classes[a.Name]
	switch {
	case class == nil:
		return 0, fmt.Sprintf("the DeviceClass %s does not exist", a.Name)
	case class.Driver != "" && class.Driver != api.Driver:
		return 0, ""
	case class.Offer != "":
		return c.mostOfName(pod, class.Offer, a)
	}
	found := false
	for _, name := range sets.List(sets.KeySet(c.offers)) {
		if !c.canServe(name, a) {
			continue
		}
		found = true
		ofName, doubt := c.mostOfName(pod, name, a)
		if doubt != "" {
			return 0, doubt
		}
		mib = max(mib, ofName)
	}
	if !found && class.Driver == api.Driver {
		return 0, fmt.Sprintf("no node offers a device for the DeviceClass %s", a.Name)
	}
	return mib, ""
}

func (c *Catalog) canServe(name string, a inventory.Alternative) bool {
	for s := range c.offers[name] {
		if s.serves(a) {
			return true
		}
	}
	return false
}

// mostOfName goes by all the nodes if the pod selects none that has the name, as while an autoscaler's pool is empty.
func (c *Catalog) mostOfName(pod *inventory.Pod, name string, a inventory.Alternative) (mib int64, doubt string) {
	cannotServe := func(s slot) bool { return !s.serves(a) }
	all := slices.DeleteFunc(slices.Collect(maps.Keys(c.offers[name])), cannotServe)
	selected := slices.DeleteFunc(slices.Clone(c.selected(pod, name)), cannotServe)
	switch {
	case len(selected) > 0:
		return mostOf(selected, name, a)
	case len(all) > 0:
		return mostOf(all, name, a)
	case c.offers[name] != nil:
		return 0, fmt.Sprintf("no node offers %s through DRA as the claim asks for it", name)
	}
	return 0, "no node offers " + name
}

// selected returns the sizes that a name has on the nodes that the pod selects. It goes through those nodes
// once for all the pods that select the same.
func (c *Catalog) selected(pod *inventory.Pod, name string) (found []slot) {
	key := selection{fingerprint: pod.Fingerprint, name: name}
	if known, cached := c.selections.Load(key); cached {
		return known.([]slot)
	}
	for s, having := range c.offers[name] {
		if slices.ContainsFunc(having, pod.Selects) {
			found = append(found, s)
		}
	}
	c.selections.Store(key, found)
	return found
}

// slotsOn returns the sizes that a name has on one node, also if only its pods still have it.
func (c *Catalog) slotsOn(node, name string) (all []slot) {
	eachSlot(c.cards[node], func(o summary.Offer, s slot) {
		if o.Name == name {
			all = append(all, s)
		}
	})
	return all
}

func mostOf(slots []slot, name string, a inventory.Alternative) (mib int64, doubt string) {
	for _, s := range slots {
		if s.mib == 0 {
			return 0, fmt.Sprintf("a card under %s has no known size; an admin can give it one with deviceMemory", name)
		}
		mib = max(mib, s.booked(a))
	}
	return mib, ""
}

// serves reports whether the scheduler could give out the slot. Only a memory device has memory that a claim can ask for.
func (s slot) serves(a inventory.Alternative) bool {
	return !a.ByClass || (s.viaDRA && (s.byMemory || a.MemoryMiB == 0))
}

// plentyMiB is above any real quota. Sums of it do not overflow.
const plentyMiB = 1 << 32

func (s slot) booked(a inventory.Alternative) int64 {
	each := s.mib * a.Units(s.mib)
	switch {
	case a.All:
		return max(s.nodeMiB, each)
	case a.Count > plentyMiB/each:
		return plentyMiB
	}
	return each * a.Count
}

// allocated returns the MiB of a claim's devices, or false if the slices do not give the size of one.
func (c *Catalog) allocated(claim *inventory.Claim) (mib int64, known bool) {
	for _, d := range claim.Devices {
		each := d.MemoryMiB
		if each == 0 {
			each = c.deviceMiB(d)
		}
		if each == 0 {
			return 0, false
		}
		mib += each
	}
	return mib, true
}

func (c *Catalog) deviceMiB(d inventory.Allocation) int64 {
	for _, slice := range c.slices[d.Node] {
		for _, s := range slice.Supplies {
			if slices.Contains(s.Devices, d.Device) {
				return s.SlotMiB()
			}
		}
	}
	return 0
}
