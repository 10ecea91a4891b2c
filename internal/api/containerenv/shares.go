package containerenv

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The variable SHARE_PROXY_SHARE_KIB is a stored format, since the kubelet keeps it in its
// checkpoint. After its version it has the KiB of each of the container's IDs, in their sorted
// order, or one figure for them all: "v1:4194304" or "v1:4194304,8388608".
const sharesVersion = "v1:"

// ShareKiB returns one slot's even share of the card. It is 0 for a whole card, for one of unknown
// size, and under an offer that books memory outright. It rounds up, so that the shares of a
// container never add up to less than it was told.
func (p Part) ShareKiB() int64 {
	if p.Offer.Exclusive() || slotMiB(p.Offer) > 0 {
		return 0
	}
	return (p.SizeMiB<<10 + p.Total - 1) / p.Total
}

// FormatShares returns the variable's value, or "" if no ID has a share.
func FormatShares(kibByID map[string]int64) string {
	var figures []string
	for _, id := range slices.Sorted(maps.Keys(kibByID)) {
		figures = append(figures, strconv.FormatInt(kibByID[id], 10))
	}
	if distinct := slices.Compact(slices.Clone(figures)); len(distinct) == 1 {
		figures = distinct
	}
	if text := strings.Join(figures, ","); text != "" && text != "0" {
		return sharesVersion + text
	}
	return ""
}

// ParseShares returns the KiB of each of a container's IDs, or nil if the value does not give them.
func ParseShares(value string, ids int) []int64 {
	text, ok := strings.CutPrefix(value, sharesVersion)
	if !ok {
		return nil
	}
	var shares []int64
	for figure := range strings.SplitSeq(text, ",") {
		kib, err := strconv.ParseUint(figure, 10, 48)
		if err != nil {
			return nil
		}
		shares = append(shares, int64(kib))
	}
	switch len(shares) {
	case 1:
		return slices.Repeat(shares, ids)
	case ids:
		return shares
	}
	return nil
}
