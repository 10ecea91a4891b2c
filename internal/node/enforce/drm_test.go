package enforce

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	address, partition = "0000:03:00.0", "amdgpu_xcp_1"
	podUID             = "0f3a9c1e-5b7d-4e2f-8a6c-1d2e3f4a5b6c"
)

func (n *node) listAMD(ids ...string) {
	devices := map[string]rename.Device{}
	for _, id := range ids {
		devices[id] = rename.Device{Resource: gpu, ID: id}
	}
	n.SetVendor(gpu, core.Vendor{Registered: true, Answers: true, Devices: devices})
}

func (n *node) useAMD(processMiB, cardMiB int64) {
	n.Write("7/fdinfo/3", fmt.Sprintf("drm-pdev: %s\ndrm-client-id: 1\ndrm-resident-vram: %d MiB\n", address, processMiB))
	n.Write("bus/pci/devices/"+address+"/mem_info_vram_used", fmt.Sprint(cardMiB<<20))
}

// onAMDNode has a card with two partitions, and a pod with 1 GiB of each whose process 7 has the card open.
func onAMDNode(t *testing.T, test func(*node)) {
	onStoppedNode(t, killing, func(n *node) {
		facts := rename.Facts{PCIAddress: address, MemoryMiB: 8192}
		n.listAMD(address, partition)
		n.SetFacts(map[string]rename.Facts{address: facts, partition: facts}, "")
		n.Record(core.Update{Complete: true, Holders: map[core.Owner]core.Holder{"a": {Pod: "ns/a", UID: podUID, Allocations: []core.Allocation{
			{Name: offered, IDs: []string{address + "::0"}, Granted: true, UnitMiB: 1024},
			{Name: offered, IDs: []string{partition + "::0"}, Granted: true, UnitMiB: 1024},
		}}}})
		n.Write("bus/pci/devices/"+address+"/drm/card0", "")
		n.Write("7/cgroup", "0::/kubepods/pod"+podUID+"/c")
		n.Write("7/fd/README", "")
		testkit.Must(t, os.Symlink("/dev/dri/renderD128", filepath.Join(n.Sysfs, "7/fd/3")))
		n.useAMD(2000, 2000)
		n.Spawn(7, podUID)
		n.StartMonitor()
		test(n)
	})
}

func TestOnAMDThePartitionsOfACardCountTogether(t *testing.T) {
	onAMDNode(t, func(n *node) {
		n.expectSpared("ns/a 2000/2048")
		n.listAMD(address)
		n.expectSpared("a device that has gone")
		n.listAMD(address, partition)
		n.SetFacts(map[string]rename.Facts{address: {PCIAddress: address, MemoryMiB: 8192}, partition: {MemoryMiB: 8192}}, "")
		n.expectSpared("whose card is not known")
		facts := rename.Facts{PCIAddress: address, MemoryMiB: 8192}
		n.SetFacts(map[string]rename.Facts{address: facts, partition: facts}, "")
		n.useAMD(9000, 2000)
		n.expectSpared("counted twice")
		n.useAMD(3000, 3000)
		n.expectKilled(soon, 7)
	})
}

func TestOnAnAPUAShareOfOnlyItsVRAMIsInDoubt(t *testing.T) {
	onAMDNode(t, func(n *node) {
		n.Write("bus/pci/devices/"+address+"/mem_info_vram_total", fmt.Sprint(512<<20))
		n.Write("bus/pci/devices/"+address+"/mem_info_gtt_total", fmt.Sprint(7680<<20))
		n.Record(core.Update{Ended: []core.Owner{"a"}})
		n.Reconfigure("replicas: 4, overuse: kill")
		grant := func(shareMiB int64) {
			booking := core.Allocation{Name: offered, IDs: []string{address + "::0"}, Granted: true, ShareKiB: []int64{shareMiB << 10}}
			n.Record(core.Update{Holders: map[core.Owner]core.Holder{"a": {Pod: "ns/a", UID: podUID, Allocations: []core.Allocation{booking}}}})
		}
		grant(128)
		n.useAMD(3000, 3000)
		n.expectSpared("its share of this APU is less than a replica gets today")
		grant(2048)
		n.expectKilled(soon, 7)
	})
}

func TestMemoryThatMayBeSharedKillsNobodyButStillRaisesTheAlert(t *testing.T) {
	onAMDNode(t, func(n *node) {
		for pid := 8; pid <= 10; pid++ {
			n.Write(fmt.Sprint(pid, "/cgroup"), "0::/kubepods/pod"+podUID+"/c")
			n.Write(fmt.Sprint(pid, "/fd/README"), "")
			testkit.Must(t, os.Symlink("/dev/dri/renderD128", filepath.Join(n.Sysfs, fmt.Sprint(pid, "/fd/3"))))
			n.Write(fmt.Sprint(pid, "/fdinfo/3"), fmt.Sprintf("drm-pdev: %s\ndrm-client-id: %d\ndrm-memory-vram: 2000 MiB\n", address, pid))
			n.Spawn(pid, podUID)
		}
		for cardMiB, overused := range map[int64]bool{2000: false, 8000: true} {
			n.useAMD(2000, cardMiB)
			if n.expectSpared("ns/a 2000/2048"); n.Monitor.Latest().Cards[0].Overused != overused {
				t.Errorf("with %d MiB in use the card is %+v", cardMiB, n.Monitor.Latest().Cards[0])
			}
		}
	})
}

func TestKillIsReportedAsOffForADeviceThatIsNoGPU(t *testing.T) {
	onAMDNode(t, func(n *node) {
		testkit.Must(t, os.RemoveAll(filepath.Join(n.Sysfs, "bus")))
		if n.After(time.Minute); !strings.Contains(n.Problems(), "cannot be measured") || n.Monitor.Latest().Cards != nil {
			t.Errorf("the problems are %q, and the cards %+v", n.Problems(), n.Monitor.Latest().Cards)
		}
	})
}
