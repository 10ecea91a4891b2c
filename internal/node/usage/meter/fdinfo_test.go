package meter

import (
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
)

const fdinfoHead = "pos:\t0\nflags:\t02100002\nmnt_id:\t26\nino:\t700\ndrm-client-id:\t7\ndrm-pdev:\t0000:03:00.0\n"

// These follow the kernel's description of the format. None was taken from real hardware.
var fdinfoCases = map[string]struct {
	text             string
	mib, sharedMiB   int64
	noMemory, noName bool
}{
	"amdgpu before 6.13":          {text: "drm-memory-vram:\t2048 KiB\ndrm-memory-gtt: \t8192 KiB\ndrm-memory-cpu: \t0 KiB\namd-memory-visible-vram:\t2048 KiB\n", mib: 2, sharedMiB: 2},
	"amdgpu with both spellings":  {text: "drm-total-vram:\t9 MiB\ndrm-shared-vram:\t1 MiB\ndrm-resident-vram:\t5 MiB\ndrm-memory-vram:\t5120 KiB\n", mib: 5, sharedMiB: 1},
	"i915 with its own memory":    {text: "drm-resident-system0:\t64 MiB\ndrm-resident-local0:\t3 MiB\ndrm-resident-stolen-local0:\t1 MiB\ndrm-shared-local0:\t0\n", mib: 3},
	"xe with two tiles":           {text: "drm-resident-gtt:\t4 MiB\ndrm-resident-vram0:\t1048576\ndrm-resident-vram1:\t2 MiB\ndrm-shared-vram0:\t0\ndrm-shared-vram1:\t0\n", mib: 3},
	"purgeable buffers":           {text: "drm-resident-vram0:\t9 MiB\ndrm-purgeable-vram0:\t7 MiB\ndrm-shared-vram0:\t0\n", mib: 2},
	"an integrated GPU":           {text: "drm-resident-system:\t0\ndrm-resident-gtt:\t6 MiB\ndrm-shared-gtt:\t9 MiB\n", mib: 6, sharedMiB: 6},
	"i915 before 6.8":             {text: "drm-engine-render:\t5 ns\n", noMemory: true},
	"figures that make no sense":  {text: "drm-resident-vram:\t-1\ndrm-resident-vram1:\t9223372036854775807 MiB\ndrm-resident-vram2:\t1 GB\n", noMemory: true},
	"a card that is not on a bus": {text: "drm-pdev:\tnone\n", noMemory: true, noName: true},
}

func noAPU(device.DriverID) bool { return false }

func TestFDInfoGivesTheCardsOwnMemory(t *testing.T) {
	for name, tc := range fdinfoCases {
		c, ok := parseFDInfo(fdinfoHead+tc.text, noAPU)
		if ok == tc.noName || c.hasMemory == tc.noMemory || c.bytes != tc.mib<<20 || c.sharedBytes != tc.sharedMiB<<20 {
			t.Errorf("%s: %+v, %t", name, c, ok)
		}
		if ok && c.clientID != (clientID{"0000:03:00.0", "7"}) {
			t.Errorf("%s: the client is %v", name, c.clientID)
		}
	}
}

func TestUtilisationIsThatOfTheBusiestEngine(t *testing.T) {
	for name, tc := range map[string]struct {
		before, now string
		want        int
	}{
		"nothing done":            {"drm-engine-gfx: 5 ns", "drm-engine-gfx: 5 ns", 0},
		"anything is not idle":    {"drm-engine-gfx: 5 ns", "drm-engine-gfx: 6 ns", 1},
		"an engine's first work":  {"", "drm-engine-enc: 500000000 ns", 25},
		"two of a kind":           {"", "drm-engine-video: 2000000000 ns\ndrm-engine-capacity-video: 2\ndrm-engine-render: 9 ns", 50},
		"cycles":                  {"drm-cycles-rcs: 10\ndrm-total-cycles-rcs: 1000", "drm-cycles-rcs: 760\ndrm-total-cycles-rcs: 2000", 75},
		"a counter that has sunk": {"drm-engine-gfx: 9 ns", "drm-engine-gfx: 5 ns", 0},
	} {
		before, _ := parseFDInfo(tc.before, noAPU)
		now, _ := parseFDInfo(tc.now, noAPU)
		if got := now.busySince(before, 2*time.Second); got != tc.want {
			t.Errorf("%s: %d%%, want %d%%", name, got, tc.want)
		}
	}
}

func FuzzFDInfo(f *testing.F) {
	for _, tc := range fdinfoCases {
		f.Add(fdinfoHead+tc.text, "drm-engine-gfx: 5 ns\ndrm-cycles-rcs: 1\ndrm-total-cycles-rcs: 2\ndrm-engine-capacity-gfx: 0", int64(2e9))
	}
	f.Fuzz(func(t *testing.T, text, earlier string, elapsed int64) {
		c, _ := parseFDInfo(text, noAPU)
		if c.sharedBytes < 0 || c.sharedBytes > c.bytes || c.bytes > maxBytes || c.bytes > 0 && !c.hasMemory {
			t.Errorf("the client is %+v", c)
		}
		before, _ := parseFDInfo(earlier, noAPU)
		if busy := c.busySince(before, time.Duration(elapsed)); busy < 0 || busy > 100 {
			t.Errorf("it is %d%% busy", busy)
		}
		if busy := c.busySince(c, time.Duration(elapsed)); busy != 0 {
			t.Errorf("it is %d%% busy with no counter changed", busy)
		}
	})
}
