// Package pool decides which devices a node publishes through DRA, which of them may take a new
// claim, and whether a claim has room. It is pure, and knows no Kubernetes type.
//
// Each card has one counter, and each device takes a fixed share of it. A device's name stands for
// that share, and it stays published for as long as a claim may have it. So the scheduler never
// forgets what a card has given, and no change of the config can overdraw a counter.
package pool

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Whole is a card's counter. Shares of it are rounded down, by far less than a MiB of any card.
const Whole = 1_000_000_000

// Device is one device of a ResourceSlice. Its JSON only goes over the status socket; package stored has its form on disk.
type Device struct {
	Name string `json:"name"`
	// Resource and ID are the vendor's.
	Resource string `json:"resource"`
	ID       string `json:"id"`
	// Offer has its final name and count.
	Offer config.Offer `json:"offer"`
	// Share is what it takes of its card's counter while any claim has it.
	Share   int64        `json:"share"`
	SizeMiB int64        `json:"sizeMiB"`
	Facts   rename.Facts `json:"facts"`
	NUMA    []int64      `json:"numa"`
}

// Ref returns the vendor's device that it stands for.
func (d *Device) Ref() device.Ref { return device.Ref{Resource: d.Resource, ID: d.ID} }

// Card returns the key of the device's card.
func (d *Device) Card() device.Key { return device.KeyOf(d.Resource, d.ID) }

// OfferKey returns the offer and the vendor's device that it stands for.
func (d *Device) OfferKey() OfferKey {
	return OfferKey{Resource: d.Resource, ID: d.ID, Name: d.Offer.Name}
}

// Counter returns the name of its card's counter set.
func (d *Device) Counter() string { return "card-" + digest(string(d.Card())) }

// ForMany reports whether several claims can have the device, up to the offer's Replicas in all.
func (d *Device) ForMany() bool { return forMany(&d.Offer) }

func forMany(o *config.Offer) bool {
	return o.MemoryUnitMiB > 0 || (o.RequireDistinct && !o.Exclusive())
}

// devicesOf counts the devices that an offer publishes for one of the vendor's.
func devicesOf(o *config.Offer) int {
	if forMany(o) {
		return 1
	}
	return o.Replicas
}

func digest(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

// nameOnCard is a resource name, the vendor's or an offer's, on one card.
type nameOnCard struct {
	name string
	card device.Key
}

// Offered returns the devices of the DRA offers. The scheduler takes the first that fits, so their
// order is the placement policy.
func Offered(assignments []rename.Assignment) []Device {
	// Where the vendor lists several shares of a card, they divide its counter. A card that two resources list
	// is whole under each.
	shares := map[nameOnCard]int64{}
	for _, a := range assignments {
		if !a.Gone && a.ShareOf == "" {
			shares[nameOnCard{name: a.Resource, card: device.KeyOf(a.Resource, a.ID)}]++
		}
	}
	type ranked struct {
		Device
		rank int64
	}
	var all []ranked
	filled := map[nameOnCard]int64{}
	for _, a := range assignments {
		card := device.KeyOf(a.Resource, a.ID)
		for _, o := range a.Offers {
			if !o.DRA {
				continue
			}
			d := Device{Resource: a.Resource, ID: a.ID, Offer: o, SizeMiB: a.SizeMiB, Facts: a.Facts, NUMA: a.NUMA}
			d.Share = d.shareOfCard() / shares[nameOnCard{name: a.Resource, card: card}]
			stem := d.stem()
			offered := nameOnCard{name: o.Name, card: card}
			for i := range devicesOf(&o) {
				d.Name = fmt.Sprint(stem, i)
				all = append(all, ranked{Device: d, rank: d.rank(filled[offered])})
				filled[offered] += d.Share
			}
		}
	}
	slices.SortStableFunc(all, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(a.Offer.Name, b.Offer.Name), cmp.Compare(a.rank, b.rank))
	})
	devices := make([]Device, len(all))
	for i, r := range all {
		devices[i] = r.Device
	}
	return devices
}

// shareOfCard is the part of the vendor's device that this one takes.
func (d *Device) shareOfCard() int64 {
	switch {
	case d.ForMany():
		return Whole
	case d.Offer.ReplicaMemoryMiB > 0:
		high, low := bits.Mul64(Whole, uint64(d.Offer.ReplicaMemoryMiB))
		share, _ := bits.Div64(high, low, uint64(d.SizeMiB))
		return int64(share)
	}
	return Whole / int64(d.Offer.Replicas)
}

// rank places a device among those of its name. Before is the share of its card that comes ahead of it.
// Equal ranks stay in the order of the cards.
func (d *Device) rank(before int64) int64 {
	switch {
	case d.Offer.MemoryUnitMiB > 0: // small requests leave the big cards free
		return d.SizeMiB
	case d.Offer.Packed:
		return 0
	}
	return before
}

// stem is a device's name without its number. It changes with anything that the scheduler counts.
func (d *Device) stem() string {
	o := &d.Offer
	_, short, _ := strings.Cut(o.Name, "/")
	short = api.Slug(short)
	size := fmt.Sprintf("of%d", o.Replicas)
	if mib := cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB); mib > 0 {
		size = fmt.Sprintf("%dmi", mib)
	} else if o.Exclusive() {
		size = "whole"
	}
	identity := fmt.Sprintf("%q %q %q %s %d %d %t", d.Resource, d.ID, o.Name, size, o.Replicas, d.Share, d.ForMany())
	return fmt.Sprintf("%.24s-%s-%s-", short, size, digest(identity))
}
