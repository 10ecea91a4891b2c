package admission

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakecgroup "github.com/share-proxy/share-proxy/test/fake-cgroup"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// BenchmarkStartWithALimit times the PreStartContainer that a limit through dmem adds to a container's start.
// The node has 8 cards of 80 GiB, and 100 pods of 6 GiB. Its cgroups are plain files.
func BenchmarkStartWithALimit(b *testing.B) {
	kubelet, err := fakekubelet.Start(testkit.Dir(b), fakekubelet.Options{})
	testkit.Must(b, err)
	b.Cleanup(kubelet.Stop)
	var cards []string
	var capacity string
	facts := map[string]rename.Facts{}
	for i := range 8 {
		card := fmt.Sprintf("0000:0%d:00.0", i)
		cards = append(cards, card)
		capacity += fmt.Sprintln("drm/"+card+"/vram", 80<<30)
		facts[card] = rename.Facts{MemoryMiB: 80 << 10, PCIAddress: card, DriverLimits: true}
	}
	tree := fakecgroup.New(b, capacity)
	cfg, err := config.Parse(fmt.Appendf(nil, "{version: v1, rules: ["+limitedMemory+"]}", "device-plugin"))
	testkit.Must(b, err)
	opts := Options{
		KubeletDir: kubelet.PluginDir(), PodResourcesSocket: kubelet.PodResourcesSocket(), VendorDir: testkit.Dir(b),
		Cgroups: cgroup.Tree(tree.Root), Log: slog.New(slog.DiscardHandler),
	}
	proxy, err := Start(cfg, opts)
	testkit.Must(b, err)
	b.Cleanup(proxy.Close)
	proxy.SetFacts(facts, "")
	vendor, err := fakevendor.Start(fakevendor.Options{Dir: opts.VendorDir, Resources: map[string][]fakevendor.Device{"amd.com/gpu": fakevendor.Devices(cards...)}})
	testkit.Must(b, err)
	b.Cleanup(vendor.Kill)

	for i := range 100 {
		// A list that is still on its way can cost a pod its admission.
		for uid := ""; uid == ""; {
			testkit.Must(b, kubelet.Wait(b.Context(), func(s fakekubelet.State) bool { return len(s.Resources[memoryName].Healthy) >= 6*(i+1) }))
			pod, _ := kubelet.Admit(b.Context(), fakekubelet.NewPod(fmt.Sprint("pod-", i), memoryName, 6))
			uid = pod.UID
			tree.AddPod(uid)
		}
	}
	for b.Loop() {
		_, err := kubelet.RestartContainer(b.Context(), "pod-0", "main")
		testkit.Must(b, err)
	}
}
