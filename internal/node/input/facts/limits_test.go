package facts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakecgroup "github.com/share-proxy/share-proxy/test/fake-cgroup"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestDmemHoldsLimitsOnlyOnTheCardsThatItKnows(t *testing.T) {
	tree := fakecgroup.New(t, "drm/0000:03:00.0/vram 1024\ndrm/0000:05:00.0/vram 1024\n")
	root := t.TempDir()
	apu := filepath.Join(root, pciDevices, "0000:05:00.0")
	testkit.Must(t, os.MkdirAll(apu, 0o700))
	testkit.Must(t, os.WriteFile(apu+"/mem_info_vram_total", []byte("536870912"), 0o600))
	testkit.Must(t, os.WriteFile(apu+"/mem_info_gtt_total", []byte("68719476736"), 0o600))
	nvidia := rename.Facts{PCIAddress: "0000:03:00.0", WhyNoLimit: "NVML's own reason"}
	byID := map[string]rename.Facts{"card0-0": {PCIAddress: "0000:03:00.0"}, "card1-0": {PCIAddress: "0000:04:00.0"}, "GPU-a": nvidia}
	byID["0000:05:00.0"] = rename.Facts{PCIAddress: "0000:05:00.0"}
	addDmem(byID, root, cgroup.Tree(tree.Root))
	if f := byID["0000:05:00.0"]; f.DriverLimits || !strings.Contains(f.WhyNoLimit, "an APU") {
		t.Errorf("the APU has %+v", f)
	}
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
