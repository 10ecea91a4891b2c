package replicas

import (
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/device"
)

// bare is the index of an exclusive slot, whose ID is the vendor's own.
const bare = -1

// slotID spells a slot. The kubelet stores these IDs and dcgm-exporter parses them, so the format
// can never change.
func slotID(vendorID string, index int) string {
	if index == bare {
		return vendorID
	}
	return vendorID + device.Separator + strconv.Itoa(index)
}

// splitID undoes slotID for a shared slot. It splits at the last separator, since a vendor's ID may
// contain one, and accepts only the spelling that slotID writes.
func splitID(id string) (vendorID string, index int, ok bool) {
	const maxDigits = 9
	start := len(id)
	for start > 0 && id[start-1]-'0' <= 9 {
		start--
	}
	digits := id[start:]
	vendorID, ok = strings.CutSuffix(id[:start], device.Separator)
	if !ok || digits == "" || len(digits) > maxDigits || (len(digits) > 1 && digits[0] == '0') {
		return "", 0, false
	}
	for i := range len(digits) {
		index = index*10 + int(digits[i]-'0')
	}
	return vendorID, index, true
}
