package dmem

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
)

func TestALimitIsSpreadOverTheRegionsOfACardAndNeverGrows(t *testing.T) {
	got := divide(10<<30, cgroup.Regions{"vram0": 64 << 30, "vram1": 32 << 30})
	if diff := cmp.Diff(cgroup.Regions{"vram0": 20 << 30 / 3, "vram1": 10 << 30 / 3}, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
