package inventory

import (
	"cmp"

	"github.com/share-proxy/share-proxy/internal/api/summary"
)

// SlotMiB returns what one slot of an offer books, or 0 if the card's size is not known.
func SlotMiB(card summary.Card, o summary.Offer) int64 {
	slots := int64(max(o.Slots, 1))
	return cmp.Or(o.UnitMiB, (card.MemoryMiB+slots-1)/slots)
}
