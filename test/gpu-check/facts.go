//go:build linux

package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/share-proxy/share-proxy/internal/node/input/facts"
)

// rounding is the MiB by which two roundings of one figure can differ.
const rounding = 1

// judgeFacts compares what the proxy's code read with what nvidia-smi printed.
func judgeFacts(seen observation) []result {
	if seen.smiErr != nil {
		return []result{failed("facts", seen.smiErr)}
	}
	return []result{judgeCards(seen), judgeMemory(seen), judgeMIG(seen)}
}

// comparison collects the outcome of comparing many values.
type comparison struct {
	compared           int
	differences, notes []string
}

func (c *comparison) differ(format string, args ...any) {
	c.differences = append(c.differences, fmt.Sprintf(format, args...))
}

func (c *comparison) notCompared(card int, what string) {
	c.notes = append(c.notes, fmt.Sprintf("GPU %d: %s not compared, since nvidia-smi reports none", card, what))
}

// result is a skip if nothing could be compared.
func (c *comparison) result(name, agreed, nothing string) result {
	switch {
	case len(c.differences) > 0:
		return result{fail, name, "share-proxy and nvidia-smi disagree", slices.Concat(c.differences, c.notes)}
	case c.compared == 0:
		return result{skip, name, nothing, nil}
	}
	return result{pass, name, agreed, c.notes}
}

func findCard(cards []smiCard, uuid string) (smiCard, bool) {
	i := slices.IndexFunc(cards, func(c smiCard) bool { return c.uuid == uuid })
	if i < 0 {
		return smiCard{}, false
	}
	return cards[i], true
}

func judgeCards(seen observation) result {
	var c comparison
	if seen.ours.Partial {
		c.differ("NVML did not answer share-proxy for every card and MIG device")
	}
	for _, theirs := range seen.before {
		if !slices.ContainsFunc(seen.ours.Cards, func(card facts.Card) bool { return card.UUID == theirs.uuid }) {
			c.differ("only nvidia-smi has GPU %d, %s", theirs.index, theirs.uuid)
		}
	}
	for _, card := range seen.ours.Cards {
		theirs, found := findCard(seen.before, card.UUID)
		if !found {
			c.differ("only share-proxy has GPU %d, %s", card.Index, card.UUID)
			continue
		}
		// Rules go by these facts, and not by the card's entry.
		f, index := seen.ours.ByID[card.UUID], ""
		if f.Index != nil {
			index = strconv.Itoa(*f.Index)
		}
		for _, value := range []struct{ what, ours, theirs string }{
			{"index", index, strconv.Itoa(theirs.index)},
			{"name", f.Product, theirs.name},
			{"PCI address", f.PCIAddress, theirs.pciAddress},
			{"PCI model", f.PCIModel, theirs.pciModel},
		} {
			if value.theirs == "" {
				c.notCompared(card.Index, value.what)
			} else if c.compared++; value.ours != value.theirs {
				c.differ("GPU %d: %s is %q, but nvidia-smi says %q", card.Index, value.what, value.ours, value.theirs)
			}
		}
	}
	return c.result("cards", "index, UUID, name, PCI address and model of "+count(len(seen.ours.Cards), "card")+" match nvidia-smi", "there is none")
}

func judgeMemory(seen observation) result {
	var c comparison
	for _, card := range seen.ours.Cards {
		before, listed := findCard(seen.before, card.UUID)
		after, _ := findCard(seen.after, card.UUID)
		switch m := card.Memory; {
		case !listed: // judgeCards reports that
		case before.total == nil:
			c.notCompared(card.Index, "memory")
		case m == nil:
			c.differ("GPU %d: share-proxy reads no memory, but nvidia-smi says %d MiB", card.Index, *before.total)
		default:
			c.figure(card.Index, "total", m.Total, before.total, after.total, rounding)
			c.figure(card.Index, "reserved", m.Reserved, before.reserved, after.reserved, rounding)
			c.figure(card.Index, "used", m.Used, before.used, after.used, rounding)
			c.figure(card.Index, "free", m.Free, before.free, after.free, rounding)
			// This comes from two rounded figures.
			c.figure(card.Index, "usable", seen.ours.ByID[card.UUID].MemoryMiB, before.usable(), after.usable(), 2*rounding)
		}
	}
	return c.result("memory", "total, reserved, used, free and usable memory match nvidia-smi", "nvidia-smi reports the memory of no card")
}

// usable is the whole card where the driver tells of no reserve.
func (c smiCard) usable() *int64 {
	if c.total == nil || c.reserved == nil {
		return c.total
	}
	return new(*c.total - *c.reserved)
}

// figure wants ours to lie between nvidia-smi's two reads, give or take slack.
func (c *comparison) figure(card int, what string, ours int64, before, after *int64, slack int64) {
	if before == nil || after == nil {
		c.notCompared(card, what+" memory")
		return
	}
	c.compared++
	if ours < min(*before, *after)-slack || ours > max(*before, *after)+slack {
		c.differ("GPU %d: %s memory is %d MiB, but nvidia-smi says %d before and %d after", card, what, ours, *before, *after)
	}
}

func judgeMIG(seen observation) result {
	var c comparison
	var ours []migDevice
	for _, id := range slices.Sorted(maps.Keys(seen.ours.ByID)) {
		if f := seen.ours.ByID[id]; f.Parent != "" {
			ours = append(ours, migDevice{uuid: id, card: f.Parent, profile: f.MIGProfile, index: f.MIGIndex})
		}
	}
	only := func(side string, these, others []migDevice) {
		for _, d := range these {
			if c.compared++; !slices.Contains(others, d) {
				c.differ("only %s has %s as %s, device %d of %s", side, d.uuid, d.profile, d.index, d.card)
			}
		}
	}
	only("share-proxy", ours, seen.migs)
	only("nvidia-smi", seen.migs, ours)
	return c.result("MIG", "UUID, card, place and profile of "+count(len(ours), "device")+" match nvidia-smi -L", "there is no MIG device")
}
