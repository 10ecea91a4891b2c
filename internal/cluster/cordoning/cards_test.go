package cordoning

import (
	"fmt"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
)

var devices = []cordon.Device{
	{ID: "GPU-a", Index: new(0), PCIAddress: "0000:03:00.0"},
	{ID: "MIG-1", Parent: "GPU-b", Index: new(1)},
	{ID: "MIG-2", Parent: "GPU-b", Index: new(1)},
	{ID: "card0-0", Index: new(2)},
	{ID: "card0-1", Index: new(2)},
	{ID: "amdgpu_xcp_1", Index: new(3), PCIAddress: "0000:0a:00.0"},
	{ID: "amdgpu_xcp_2", Index: new(3), PCIAddress: "0000:0a:00.0"},
	{ID: "7"},
	{ID: "5"},
	{ID: "GPU-f", Index: new(5)},
	{ID: "a,b", Index: new(4)},
}

func expect(t *testing.T, got string, err error, want, wantErr string) {
	t.Helper()
	if got != want || (err == nil) != (wantErr == "") || !strings.Contains(fmt.Sprint(err), wantErr) {
		t.Errorf("got %q, %v; want %q and an error with %q", got, err, want, wantErr)
	}
}

func TestResolve(t *testing.T) {
	for name, tc := range map[string]struct{ card, want, err string }{
		"an index becomes the ID":              {card: "0", want: "GPU-a"},
		"a MIG card's index is the whole card": {card: "1", want: "GPU-b"},
		"a MIG device stays itself":            {card: "MIG-2", want: "MIG-2"},
		"a vendor's share is its card":         {card: "card0-1", want: "card0"},
		"so is its index":                      {card: "2", want: "card0"},
		"partitions share an address":          {card: "3", want: "0000:0a:00.0"},
		"an address stays":                     {card: "0000:03:00.0", want: "0000:03:00.0"},
		"a number can be an ID":                {card: "7", want: "7"},
		"but not an index too":                 {card: "5", err: "both the ID of a device and the index of GPU-f"},
		"an unknown card":                      {card: "9", err: `no card "9"; it has [0] GPU-a, [1] MIG-1, [1] MIG-2, [2] card0, [3]`},
		"no text":                              {err: `no card ""`},
		"an ID that cannot be listed":          {card: "4", err: "has a comma"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Resolve(tc.card, devices)
			expect(t, got, err, tc.want, tc.err)
		})
	}
}

func TestResolveAll(t *testing.T) {
	for name, tc := range map[string]struct {
		devices   []cordon.Device
		want, err string
	}{
		"each card is named once, and whole": {devices: devices[:len(devices)-1], want: "GPU-a,GPU-b,card0,0000:0a:00.0,7,5,GPU-f"},
		"parts of an unknown card":           {devices: []cordon.Device{{ID: "MIG-1::0"}, {ID: "amdgpu_xcp_1"}}, want: "MIG-1,amdgpu_xcp_1"},
		"an ID that cannot be listed":        {devices: devices, err: "has a comma"},
		"no device":                          {err: "no card"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := resolveAll(tc.devices)
			expect(t, strings.Join(got, ","), err, tc.want, tc.err)
		})
	}
}

func TestRemove(t *testing.T) {
	for name, tc := range map[string]struct{ before, card, want, err string }{
		"every spelling of the card goes": {before: "0,GPU-a,0000:03:00.0,7", card: "0", want: "7"},
		"a card takes its parts along":    {before: "MIG-1,MIG-2,typo", card: "1", want: "typo"},
		"an entry that names no card":     {before: "typo,0", card: "typo", want: "0"},
		"a card that is in service":       {before: "7", card: "0", want: "7"},
		"a part of a cordoned card":       {before: "GPU-b", card: "MIG-1", err: "as a part of GPU-b"},
		"neither card nor entry":          {before: "7", card: "typo", err: "its cordon has 7"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Remove(cordon.Split(tc.before), tc.card, devices)
			expect(t, strings.Join(got, ","), err, tc.want, tc.err)
		})
	}
}
