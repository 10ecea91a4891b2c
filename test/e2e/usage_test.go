package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

const (
	killingMemory = "{name: " + gpuMemory + ", memoryUnit: 1Gi, overuse: kill}"
	// threeReadings is longer than any kill takes.
	threeReadings = 6 * time.Second
)

func offersOf(offers ...string) string {
	return "version: v1\nrules: [{from: 'nvidia.com/*', offer: [" + strings.Join(offers, ", ") + "]}]\n"
}

// booking returns a pod that does not run as root, since root's processes can be killed without a capability.
func booking(units int, name string) cluster.Workload {
	return cluster.Workload{Limits: cluster.Counts{name: units}, User: 1000}
}

// runOnGPU starts a process in a pod, and has the stand-in list it.
func runOnGPU(n *cluster.Node, pod cluster.Pod, uuid string, mib int64) cluster.Process {
	p := n.Spawn(pod)
	n.UseGPU(uuid, fakenvml.Process{PID: p.PID, MiB: mib})
	return p
}

var spaces = regexp.MustCompile(` +`)

// awaitRows waits until status has all the texts, whatever the width of its columns.
func awaitRows(n *cluster.Node, rows ...string) {
	n.Await(fmt.Sprintf("status to show %q", rows), func() error {
		status, err := n.TryStatus()
		for _, row := range rows {
			if err == nil && !strings.Contains(spaces.ReplaceAllString(status, " "), row) {
				err = fmt.Errorf("it shows:\n%s", status)
			}
		}
		return err
	})
}

func rowOf(pod cluster.Pod, rest string) string { return "default/" + pod.Metadata.Name + " " + rest }

// inFiveSeconds holds the product to a limit that its users are promised.
func inFiveSeconds(t *testing.T, what string, await func()) {
	t.Helper()
	begun := time.Now()
	await()
	took := time.Since(begun).Round(10 * time.Millisecond)
	if t.Logf("%s after %v", what, took); took > 5*time.Second {
		t.Error("want at most 5 s")
	}
}

func expectSpared(n *cluster.Node, while string, processes ...cluster.Process) {
	n.Keep("the processes live while "+while, threeReadings, func() error { return n.Alive(processes...) })
}

func TestUsageShowsEachPodAndKillsOnlyWhatOverrunsItsBooking(t *testing.T) {
	n := lab.Node(t, twoCards[0])
	n.Install(cluster.Proxy{Components: []string{"usage", "overuse"}, Config: offersOf("{name: " + gpuMemory + ", memoryUnit: 1Gi}")})
	n.AwaitAllocatable(cluster.Counts{gpuMemory: 16})
	small, large := n.Start(booking(2, gpuMemory)), n.Start(booking(6, gpuMemory))
	runaway, sibling, neighbour, host := n.Spawn(small), n.Spawn(small), n.Spawn(large), n.SpawnOnHost()
	for _, p := range []fakenvml.Process{
		{PID: runaway.PID, MiB: 1000}, {PID: sibling.PID, MiB: 500, Lists: fakenvml.Graphics},
		{PID: neighbour.PID, MiB: 5000, Lists: fakenvml.MPS, Busy: 40}, {PID: host.PID, MiB: 300},
	} {
		n.UseGPU(card0, p)
	}
	inFiveSeconds(t, "status showed each pod", func() {
		awaitRows(n, "6800 MiB in use, 8192 MiB booked", rowOf(small, "1500 MiB of 2048 idle for"), rowOf(large, "5000 MiB of 6144 40% busy"), "(host) sleep 300 MiB unbooked")
	})
	if metrics := n.ProxyMetrics(); strings.Contains(metrics, small.Metadata.Name) || !strings.Contains(metrics, "share_proxy_device_memory_unbooked_bytes") {
		t.Errorf("want the cards' figures and no pod's name in:\n%s", metrics)
	}

	n.UseGPU(card0, fakenvml.Process{PID: runaway.PID, MiB: 2572})
	n.AwaitPodEvent(small, "GPUMemoryOveruse", "3072 MiB", "2048 MiB")
	expectSpared(n, "the offer says report", runaway)
	if events := n.CountPodEvents(small, "GPUMemoryOveruse"); events != 1 {
		t.Errorf("a pod that stays above its booking has %d Events, want 1", events)
	}

	n.UseGPU(card0, fakenvml.Process{PID: runaway.PID, MiB: 1000})
	awaitRows(n, rowOf(small, "1500 MiB"))
	n.Configure(offersOf(killingMemory))
	n.AwaitProxyLog(cluster.ProxyContainer, "reloaded the config")
	n.UseGPU(card0, fakenvml.Process{PID: runaway.PID, MiB: 2572})
	inFiveSeconds(t, "the process was killed", func() { n.AwaitEnd(runaway) })
	n.AwaitPodEvent(small, "GPUMemoryKilled")
	if described := n.Run("kubectl", "describe", "pod", small.Metadata.Name); !regexp.MustCompile(`GPUMemoryKilled.*used 3072 MiB.*booked 2048 MiB`).MatchString(described) {
		t.Errorf("kubectl describe does not say why:\n%s", described)
	}
	// The stand-in goes on listing the PID, as a driver does while it takes the memory back.
	expectSpared(n, "they are within their bookings", sibling, neighbour, host)
	n.ExpectUndisturbed(small, large)
}

func TestUsageKillsNothingInDoubt(t *testing.T) {
	n := lab.Node(t, twoCards[0])
	n.Install(cluster.Proxy{Components: []string{"usage", "overuse"}, Config: offersOf(replicasOffer(2, "overuse: kill"))})
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 2})
	pod := n.Start(shared)
	p := runOnGPU(n, pod, card0, 8000)
	awaitRows(n, rowOf(pod, "8000 MiB of 8192"))

	n.Configure(offersOf(replicasOffer(8, "overuse: kill")))
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 8})
	ended := runOnGPU(n, pod, card0, 100)
	awaitRows(n, rowOf(pod, "8100 MiB of 8192"))
	n.End(ended)
	n.UseGPU(card0, fakenvml.Process{PID: ended.PID, MiB: 8300})
	heir := n.SpawnWithPID(pod, ended)
	expectSpared(n, "the config has a lower share, and a stale PID is reused", p, heir)
	awaitRows(n, rowOf(pod, "8000 MiB of 8192"), "(ended processes) 8300 MiB")

	// Each fault comes in one step with a use that is too high.
	overuseWith := func(fault func(*fakenvml.Config)) {
		n.ChangeGPUs(func(gpus *fakenvml.Config) {
			gpus.Hang, gpus.Cards[0].ProcessesFail, gpus.Cards[0].Processes = "", false, []fakenvml.Process{{PID: p.PID, MiB: 9000}}
			fault(gpus)
		})
	}
	overuseWith(func(gpus *fakenvml.Config) { gpus.Cards[0].ProcessesFail = true })
	expectSpared(n, "NVML fails", p)
	awaitRows(n, `"overuse: kill" does not work`, "does not list its processes")
	overuseWith(func(gpus *fakenvml.Config) { gpus.Cards[0].Processes[0].MiB = fakenvml.NoFigure })
	expectSpared(n, "NVML gives no figure", p)
	awaitRows(n, rowOf(pod, "? MiB of 8192"))
	overuseWith(func(gpus *fakenvml.Config) { gpus.Hang = "nvmlDeviceGetMPSComputeRunningProcesses" })
	n.Delete(n.Start(shared)) // admissions do not wait for it
	awaitRows(n, "NVML has not answered")
	if err := n.Alive(p); err != nil {
		t.Fatalf("while NVML hung: %v", err)
	}

	overuseWith(func(gpus *fakenvml.Config) { gpus.Cards[0].Processes[0].MiB = 8000 })
	proxy := n.AwaitProxy()
	n.Signal(proxy, cluster.ProxyContainer, "STOP")
	restore := n.ReplaceCheckpoint(`{"Format": "of the future"}`)
	n.Crash(proxy, cluster.ProxyContainer)
	awaitRows(n, "cannot read the kubelet's checkpoint", "8000 MiB in use")
	overuseWith(func(*fakenvml.Config) {})
	expectSpared(n, "the holds are unknown", p)

	// The share that an earlier proxy granted under an earlier config is still the one that counts.
	restore()
	n.AwaitEnd(p)
	n.AwaitPodEvent(pod, "GPUMemoryKilled", "used 9000 MiB", "booked 8192 MiB")
	if err := n.Alive(heir); err != nil {
		t.Error(err)
	}
}

func TestUsageSaysWhatKillLacks(t *testing.T) {
	n := lab.Node(t, twoCards[0])
	proxy := cluster.Proxy{Config: offersOf(killingMemory)}
	n.Install(proxy)
	n.AwaitAllocatable(cluster.Counts{gpuMemory: 16})
	// As root, it could be killed without the capability.
	pod := n.Start(cluster.Asking(2, gpuMemory))
	p := runOnGPU(n, pod, card0, 15000)
	const off = `"overuse: kill" does not work: `
	awaitRows(n, off+"the proxy runs without --usage; add the kustomize component usage",
		"15000 MiB in use, 2048 MiB booked", "has 15000 MiB in use and only 2048 booked")
	if metrics := n.ProxyMetrics(); !strings.Contains(metrics, `share_proxy_device_overused{device="`+card0+`"} 1`) {
		t.Errorf("the card is not overused in:\n%s", metrics)
	}

	proxy.Components, proxy.Spec = []string{"usage", "overuse"}, cluster.Object{"hostPID": false}
	n.Apply(proxy)
	awaitRows(n, off+"the proxy is not in the host's PID namespace (hostPID); add the kustomize component usage")

	proxy.Components, proxy.Spec = []string{"usage"}, nil
	n.Apply(proxy)
	awaitRows(n, off+"the proxy lacks the capability KILL; add the kustomize component overuse", rowOf(pod, "15000 MiB of 2048"))
	n.UseGPU(card0, fakenvml.Process{PID: p.PID, MiB: 15001})
	expectSpared(n, "the proxy lacks the capability", p)
}

func TestUsageOfPodsThatShareAClaimAndOfMIGDevices(t *testing.T) {
	needDRA(t)
	card := migCard()
	mig := card.MIGs[1].UUID
	config := "version: v1\nrules: [{from: nvidia.com/mig-2g.10gb, via: dra, offer: [" + killingMemory + "]}]\n"
	n := lab.Node(t, card)
	n.ApplyManifestsOf(config)
	n.Install(cluster.Proxy{Components: []string{"dra", "usage", "overuse", "pod-metrics"}, Config: config, MIGStrategy: "mixed"})
	sharing := cluster.Workload{SharedClaim: n.SharedClaim(cluster.Claim{Name: gpuMemory, Memory: "2Gi"}), User: 1000}
	first, second := n.Start(sharing), n.Start(sharing)
	steady, growing := runOnGPU(n, second, mig, 1500), runOnGPU(n, first, mig, 500)
	awaitRows(n, rowOf(first, "500 MiB of 2048 for 2 pods"), rowOf(second, "1500 MiB of 2048 for 2 pods"))
	want := fmt.Sprintf(`share_proxy_pod_memory_used_bytes{device=%q,namespace="default",pod=%q} 5.24288e+08`, mig, first.Metadata.Name)
	if metrics := n.ProxyMetrics(); !strings.Contains(metrics, want) {
		t.Errorf("want %s in:\n%s", want, metrics)
	}

	n.UseGPU(mig, fakenvml.Process{PID: growing.PID, MiB: 1000})
	inFiveSeconds(t, "the process was killed", func() { n.AwaitEnd(growing) })
	n.AwaitPodEvent(first, "GPUMemoryKilled", "share its claim", "2500 MiB", "2048 MiB")
	if err := n.Alive(steady); err != nil {
		t.Error(err)
	}
}

// The made-up cards have no driver, so a process that has one open shows without a figure.
func TestUsageReadsTheDescriptorsOfAnotherUserOnAnIntelCard(t *testing.T) {
	n := lab.Node(t)
	proxy := cluster.Proxy{Manifests: overlayDir + "intel", WithoutNVIDIA: true, Components: []string{"usage"}, Spec: n.AddIntelCards(intelCards[:1], "intel")}
	n.Install(proxy)
	awaitRows(n, "lacks the capabilities SYS_PTRACE and DAC_READ_SEARCH", "add the kustomize component usage-drm")

	old := n.AwaitProxy()
	proxy.Components = []string{"usage", "usage-drm"}
	n.Apply(proxy)
	n.AwaitProxy(old)
	pod := n.Start(booking(1, "gpu.intel.com/sharedgpu"))
	// A descriptor that could not be read would show as no figure already.
	awaitRows(n, rowOf(pod, "0 MiB idle for"))
	n.Spawn(pod, "3</dev/dri/renderD128")
	awaitRows(n, rowOf(pod, "? MiB"))
}
