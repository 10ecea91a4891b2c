// Package cordon reads the Node annotation that takes cards out of service. The proxy and the
// kubectl plugin both go by it, so they agree on which devices an entry means.
package cordon

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
)

// Annotation lists cards with commas between. An admin writes it, and the proxy's token cannot.
const Annotation = api.Prefix + "cordon"

// Split returns the entries of the annotation, without repeats.
func Split(value string) (entries []string) {
	seen := sets.New[string]()
	for entry := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if !seen.Has(entry) {
			seen.Insert(entry)
			entries = append(entries, entry)
		}
	}
	return entries
}

// Device is what an entry can name one of a vendor's devices by. Any field but ID may be unknown.
type Device struct {
	ID string
	// Parent is the UUID of a MIG device's card. Index and PCIAddress are the card's too.
	Parent     string
	Index      *int
	PCIAddress string
}

// Match returns the positions of the devices that an entry names. An ID names that device, with the
// vendor's other shares of its card. A card's UUID, PCI address or index names all the devices on it.
// A number is an index only if no device has it as its ID.
func Match(entry string, devices []Device) (matched []int) {
	card, _ := device.CardID(entry)
	address, isAddress := device.PCIAddress(entry)
	for i, d := range devices {
		own, _ := device.CardID(d.ID)
		if own == card || d.Parent == card || (isAddress && d.PCIAddress == address) {
			matched = append(matched, i)
		}
	}
	index, err := strconv.Atoi(entry)
	if err != nil || slices.ContainsFunc(devices, func(d Device) bool { return d.ID == entry }) {
		return matched
	}
	for i, d := range devices {
		if d.Index != nil && *d.Index == index {
			matched = append(matched, i)
		}
	}
	return matched
}
