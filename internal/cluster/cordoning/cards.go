// Package cordoning is the commands cordon and uncordon. It finds the cards that an admin means, and changes the cordon annotation.
package cordoning

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/device"
)

// OfSummary returns the devices in the order of the summary's cards.
func OfSummary(s summary.Node) (devices []cordon.Device) {
	for _, c := range s.Cards {
		devices = append(devices, cordon.Device{ID: c.ID, Parent: c.Parent, Index: c.Index, PCIAddress: c.PCIAddress})
	}
	return devices
}

// OfReport returns the devices in the order of the report's.
func OfReport(r status.Report) (devices []cordon.Device) {
	for _, d := range r.Devices {
		devices = append(devices, cordon.Device{ID: d.ID, Parent: d.Parent, Index: d.Index, PCIAddress: d.PCIAddress})
	}
	return devices
}

// Resolve returns the entry that stands for a card. An index becomes an ID, since indexes shift
// when a card is removed or falls off the bus.
func Resolve(card string, devices []cordon.Device) (entry string, err error) {
	matched := cordon.Match(card, devices)
	if card == "" || len(matched) == 0 {
		return "", noSuchCard(card, devices)
	}
	entry, err = entryFor(card, matched, devices)
	if err != nil {
		return "", err
	}
	if err := checkEntry(entry); err != nil {
		return "", err
	}
	return entry, nil
}

// resolveAll returns an entry for each card. It names whole cards where it can, so that they stay
// cordoned when they are divided anew.
func resolveAll(devices []cordon.Device) (entries []string, _ error) {
	if len(devices) == 0 {
		return nil, errors.New("the node has no card that is known")
	}
	for _, d := range devices {
		entry, _ := device.CardID(cmp.Or(d.Parent, d.ID))
		if strings.HasPrefix(d.ID, device.AMDPartitionPrefix) {
			entry = cmp.Or(d.PCIAddress, d.ID)
		}
		if err := checkEntry(entry); err != nil {
			return nil, err
		}
		entries = Add(entries, entry)
	}
	return entries, nil
}

func checkEntry(entry string) error {
	if !slices.Equal(cordon.Split(entry), []string{entry}) {
		return fmt.Errorf("the ID %q has a comma or a space, so %s cannot list it; hide the device with a rule", entry, cordon.Annotation)
	}
	return nil
}

// entryFor takes the positions of the devices that card names.
func entryFor(card string, matched []int, devices []cordon.Device) (string, error) {
	if address, ok := device.PCIAddress(card); ok {
		return address, nil
	}
	index, err := strconv.Atoi(card)
	if err != nil {
		id, _ := device.CardID(card)
		return id, nil
	}
	isID := slices.ContainsFunc(devices, func(d cordon.Device) bool { return d.ID == card })
	if !isID {
		return entryForIndex(card, matched, devices)
	}
	if i := slices.IndexFunc(devices, func(d cordon.Device) bool { return d.Index != nil && *d.Index == index }); i >= 0 {
		return "", fmt.Errorf("%s is both the ID of a device and the index of %s; name that card by its ID, or put %[1]s into %[3]s yourself",
			card, devices[i].ID, cordon.Annotation)
	}
	return card, nil
}

// entryForIndex finds a lasting name for exactly the devices that an index names.
func entryForIndex(index string, matched []int, devices []cordon.Device) (string, error) {
	first := devices[matched[0]]
	id, _ := device.CardID(first.ID)
	for _, entry := range []string{cmp.Or(first.Parent, id), first.PCIAddress} { // only the address covers all of AMD's partitions
		if entry != "" && slices.Equal(cordon.Match(entry, devices), matched) {
			return entry, nil
		}
	}
	return "", fmt.Errorf("the index %s stands for several devices with nothing else in common; name each by its ID", index)
}

// Add returns the entries with those of more that are not there yet.
func Add(entries []string, more ...string) []string {
	entries = slices.Clone(entries)
	for _, entry := range more {
		if !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Card is one that a command has cordoned. Its keys are part of the product's interface.
type Card struct {
	// ID is its entry in the cordon: an ID or a PCI address.
	ID string `json:"id"`
	// AlreadyCordoned is set if all of it was cordoned before, in whichever way.
	AlreadyCordoned bool `json:"alreadyCordoned"`
}

// cardsOf takes the entries that a command adds, and those that the cordon had before.
func cardsOf(entries, before []string, devices []cordon.Device) (cards []Card) {
	cordoned := sets.New[int]()
	for _, entry := range before {
		cordoned.Insert(cordon.Match(entry, devices)...)
	}
	for _, entry := range entries {
		cards = append(cards, Card{ID: entry, AlreadyCordoned: cordoned.HasAll(cordon.Match(entry, devices)...)})
	}
	return cards
}

// Remove returns the entries without those that name the card or a part of it, in whichever way.
// An entry that names no card is removed by its own text.
func Remove(entries []string, card string, devices []cordon.Device) (kept []string, err error) {
	freed := cordon.Match(card, devices)
	if card == "" || (len(freed) == 0 && !slices.Contains(entries, card)) {
		return nil, errors.Join(noSuchCard(card, devices), fmt.Errorf("its cordon has %s", cmp.Or(term.Some(entries, 16), "no entry")))
	}
	for _, entry := range entries {
		matched := cordon.Match(entry, devices)
		others := slices.DeleteFunc(slices.Clone(matched), func(i int) bool { return slices.Contains(freed, i) })
		switch {
		case entry == card:
		case len(others) == len(matched):
			kept = append(kept, entry)
		case len(others) > 0:
			return nil, fmt.Errorf("%s is cordoned as a part of %s; uncordon that, and cordon the parts that are to stay out", card, entry)
		}
	}
	return kept, nil
}

func noSuchCard(card string, devices []cordon.Device) error {
	var known []string
	for _, d := range devices {
		text, _ := device.CardID(d.ID)
		if d.Index != nil {
			text = fmt.Sprintf("[%d] %s", *d.Index, text)
		}
		known = append(known, text)
	}
	return fmt.Errorf("the node has no card %q; it has %s", card, cmp.Or(term.Some(slices.Compact(known), 16), "none that is known"))
}
