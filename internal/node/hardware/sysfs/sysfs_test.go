package sysfs

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestTheMachinesMemoryCountsOnlyOnAnAPU(t *testing.T) {
	for name, tc := range map[string]struct {
		vramMiB, gttMiB int64
		northbridge     bool
		want            Memory
	}{
		"a card in a machine with much RAM": {vramMiB: 16384, gttMiB: 65536, want: Memory{TotalMiB: 16384, UsedMiB: new(int64(5))}},
		"an APU as it is sold":              {vramMiB: 512, gttMiB: 49152, want: Memory{TotalMiB: 49664, UsedMiB: new(int64(105)), Integrated: true}},
		"an APU with some VRAM set aside":   {vramMiB: 4096, gttMiB: 49152, northbridge: true, want: Memory{TotalMiB: 53248, UsedMiB: new(int64(105)), Integrated: true}},
		"an APU with most of it set aside":  {vramMiB: 98304, gttMiB: 16384, northbridge: true, want: Memory{TotalMiB: 98304, UsedMiB: new(int64(5))}},
	} {
		t.Run(name, func(t *testing.T) {
			card := CardAt(t.TempDir(), "0000:03:00.0")
			files := map[string]int64{"mem_info_vram_total": tc.vramMiB, "mem_info_vram_used": 5, "mem_info_gtt_total": tc.gttMiB, "mem_info_gtt_used": 100}
			if tc.northbridge {
				files["hwmon/hwmon3/in1_label"] = 0
			}
			testkit.Must(t, os.MkdirAll(filepath.Join(string(card), "hwmon/hwmon3"), 0o700))
			for file, mib := range files {
				testkit.Must(t, os.WriteFile(filepath.Join(string(card), file), fmt.Appendln(nil, mib<<20), 0o600))
			}
			if diff := cmp.Diff(tc.want, card.Memory()); diff != "" {
				t.Errorf("(-want +got)\n%s", diff)
			}
		})
	}
}
