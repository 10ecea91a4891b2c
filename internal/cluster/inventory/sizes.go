package inventory

import (
	"cmp"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/device"
)

// Sizes has the most that one slot can book, by resource name and by the name of its DeviceClass.
type Sizes map[string]Size

// Size is that of a name's largest slot.
type Size struct {
	// SlotMiB is 0 if no card's size is known.
	SlotMiB int64
	// ByMemory is set if a slot is a unit of memory.
	ByMemory bool
}

// SizesOf goes by every summary that can be read, also of nodes that take no pod now.
func SizesOf(all []*Node) Sizes {
	byName := Sizes{}
	for _, n := range all {
		for _, card := range n.Proxy.Summary.Cards {
			for _, o := range card.Offers {
				before := byName[o.Name]
				byName[o.Name] = Size{SlotMiB: max(before.SlotMiB, SlotMiB(card, o)), ByMemory: before.ByMemory || device.Kind(o.Kind) == device.Memory}
			}
		}
	}
	sizes := Sizes{}
	for name, size := range byName {
		sizes[name] = size
		sizes[api.ClassName(name)] = size
	}
	return sizes
}

// SlotMiB returns what one slot of an offer books, or 0 if the card's size is not known.
func SlotMiB(card summary.Card, o summary.Offer) int64 {
	slots := int64(max(o.Slots, 1))
	return cmp.Or(o.UnitMiB, (card.MemoryMiB+slots-1)/slots)
}

// MostMiB returns the most that the ask can come to book. It is 0 for a name that no proxy offers.
func (s Sizes) MostMiB(a Ask) int64 {
	const plenty = 1 << 40
	size := s[a.Name]
	each := size.SlotMiB
	if a.ByClass && size.ByMemory {
		each *= a.Units(size.SlotMiB)
	}
	if each > 0 && a.Count > plenty/each {
		return plenty
	}
	return each * a.Count
}
