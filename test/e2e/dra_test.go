package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

const (
	slice4, slice10 = "nvidia.com/gpu-4gb", "nvidia.com/gpu-10gb"

	slice4Offer  = "{name: " + slice4 + ", replicaMemory: 4Gi}"
	slice10Offer = "{name: " + slice10 + ", replicaMemory: 10Gi}"
)

func replicasOffer(replicas int, more ...string) string {
	return fmt.Sprintf("{name: %s, replicas: %d, %s}", sharedGPU, replicas, strings.Join(more, ", "))
}

func viaDRA(offers ...string) string {
	return "version: v1\nrules: [{from: nvidia.com/gpu, via: dra, offer: [" + strings.Join(offers, ", ") + "]}]\n"
}

func claimOf(memory string) cluster.Workload {
	return cluster.Workload{Claim: &cluster.Claim{Name: gpuMemory, Memory: memory}}
}

func needDRA(t testing.TB) {
	t.Helper()
	if !lab.HasDRA() {
		t.Skip("this version of Kubernetes is too old for via: dra")
	}
}

// draNode returns a node with the config and its classes, on which NVIDIA's plugin lists devices through CDI.
func draNode(t testing.TB, config string, cards ...fakenvml.Card) *cluster.Node {
	t.Helper()
	needDRA(t)
	n := lab.Node(t, cards...)
	n.InstallDriver()
	n.ApplyManifestsOf(config)
	n.Install(cluster.Proxy{Components: []string{"dra", "nvidia-cdi"}, Config: config, Spec: atDriverRoot})
	return n
}

// expectNoProblem waits until status has none.
func expectNoProblem(t *testing.T, n *cluster.Node) {
	t.Helper()
	n.Await("status to have no problem", func() error {
		status, err := n.TryStatus()
		if err == nil && strings.Contains(status, "Problems:") {
			err = fmt.Errorf("it shows:\n%s", status)
		}
		return err
	})
}

func TestDRASpreadsPlainPodsOverTheCards(t *testing.T) {
	n := draNode(t, viaDRA(replicasOffer(4, "env: {GREETING: hello}")), twoCards...)
	n.AwaitOpen(cluster.Counts{sharedGPU: 8})
	pods := n.StartMany(6, shared)
	expectSpread(t, n, pods, map[string]int{card0: 3, card1: 3})
	if env := n.Env(pods[0], cluster.MainContainer); !pods[0].HasClaim() || env["GREETING"] != "hello" || env["SHARE_PROXY_RESOURCE"] != sharedGPU {
		t.Errorf("%v should have a claim, and the offer's variables among %v", pods[0], env)
	}
	if files := n.Files(pods[0], "/dev/nvidiactl /usr/lib64/libcuda*"); files != "nvidiactl libcuda.so.580.0.0" {
		t.Errorf("of the driver's files the pod has %q", files)
	}
	n.AwaitStatus(sharedGPU+" (DRA)", "default/"+pods[0].Metadata.Name, "default/"+pods[5].Metadata.Name)
	expectNoProblem(t, n)

	last := n.Start(cluster.Workload{InitLimits: shared.Limits, Limits: cluster.Counts{sharedGPU: 2}})
	expectDevices(t, n, last, card0, card1)
	if seen := n.Devices(last, cluster.InitContainer); len(seen) == 0 {
		t.Error("the init container saw no card")
	}
	expectNoRoom(t, n, shared)
}

func TestDRAFillsOneCardFirstWhenPacked(t *testing.T) {
	n := draNode(t, viaDRA(replicasOffer(4, "policy: packed")), twoCards...)
	n.AwaitOpen(cluster.Counts{sharedGPU: 8})
	expectSpread(t, n, n.StartMany(5, shared), map[string]int{card0: 4, card1: 1})
}

func TestDRAKeepsARequestForDistinctCardsPending(t *testing.T) {
	n := draNode(t, viaDRA(replicasOffer(2, "requireDistinct: true")), twoCards...)
	n.AwaitOpen(cluster.Counts{sharedGPU: 2})
	singles := n.StartMany(2, shared)
	expectSpread(t, n, singles, map[string]int{card0: 2})
	pair := n.AwaitUnschedulable(n.Create(cluster.Asking(2, sharedGPU)))
	n.Delete(singles[0])
	expectDevices(t, n, n.AwaitRunning(pair), card0, card1)
}

func TestDRAKeepsTheBigCardFreeAndLetsAClaimChooseIt(t *testing.T) {
	cards := []fakenvml.Card{fakenvml.NewCard(0, "NVIDIA A100-SXM4-40GB", 40960), fakenvml.NewCard(1, "Tesla T4", 15360), fakenvml.NewCard(2, "Tesla T4", 15360)}
	a100 := cards[0].UUID
	n := draNode(t, viaDRA(memoryOffer), cards...)
	n.AwaitOpen(cluster.Counts{gpuMemory: 3})
	// They start one by one. While the scheduler binds a pod it can count that claim twice, and then finds the card full.
	small := []cluster.Pod{n.Start(claimOf("4Gi")), n.Start(claimOf("4Gi")), n.Start(claimOf("4Gi"))}
	expectSpread(t, n, small, map[string]int{cards[1].UUID: 3})
	model := n.Start(claimOf("32Gi"))
	expectDevices(t, n, model, a100)
	if told := n.Env(model, cluster.MainContainer)["SHARE_PROXY_MEMORY_MIB"]; told != "32768" {
		t.Errorf("the container was told of %q MiB, want 32768", told)
	}
	expectNoRoom(t, n, claimOf("16Gi"))

	choosy := claimOf("1Gi")
	choosy.Claim.Selector = `device.attributes["share-proxy.io"].product.contains("A100")`
	expectDevices(t, n, n.Start(choosy), a100)
}

func TestDRALetsSlicesOfTwoSizesShareACard(t *testing.T) {
	n := draNode(t, viaDRA(slice4Offer, slice10Offer), cardsOf(18)...)
	n.AwaitOpen(cluster.Counts{slice4: 4, slice10: 1})
	big := n.Start(cluster.Asking(1, slice10))
	if told := n.Env(big, cluster.MainContainer)["SHARE_PROXY_MEMORY_MIB"]; told != "10240" {
		t.Errorf("the container was told of %q MiB, want 10240", told)
	}
	expectSpread(t, n, n.StartMany(2, cluster.Asking(1, slice4)), map[string]int{card0: 2})
	third := n.AwaitUnschedulable(n.Create(cluster.Asking(1, slice4)))
	n.Delete(big)
	n.AwaitRunning(third)
	expectNoRoom(t, n, cluster.Asking(1, slice10))
}

func TestDRAFailsNoPodAndOverbooksNoCardUnderMixedDemand(t *testing.T) {
	n := draNode(t, viaDRA(wholeOffer, replicasOffer(4), slice4Offer, memoryOffer), cardsOf(16, 16, 16, 16)...)
	n.AwaitOpen(cluster.Counts{gpu: 4, sharedGPU: 16, slice4: 16, gpuMemory: 4})
	// A card has 16 parts, and serves one group at a time.
	kinds := map[string]struct {
		workload cluster.Workload
		parts    int
		group    string
	}{
		"whole": {whole, 16, "whole"}, "memory": {claimOf("5Gi"), 5, "memory"},
		"shared": {shared, 4, "replicas"}, "sliced": {cluster.Asking(1, slice4), 4, "replicas"},
	}
	cardOf := map[string]string{} // by the pod's UID
	// look judges the containers that run, also those of pods that are ending. It returns the parts that each kind has.
	look := func() map[string]int {
		parts, load, group := map[string]int{}, map[string]int{}, map[string]string{}
		for _, pod := range n.Pods() {
			if pod.Failed() && pod.Metadata.DeletionTimestamp == "" {
				t.Fatalf("a pod failed: %v", pod)
			}
			if pod.Container(cluster.MainContainer).State.Running == nil {
				continue
			}
			if cardOf[pod.Metadata.UID] == "" {
				devices, err := n.TryDevices(pod)
				if err != nil {
					continue
				} else if len(devices) != 1 {
					t.Fatalf("%v sees %v, want one card", pod, devices)
				}
				cardOf[pod.Metadata.UID] = devices[0]
			}
			card, name := cardOf[pod.Metadata.UID], pod.Metadata.Labels["app"]
			kind := kinds[name]
			if load[card] += kind.parts; load[card] > 16 || group[card] != "" && group[card] != kind.group {
				t.Fatalf("%v overbooks %s, which serves %s with %d of 16 parts", pod, card, group[card], load[card])
			}
			group[card] = kind.group
			parts[name] += kind.parts
		}
		return parts
	}

	for name, kind := range kinds {
		n.Deploy(name, 20, kind.workload)
	}
	n.Await("the cards to fill", func() error {
		if parts := look(); parts["whole"]+parts["memory"]+parts["shared"]+parts["sliced"] < 4*15 {
			return fmt.Errorf("the kinds have %v of 64 parts", parts)
		}
		return nil
	})
	// keepOnly returns when the other kinds' pods have been told to end. The winner's then take their places one by one.
	keepOnly := func(winner string) {
		n.WithoutBinding(func() {
			for name := range kinds {
				n.Scale(name, map[bool]int{true: 20}[name == winner])
			}
			n.Await("the other kinds' pods to be deleted", func() error {
				look()
				if left := cluster.Filter(n.Pods(), func(p cluster.Pod) bool {
					return p.Metadata.Labels["app"] != winner && p.Metadata.DeletionTimestamp == ""
				}); len(left) > 0 {
					return fmt.Errorf("still there: %v", left)
				}
				return nil
			})
		})
	}
	for _, winner := range []string{"shared", "memory", "whole", "sliced"} {
		keepOnly(winner)
		n.Await(winner+" to have every card", func() error {
			if parts, each := look(), kinds[winner].parts; parts[winner] < 4*(16/each)*each {
				return fmt.Errorf("the kinds have %v of 64 parts", parts)
			}
			return nil
		})
	}
	keepOnly("")
	t.Logf("%d pods ran", len(cardOf))
	expectNoProblem(t, n)
}

func TestDRADeliversTheNodesAndMountsOfOtherPlugins(t *testing.T) {
	needDRA(t)
	const name = "example.com/transcoder"
	for vendor, tc := range map[string]struct {
		from string
		args []string
		want []string
	}{
		"intel": {"gpu.intel.com/i915", []string{"-shared-dev-num=1"},
			[]string{"card0 renderD128 pci-0000:00:02.0-card", "card1 renderD129 pci-0000:03:00.0-card"}},
		"generic": {"example.com/render", []string{"--domain=example.com",
			"--device={name: render, groups: [{paths: [{path: /dev/dri/renderD*}, {path: /dev/dri/by-path/*, type: Mount}]}]}"},
			[]string{"renderD128 pci-0000:00:02.0-card", "renderD129 pci-0000:03:00.0-card"}},
	} {
		t.Run(vendor, func(t *testing.T) {
			n := lab.Node(t)
			proxy := cluster.Proxy{
				Manifests: overlayDir + vendor, Components: []string{"dra"}, WithoutNVIDIA: true, Spec: n.AddIntelCards(intelCards[:2], vendor),
				Config: "{version: v1, rules: [{from: " + tc.from + ", via: dra, offer: [{name: " + name + ", replicas: 2}]}]}",
			}
			proxy.Spec["containers"].([]cluster.Object)[0]["args"] = tc.args
			// Both plugins hand these over as mounts.
			n.Run("sh", "-c", "mkdir /dev/dri/by-path && cd /dev/dri/by-path && touch pci-0000:00:02.0-card pci-0000:03:00.0-card")
			n.ApplyManifestsOf(proxy.Config)
			n.Install(proxy)
			n.AwaitOpen(cluster.Counts{name: 4})
			var got []string
			for _, pod := range n.StartMany(2, cluster.Asking(1, name)) {
				got = append(got, n.Files(pod, "/dev/dri/[cr]* /dev/dri/by-path/*"))
			}
			if slices.Sort(got); !slices.Equal(got, tc.want) {
				t.Errorf("the pods have %q, want %q", got, tc.want)
			}
		})
	}
}
