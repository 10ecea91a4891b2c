package facts

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakecgroup "github.com/share-proxy/share-proxy/test/fake-cgroup"
)

func TestDmemHoldsLimitsOnlyOnTheCardsThatItKnows(t *testing.T) {
	tree := fakecgroup.New(t, "drm/0000:03:00.0/vram 1024\n")
	nvidia := rename.Facts{PCIAddress: "0000:03:00.0", WhyNoLimit: "NVML's own reason"}
	byID := map[string]rename.Facts{"card0-0": {PCIAddress: "0000:03:00.0"}, "card1-0": {PCIAddress: "0000:04:00.0"}, "GPU-a": nvidia}
	addDmem(byID, cgroup.Tree(tree.Root))
	if f := byID["card0-0"]; !f.DriverLimits || f.WhyNoLimit != "" {
		t.Errorf("the card that dmem knows has %+v", f)
	}
	if f := byID["card1-0"]; f.DriverLimits || !strings.Contains(f.WhyNoLimit, "has registered no memory") {
		t.Errorf("the other card has %+v", f)
	}
	if byID["GPU-a"] != nvidia {
		t.Errorf("NVIDIA's card has %+v", byID["GPU-a"])
	}
}
