package describe

import (
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

func TestAUnitThatWouldStallTheKubeletIsNoted(t *testing.T) {
	for unit, want := range map[int64]string{
		1024: "",
		256:  "",
		100:  "a.com/mem has 6552 units of 100 MiB, which on a busy node can stall a kubelet of 1.36 or later for about 400ms at each admission; use a memoryUnit of 256Mi or more",
		32:   "a.com/mem has 20480 units of 32 MiB, which on a busy node can stall a kubelet of 1.36 or later for about 3.8s at each admission; use a memoryUnit of 256Mi or more",
	} {
		card := rename.Assignment{Offers: []config.Offer{
			{Name: "a.com/mem", MemoryUnitMiB: unit, Replicas: int(80 << 10 / unit)}, {Name: "a.com/shared", Replicas: 5000},
		}}
		if got := strings.Join(StallNotes(slices.Repeat([]rename.Assignment{card}, 8)), "\n"); got != want {
			t.Errorf("%d MiB: got %q, want %q", unit, got, want)
		}
	}
}
