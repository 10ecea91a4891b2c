package api

import (
	"errors"
	"fmt"
	"strings"
)

// The placeholders of a config. The first is for an offer's name, and the others for its variables.
const (
	PlaceholderProduct        = "{product}"
	PlaceholderMemoryMiB      = "{memoryMiB}"
	PlaceholderMemoryFraction = "{memoryFraction}"
)

// UsesPlaceholder reports whether one of an offer's variables has the placeholder.
func UsesPlaceholder(env map[string]string, placeholder string) bool {
	for _, value := range env {
		if strings.Contains(value, placeholder) {
			return true
		}
	}
	return false
}

// The two mistakes below show when a config is parsed if the file tells enough, and otherwise on the node.

// ErrFractionBesideLimit is for an offer of NVIDIA's cards.
var ErrFractionBesideLimit = errors.New(PlaceholderMemoryFraction + " cannot be used beside memoryLimit on NVIDIA's cards, " +
	"since a program may see its limit as the card's size; use " + PlaceholderMemoryMiB + ", or remove the variable")

// OverheadTooLarge is for an offer whose placeholders could come to nothing.
func OverheadTooLarge(overheadMiB, leastBookingMiB int64) error {
	return fmt.Errorf("a memoryOverhead of %d MiB leaves nothing of the smallest booking, which is %d MiB; "+
		"lower it, or offer larger units or fewer replicas", overheadMiB, leastBookingMiB)
}
