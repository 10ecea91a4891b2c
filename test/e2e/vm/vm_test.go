// Package vm tests on a node in a virtual machine, which has cgroup v2, systemd and the kernel's dmem controller.
// The kernel is real, and its driver is kernel/fakegpu.c.
//
//	make e2e-vm
//	go test -count=1 -timeout 60m -v ./vm -boot -run /NVIDIA
//
// Without -boot no cluster starts.
package vm

import (
	"encoding/json"
	"flag"
	"fmt"
	"strconv"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

var boot = flag.Bool("boot", false, "start the cluster and the virtual machine")

const (
	// proxyLabel is on the node for as long as the proxy is to run there.
	proxyLabel = "example.com/proxy"
	overlayDir = "deploy/kustomize/overlays/"
)

// The cards of kernel/fakegpu.c.
var (
	drmCards    = []cluster.IntelCard{{Address: "0000:03:00.0", Model: "0x56a0"}, {Address: "0000:04:00.0", Model: "0x56a0"}}
	nvidiaCards = []fakenvml.Card{nvidiaCard(0, "0000:01:00.0"), nvidiaCard(1, "0000:02:00.0")}
)

func nvidiaCard(index int, address string) fakenvml.Card {
	card := fakenvml.NewCard(index, "Tesla T4", 16<<10)
	card.PCIAddress = address
	return card
}

// machine is the node, which all the tests share because it is slow to boot.
type machine struct {
	*cluster.Node
	// sys is the patch that shows the DRM cards to the proxy and to Intel's plugin.
	sys cluster.Object
}

func TestInAVirtualMachine(t *testing.T) {
	if !*boot {
		t.Skip("needs -boot; run: make e2e-vm")
	}
	lab, err := cluster.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := lab.Stop(); err != nil {
			t.Error(err)
		}
	})
	m := machine{Node: lab.VM(t, fakenvml.Config{Cards: nvidiaCards, Driver: fakenvml.DriverWithLimits})}
	m.sys = m.AddIntelCards(drmCards, "intel")
	m.InstallDriver()
	m.BusyboxWith(overridingImage, override)

	run := func(name string, test func(*testing.T, machine)) {
		lab.Subtest(t, name, func(t *testing.T) {
			test(t, m)
			m.DeleteWorkloads()
			m.stopProxy()
		})
	}
	run("the kernel holds each pod to its booking", testKernelLimits)
	run("NVIDIA's hook sets the limit, and the proxy reads it back", testHookLimits)
	run("usage and kills find each process's pod", testUsageAndKills)
}

// install starts the proxy on this node alone, with probes that allow for emulation.
func (m machine) install(p cluster.Proxy) {
	p.Spec = cluster.Object{
		"nodeSelector": cluster.Object{proxyLabel: "true"},
		"initContainers": []cluster.Object{{
			"name":           cluster.ProxyContainer,
			"startupProbe":   cluster.Object{"timeoutSeconds": 10, "failureThreshold": 300},
			"livenessProbe":  cluster.Object{"timeoutSeconds": 60},
			"readinessProbe": cluster.Object{"timeoutSeconds": 60, "periodSeconds": 5},
		}},
	}
	m.ApplyManifestsOf(p.Config)
	m.Apply(p)
	m.startProxy()
}

func (m machine) startProxy() {
	m.Label(proxyLabel, "true")
	m.AwaitProxy()
}

func (m machine) stopProxy() {
	pod := m.AwaitProxy()
	m.Unlabel(proxyLabel)
	m.Delete(pod)
}

// awaitStatus waits until check accepts what share-proxy status says.
func (m machine) awaitStatus(what string, check func(status.Report) error) {
	m.Await(what, func() error {
		text := m.Run("kubectl", "exec", "--namespace", cluster.ProxyNamespace, m.AwaitProxy().Metadata.Name,
			"--container", cluster.ProxyContainer, "--", "share-proxy", "status", "--output", "json")
		var s status.Report
		if err := json.Unmarshal([]byte(text), &s); err != nil {
			return err
		}
		if err := check(s); err != nil {
			return fmt.Errorf("%w; status is:\n%s", err, text)
		}
		return nil
	})
}

// awaitLimit waits until status shows the pod's limit and what holds it, and returns the reason that it gives.
func (m machine) awaitLimit(pod cluster.Pod, gib int64, holder status.HeldBy) (reason string) {
	m.awaitStatus("the limit of "+pod.Metadata.Name, func(s status.Report) error {
		for _, card := range usages(s) {
			for _, limit := range card.Limits {
				if limit.Name == nameOf(pod) && limit.LimitMiB == gib<<10 && limit.HeldBy == holder {
					reason = limit.Reason
					return nil
				}
			}
		}
		return fmt.Errorf("want %d GiB held by %s", gib, holder)
	})
	return reason
}

func usages(s status.Report) (cards []status.CardUsage) {
	for _, device := range s.Devices {
		if device.Usage != nil {
			cards = append(cards, *device.Usage)
		}
	}
	return cards
}

func nameOf(pod cluster.Pod) string { return pod.Metadata.Namespace + "/" + pod.Metadata.Name }

// fill is a shell command that takes all it can get of its container's card, to the byte, and keeps it.
// It sets GOT to that many bytes. It starts no program, so nothing runs in the container before it.
const fill = `for card in /dev/dri/renderD* /dev/nvidia[0-9]; do [ ! -c $card ] || exec 3>$card; done
export GOT=0
size=17179869184
while [ $size -gt 0 ]; do
	if echo $size >&3; then GOT=$((GOT + size)); fi 2>/dev/null
	size=$((size / 2))
done
[ -c /proc/self/fd/3 ] || GOT=no-card`

// filling returns a pod that asks for so many units, and fills its card.
func filling(units int, name string) cluster.Workload {
	return cluster.Workload{Limits: cluster.Counts{name: units}, First: fill}
}

// fillingClaim is [filling] under DRA.
func fillingClaim(gib int, name string) cluster.Workload {
	return cluster.Workload{Claim: &cluster.Claim{Name: name, Memory: fmt.Sprint(gib, "Gi")}, First: fill}
}

// got adds up the bytes that the latest runs of these containers got from [fill].
func (m machine) got(t *testing.T, pod cluster.Pod, containers ...string) (total int64) {
	t.Helper()
	for _, container := range containers {
		bytes, err := strconv.ParseInt(m.Env(pod, container)["GOT"], 10, 64)
		if err != nil {
			t.Fatalf("%s of %v: %v", container, pod, err)
		}
		total += bytes
	}
	return total
}

// expectGot checks what these containers got together, by default all but the init containers.
func (m machine) expectGot(t *testing.T, pod cluster.Pod, gib int64, containers ...string) {
	t.Helper()
	if len(containers) == 0 {
		for _, container := range pod.Spec.Containers {
			containers = append(containers, container.Name)
		}
	}
	if got := m.got(t, pod, containers...); got != gib<<30 {
		t.Fatalf("%v of %v got %d bytes, want exactly %d GiB", containers, pod, got, gib)
	}
}

// startAll submits the pods at once, and returns them once all run.
func (m machine) startAll(workloads ...cluster.Workload) (pods []cluster.Pod) {
	for _, w := range workloads {
		pods = append(pods, m.Create(w.On(m.Node)))
	}
	for i, pod := range pods {
		pods[i] = m.AwaitRunning(pod)
	}
	return pods
}
