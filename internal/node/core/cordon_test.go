package core

import (
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

func TestWhichDevicesACordonNames(t *testing.T) {
	nvidia := func(id string, index int, parent string) rename.Device {
		return rename.Device{ID: id, Facts: rename.Facts{Index: &index, Parent: parent, PCIAddress: "0000:0" + string(rune('a'+index)) + ":00.0"}}
	}
	intel := rename.Facts{PCIAddress: "0000:03:00.0"}
	node := []rename.Device{
		nvidia("GPU-a", 0, ""), nvidia("MIG-m", 1, "GPU-b"), nvidia("MIG-n", 1, "GPU-b"), nvidia("GPU-c::0", 2, ""), nvidia("GPU-c::1", 2, ""),
		{ID: "card0-0", Facts: intel}, {ID: "card0-1", Facts: intel}, {ID: "other"},
	}
	withoutFacts := []rename.Device{{ID: "GPU-a"}, {ID: "MIG-m"}, {ID: "card0-0"}, {ID: "other"}}
	for name, tc := range map[string]struct {
		devices                   []rename.Device
		annotation, want, unknown string
	}{
		"an ID, as people write lists":       {node, " GPU-a,\n other,,GPU-a", "GPU-a other", ""},
		"one MIG device":                     {node, "MIG-m", "MIG-m", ""},
		"a MIG card by index":                {node, "1", "MIG-m MIG-n", ""},
		"a MIG card by UUID":                 {node, "GPU-b", "MIG-m MIG-n", ""},
		"all of a vendor's shares":           {node, "GPU-c,card0-1", "GPU-c::0 GPU-c::1 card0-0 card0-1", ""},
		"a PCI address":                      {node, "0000:03:00.0", "card0-0 card0-1", ""},
		"an ID wins over an index":           {append(slices.Clip(node), rename.Device{ID: "0"}), "0", "0", ""},
		"a typo closes nothing else":         {node, "GPU-A,9,0", "GPU-a", "GPU-A 9"},
		"an index before the facts are in":   {withoutFacts, "0", "GPU-a MIG-m", "0"},
		"a card's UUID before they are in":   {withoutFacts, "GPU-b", "MIG-m", "GPU-b"},
		"an address before they are in":      {withoutFacts, "0000:03:00.0", "GPU-a MIG-m card0-0", "0000:03:00.0"},
		"an AMD card's partitions then":      {[]rename.Device{{ID: "0000:03:00.0"}, {ID: "amdgpu_xcp_1"}}, "0000:03:00.0", "0000:03:00.0 amdgpu_xcp_1", ""},
		"nothing is unknown without devices": {nil, "0", "", ""},
	} {
		devices, result := applyCordon(cordon.Split(tc.annotation), tc.devices)
		var got []string
		for _, d := range devices {
			if d.Cordoned {
				got = append(got, d.ID)
			}
		}
		if strings.Join(got, " ") != tc.want || strings.Join(result.Unknown, " ") != tc.unknown || strings.Contains(result.Problem, "names no card") != (tc.unknown != "") {
			t.Errorf("%s: %q are cordoned, with %+v; want %q, and %q unknown", name, got, result, tc.want, tc.unknown)
		}
	}
}
