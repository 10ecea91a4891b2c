package containerenv

import "strings"

// The variable SHARE_PROXY_CARD is a stored format, since the kubelet keeps it in its checkpoint.
// After its version it has the vendor's ID of a device: "v1:GPU-8a6b".
const cardVersion = "v1:"

// FormatCard returns the variable's value.
func FormatCard(id string) string { return cardVersion + id }

// ParseCard returns "" for a value that it does not know.
func ParseCard(value string) (id string) {
	id, known := strings.CutPrefix(value, cardVersion)
	if !known {
		return ""
	}
	return id
}
