package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

const (
	// nic sorts after our names, which makes the kubelet ask us first more often than not.
	nic         = "other.example/nic"
	sharedOffer = "{name: nvidia.com/sharedgpu, replicas: 4}"
	// firstRelease has no permission for the Pod watch.
	firstRelease = "test/e2e/testdata/first-release.yaml"
)

// oneMixedCard returns a node that offers its one card both whole and shared.
func oneMixedCard(t *testing.T, manifests string) *cluster.Node {
	t.Helper()
	n := lab.Node(t, cardsOf(16)...)
	n.Install(cluster.Proxy{Manifests: manifests, Config: offering(wholeOffer, sharedOffer)})
	n.AwaitAllocatable(cluster.Counts{gpu: 1, sharedGPU: 4})
	return n
}

func expectNotOfferedWhole(n *cluster.Node, period time.Duration) {
	n.Keep("the hold", period, func() error { return n.State().Allocatable.Match(cluster.Counts{gpu: 0}) })
}

// stall creates a pod, and returns it once the neighbour has had its Allocate for 2.5 s.
// It reports whether the proxy had granted its slot before that.
func stall(n *cluster.Node, neighbour *fakevendor.Plugin, w cluster.Workload) (pod cluster.Pod, oursFirst bool) {
	neighbour.Hang(fakevendor.Allocate)
	pod = n.Create(w)
	inAllocate := func() error {
		oursFirst = oursFirst || n.State().Allocatable[gpu] == 0
		if neighbour.State().Hanging == 0 {
			return errors.New("the neighbour has no call")
		}
		return nil
	}
	n.Await("the neighbour's Allocate", inAllocate)
	n.Keep("the neighbour's Allocate", 2500*time.Millisecond, inAllocate)
	return pod, oursFirst
}

func TestASlowNeighbourNeverCostsAnInitContainerItsHold(t *testing.T) {
	for name, manifests := range map[string]string{"with the Pod watch": "", "under the first release's manifests": firstRelease} {
		t.Run(name, func(t *testing.T) {
			n := oneMixedCard(t, manifests)
			if watching := !strings.Contains(n.Status(), "cannot watch this node's pods"); watching != (manifests == "") {
				t.Fatalf("watching pods: %v", watching)
			}
			neighbour := n.StartNeighbour(nic)
			release := func(pod cluster.Pod) {
				n.Delete(pod)
				if manifests == firstRelease { // a 1.30 kubelet keeps its last pod until the next
					n.Delete(n.Start(cluster.Workload{}))
				}
				n.AwaitAllocatable(cluster.Counts{gpu: 1})
			}

			// One container asks for both. The kubelet takes them in any order, and ours must be first.
			for try := 1; ; try++ {
				pod, oursFirst := stall(n, neighbour, cluster.Workload{InitLimits: cluster.Counts{sharedGPU: 1, nic: 1}})
				neighbour.Unhang()
				if n.AwaitRunning(pod); oursFirst {
					expectNotOfferedWhole(n, 7*time.Second)
				}
				if release(pod); oursFirst {
					break
				} else if try == 30 {
					t.Fatal("the kubelet never asked the proxy first")
				}
			}

			// Only the second init container asks for the card, and an unrelated pod comes and goes.
			pod, _ := stall(n, neighbour, cluster.Workload{FirstInitLimits: cluster.Counts{nic: 1}, InitLimits: shared.Limits})
			unrelated := n.Create(cluster.Workload{})
			neighbour.Unhang()
			n.AwaitRunning(pod)
			n.Delete(n.AwaitRunning(unrelated))
			expectNotOfferedWhole(n, 3*time.Second)
			release(pod)
			expectDevices(t, n, n.Start(whole), card0)
		})
	}
}

func TestHoldsOfPodsWhoseContainersHaveEnded(t *testing.T) {
	n := oneMixedCard(t, "")
	lab.Subtest(t, "an init-only pod is named, and costs the kubelet no writes", func(*testing.T) { checkInitOnlyPod(n) })
	n.DeleteWorkloads()
	n.AwaitAllocatable(cluster.Counts{gpu: 1, sharedGPU: 4})
	lab.Subtest(t, "a finished pod that still exists gives its card back", func(t *testing.T) { checkFinishedPod(t, n) })
}

func checkFinishedPod(t *testing.T, n *cluster.Node) {
	job := n.Start(cluster.Workload{Limits: shared.Limits, Job: true})
	waiting := n.AwaitUnschedulable(n.Create(whole))
	n.AwaitSucceeded(job)
	expectDevices(t, n, n.AwaitRunning(waiting), card0)
}

func checkInitOnlyPod(n *cluster.Node) {
	pod := n.Start(cluster.Workload{InitLimits: shared.Limits})
	n.Await("its name in status", func() error {
		if status := n.Status(); !strings.Contains(status, "default/"+pod.Metadata.Name) {
			return errors.New(status)
		}
		return nil
	})
	written := n.CheckpointWritten()
	n.Keep("the checkpoint", 6*time.Second, func() error {
		if now := n.CheckpointWritten(); !now.Equal(written) {
			return fmt.Errorf("it was written again at %v", now)
		}
		return nil
	})
}

func TestEmptyingAHiddenCardFailsAtMostOnePodForEachDeletion(t *testing.T) {
	for name, manifests := range map[string]string{
		"with the Pod watch": "", "without it": withComponents(t, "replicas", "without-pod-watch"),
	} {
		t.Run(name, func(t *testing.T) {
			n := lab.Node(t, twoCards...)
			n.Install(cluster.Proxy{Manifests: manifests, Config: offering(sharedOffer)})
			n.Deploy("full", 8, shared)
			n.Await("eight pods", func() error {
				if got := tallyOf(n.Pods()); got != (tally{Running: 8}) {
					return fmt.Errorf("they are %+v", got)
				}
				return nil
			})
			doomed := n.ByCard(n.Pods())[card0]
			n.Configure("version: v1\nrules:\n- {from: nvidia.com/gpu, devices: {ids: " + card0 + "}, offer: []}\n" +
				"- {from: nvidia.com/gpu, offer: [" + sharedOffer + "]}\n")
			n.Await("the card to be hidden", func() error {
				if status := n.Status(); !strings.Contains(status, "hidden by rules[0]") {
					return errors.New(status)
				}
				return nil
			})
			for i, pod := range doomed {
				n.Delete(pod)
				n.Keep("at most one failure for each deletion", 3*time.Second, func() error {
					if failed := cluster.Filter(n.Pods(), cluster.Pod.Failed); len(failed) > i+1 {
						return fmt.Errorf("after %d: %v", i+1, failed)
					}
					return nil
				})
			}
			got := tallyOf(n.Pods())
			if t.Logf("failed pods: %d", got.Failed); got.Running != 4 || got.Pending != 4 {
				t.Errorf("pods are %+v, want 4 Running and 4 Pending", got)
			}
		})
	}
}
