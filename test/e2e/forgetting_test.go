package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

func TestWhatTheKubeletAndTheVendorForget(t *testing.T) {
	n := sharingNode(t, cluster.Proxy{})
	pair := n.Start(cluster.Workload{Limits: cluster.Counts{sharedGPU: 1}, SecondLimits: cluster.Counts{sharedGPU: 1}})
	secondsCard := n.Devices(pair, cluster.SecondContainer)[0]
	name := "default/" + pair.Metadata.Name

	lab.Subtest(t, "both holds stay when one container restarts after a lost checkpoint", func(t *testing.T) {
		const checkpoint = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
		n.Await("both holds", func() error { return checkHeld(n, 2) })
		if err := n.KillKubelet(); err != nil {
			t.Fatal(err)
		}
		if err := os.Remove(n.HostPath(checkpoint)); err != nil {
			t.Fatal(err)
		}
		n.RestartKubelet()
		n.Crash(pair, cluster.MainContainer)
		n.Await("the kubelet to record only the restarted container", func() error {
			recorded, err := os.ReadFile(n.HostPath(checkpoint))
			if err == nil && (!strings.Contains(string(recorded), `"main"`) || strings.Contains(string(recorded), `"second"`)) {
				err = fmt.Errorf("it has %s", recorded)
			}
			return err
		})
		n.Await("the old hold to end", func() error { return checkHeld(n, 2) })
		n.Keep("both holds", 2*time.Second, func() error { return checkHeld(n, 2) })
	})

	lab.Subtest(t, "a fault that an upgrade erases is reported", func(*testing.T) {
		n.ChangeGPUs(func(gpus *fakenvml.Config) {
			gpus.Cards[slices.IndexFunc(gpus.Cards, func(c fakenvml.Card) bool { return c.UUID == secondsCard })].Xid = fatalXid
		})
		n.AwaitPodEvent(pair, "DeviceFaulty", secondsCard)
		old := n.AwaitProxy()
		n.RollProxy()
		n.AwaitProxy(old)
		n.AwaitStatus(n.AwaitEvent("DeviceWasFaulty", secondsCard))
		n.AwaitAllocatable(cluster.Counts{sharedGPU: 8})
	})

	lab.Subtest(t, "the new proxy names the pod whose slots it cannot know", func(*testing.T) {
		n.AwaitStatus("the kubelet has no record of all that " + name + " got of " + sharedGPU)
	})
}

// checkHeld returns an error unless pods hold that many replicas.
func checkHeld(n *cluster.Node, count int) error {
	want := fmt.Sprintf("share_proxy_slots_held{resource=%q} %d\n", sharedGPU, count)
	if metrics := n.ProxyMetrics(); !strings.Contains(metrics, want) {
		return fmt.Errorf("want %s of this status:\n%s", want, n.Status())
	}
	return nil
}
