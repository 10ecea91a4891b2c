package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// t4s have a real T4's memory, of which a quarter is 3840 MiB.
var t4s = []fakenvml.Card{fakenvml.NewCard(0, "Tesla T4", 15360), fakenvml.NewCard(1, "Tesla T4", 15360)}

// killingNode has a proxy that may kill, with one offer under that front end.
func killingNode(t *testing.T, dra bool, offer string, cards ...fakenvml.Card) *cluster.Node {
	t.Helper()
	proxy := cluster.Proxy{Components: []string{"usage", "overuse"}, Config: offersOf(offer)}
	if dra {
		needDRA(t)
	}
	n := lab.Node(t, cards...)
	if dra {
		proxy = cluster.Proxy{Components: []string{"dra", "usage", "overuse"}, Config: viaDRA(offer)}
		n.ApplyManifestsOf(proxy.Config)
	}
	n.Install(proxy)
	return n
}

// awaitKill logs how long a kill took, and then has the driver free the process's memory.
func awaitKill(t *testing.T, n *cluster.Node, p cluster.Process) {
	t.Helper()
	begun := time.Now()
	n.AwaitEnd(p)
	t.Logf("the process was gone after %v", time.Since(begun).Round(10*time.Millisecond))
	leaveGPU(n, p)
}

func leaveGPU(n *cluster.Node, p cluster.Process) {
	n.ChangeGPUs(func(gpus *fakenvml.Config) {
		for i, card := range gpus.Cards {
			gpus.Cards[i].Processes = slices.DeleteFunc(slices.Clone(card.Processes), func(u fakenvml.Process) bool { return u.PID == p.PID })
		}
	})
}

func TestANotebookBorrowsUntilAnotherStartsWork(t *testing.T) {
	n := lab.Node(t, t4s[0])
	n.Install(cluster.Proxy{Manifests: overlayDir + "notebooks"})
	checkLoans(t, n)
}

func TestANotebookBorrowsUnderDRA(t *testing.T) {
	checkLoans(t, killingNode(t, true, replicasOffer(4, "overuse: reclaim"), t4s[0]))
}

func checkLoans(t *testing.T, n *cluster.Node) {
	const classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
	n.Send(http.MethodPost, classes, cluster.Object{"metadata": cluster.Object{"name": "spare"}, "value": -1})
	t.Cleanup(func() { n.Send(http.MethodDelete, classes+"/spare", nil) })
	notebook, spareNotebook := booking(1, sharedGPU), booking(1, sharedGPU)
	spareNotebook.Priority = "spare"
	first, spare, owner := n.Start(notebook), n.Start(spareNotebook), n.Start(notebook)
	n.Start(notebook)

	borrower, work := runOnGPU(n, first, card0, 12000), n.Spawn(owner)
	n.AwaitPodEvent(first, "GPUMemoryLoan", "12000 MiB", "8160 MiB are on loan")
	awaitRows(n, "8160 MiB on loan")
	expectSpared(n, "the other notebooks use nothing", borrower)
	expectNoProblem(t, n)
	n.UseGPU(card0, fakenvml.Process{PID: work.PID, MiB: 300})
	awaitKill(t, n, borrower)
	n.AwaitPodEvent(first, "GPUMemoryKilled", "used 12000 MiB", "needed 3540 MiB", "3060 MiB were free")
	// Until a reading shows that the owner has room, it counts as still waiting.
	awaitRows(n, ": another pod needed its loan", " 300 MiB in use")

	// The lower priority goes first, though its loan is the smaller, and that is enough.
	large, small := runOnGPU(n, first, card0, 8000), runOnGPU(n, spare, card0, 5000)
	n.AwaitPodEvent(spare, "GPUMemoryLoan")
	n.UseGPU(card0, fakenvml.Process{PID: work.PID, MiB: 400})
	awaitKill(t, n, small)
	expectSpared(n, "nobody is short", large, work)
	if events := n.CountPodEvents(first, "GPUMemoryOveruse"); events != 0 {
		t.Errorf("a loan raised %d Events of overuse", events)
	}
	n.ExpectUndisturbed(first, spare, owner)
}

func TestAPodOfAKillOfferLosesItsProcessOnACardThatItDoesNotHold(t *testing.T) {
	for name, dra := range map[string]bool{"device plugin": false, "DRA": true} {
		t.Run(name, func(t *testing.T) {
			n := killingNode(t, dra, replicasOffer(4, "overuse: kill"), t4s...)
			pod := n.Start(booking(1, sharedGPU))
			held, other := card0, card1
			if !slices.Equal(n.Devices(pod, cluster.MainContainer), []string{held}) {
				held, other = other, held
			}
			within, host := runOnGPU(n, pod, held, 3000), n.SpawnOnHost()
			n.UseGPU(other, fakenvml.Process{PID: host.PID, MiB: 7500})
			awaitRows(n, rowOf(pod, "3000 MiB of 3840"))
			awaitKill(t, n, runOnGPU(n, pod, other, 7000))
			n.AwaitPodEvent(pod, "GPUMemoryKilled", "7000 MiB of "+other, "does not hold")
			if err := n.Alive(within, host); err != nil {
				t.Error(err)
			}
		})
	}
}
