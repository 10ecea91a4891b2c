package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// secondRelease has the classes, policies and permissions for DRA, usage and kills.
const secondRelease = "test/e2e/testdata/second-release.yaml"

func TestTheImageRunsUnderTheSecondReleasesManifests(t *testing.T) {
	needDRA(t)
	n := lab.Node(t, twoCards...)
	n.Install(cluster.Proxy{Manifests: secondRelease, Config: viaDRA(replicasOffer(4), killingMemory)})
	n.AwaitOpen(cluster.Counts{sharedGPU: 8, gpuMemory: 2})
	byMemory := claimOf("2Gi")
	byMemory.User = 1000
	sharer, hog := n.Start(shared), n.Start(byMemory)

	runOnGPU(n, sharer, n.Card(sharer), 1000)
	runaway := runOnGPU(n, hog, n.Card(hog), 3000)
	n.AwaitEnd(runaway)
	n.AwaitPodEvent(hog, "GPUMemoryKilled", "3000 MiB", "2048 MiB")
	n.UseGPU(n.Card(hog), fakenvml.Process{PID: runaway.PID}) // the stand-in does not free a dead process's memory
	awaitRows(n, rowOf(sharer, "1000 MiB of 4096"))

	n.Send(http.MethodPatch, n.Path(), cluster.Object{"metadata": cluster.Object{"annotations": cluster.Object{cordon.Annotation: n.Card(hog)}}})
	n.AwaitOpen(cluster.Counts{sharedGPU: 4, gpuMemory: 1})
	n.Delete(hog)
	n.Await("the summary to show the cordon, and the claim's end", func() error {
		s, err := summary.Parse(n.State().Annotations[summary.Annotation])
		used := 0
		for _, card := range s.Cards {
			for _, offer := range card.Offers {
				used += offer.Used
			}
		}
		if err == nil && (len(s.Cordon) != 1 || used != 1) {
			err = fmt.Errorf("it is %+v", s)
		}
		return err
	})
	expectNoProblem(t, n)
	// A refused write that harms no pod is only a note.
	if status := n.Status(); strings.Contains(status, "cannot ") {
		t.Errorf("something was refused:\n%s", status)
	}
}
