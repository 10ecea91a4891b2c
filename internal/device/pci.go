package device

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	pciAddress = regexp.MustCompile(`^(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$`)
	pciModel   = regexp.MustCompile(`^(?:0x)?([0-9a-f]{4}):(?:0x)?([0-9a-f]{4})$`)
)

// PCIAddress accepts lspci's 03:00.0 and nvidia-smi's 00000000:03:00.0, and returns the spelling of sysfs, 0000:03:00.0.
func PCIAddress(s string) (string, bool) {
	m := pciAddress.FindStringSubmatch(strings.ToLower(s))
	if m == nil {
		return "", false
	}
	domain, _ := strconv.ParseUint("0"+m[1], 16, 32)
	return fmt.Sprintf("%04x:%s", domain, m[2]), true
}

// PCIModel accepts 8086:56A0 and 0x8086:0x56a0, and returns 8086:56a0.
func PCIModel(s string) (string, bool) {
	m := pciModel.FindStringSubmatch(strings.ToLower(s))
	if m == nil {
		return "", false
	}
	return m[1] + ":" + m[2], true
}
