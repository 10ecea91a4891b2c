package core

import (
	"cmp"
	"strings"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// This file says how much of a physical card each of the vendors' devices is. That is all of it, except
// for a MIG device, a partition, and one of a vendor's own shares.

// portion is a device's part of its card.
type portion struct {
	cards float64
	// mib is 0 if the device's memory is not known.
	mib int64
}

// portionsOf divides each card among its devices by their memory, or evenly if that is not known. Facts are
// by hardware ID, and have the cards of MIG devices too. The result is by the vendors' IDs, and lacks the devices whose card is not known.
func portionsOf(devices []rename.Assignment, facts map[string]rename.Facts) map[string]portion {
	cards := map[string]map[string]*rename.Assignment{}
	for i, d := range devices {
		card := cmp.Or(d.Facts.Parent, string(DriverIDOf(d.Device)))
		cardUnknown := card == "" || strings.HasPrefix(card, "MIG-")
		if cardUnknown || d.Gone || d.ShareOf != "" {
			continue
		}
		if cards[card] == nil {
			cards[card] = map[string]*rename.Assignment{}
		}
		cards[card][d.ID] = &devices[i] // a device that two resources list counts once
	}
	portions := map[string]portion{}
	for card, onCard := range cards {
		memory := memoryOfEach(onCard)
		var sumMiB int64
		sized := true
		for _, mib := range memory {
			sumMiB += mib
			sized = sized && mib > 0
		}
		for id, d := range onCard {
			p := portion{cards: 1 / float64(len(onCard)), mib: memory[id]}
			switch {
			case sized && d.Facts.Parent != "":
				// MIG devices may leave a part of the card unused. Compute instances each report the memory that they share.
				p.cards = float64(p.mib) / float64(max(sumMiB, facts[card].MemoryMiB))
			case sized:
				p.cards = float64(p.mib) / float64(sumMiB)
			}
			portions[id] = p
		}
	}
	return portions
}

// memoryOfEach divides the memory of a card among its vendor's own shares, each of which reports all of it.
func memoryOfEach(devices map[string]*rename.Assignment) map[string]int64 {
	shares := map[string]int64{}
	for id := range devices {
		hardware, _ := device.CardID(id)
		shares[hardware]++
	}
	memory := map[string]int64{}
	for id, d := range devices {
		hardware, _ := device.CardID(id)
		memory[id] = cmp.Or(d.Facts.MemoryMiB, d.SizeMiB) / shares[hardware]
	}
	return memory
}

// Holding is an amount of a card, as its pods are billed for it.
type Holding struct {
	// Cards is the part of a physical card, as in 0.25. It is 0 if that is not known.
	Cards float64
	// KiB counts a whole device as its memory. Unsized is set if that of a slot is not known.
	KiB     int64
	Unsized bool
}

func (h Holding) plus(other Holding) Holding {
	return Holding{Cards: h.Cards + other.Cards, KiB: h.KiB + other.KiB, Unsized: h.Unsized || other.Unsized}
}

// holdingOf returns what a line holds of a device that has that many slots under the line's offer, or 0 if the offer has gone.
func holdingOf(l line, d *rename.Assignment, p portion, slots int) Holding {
	switch {
	case l.amount.Whole:
		return Holding{Cards: p.cards, KiB: p.mib << 10, Unsized: p.mib == 0}
	case l.amount.KiB > 0 && d.SizeMiB > 0:
		return Holding{Cards: p.cards * min(1, float64(l.amount.KiB)/float64(d.SizeMiB<<10)), KiB: l.amount.KiB}
	case slots > 0:
		return Holding{Cards: p.cards / float64(slots), KiB: l.amount.KiB, Unsized: l.amount.Unsized}
	}
	return Holding{KiB: l.amount.KiB, Unsized: l.amount.Unsized}
}
