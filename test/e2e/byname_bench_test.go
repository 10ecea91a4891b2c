package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

// BenchmarkConvertedLimit times a pod from its creation to Running: with a claim from a template of its own, with a
// limit whose template the controller must first make, and with one whose template exists. It reports the
// medians. The target is that a limit adds under 1 s.
//
//	go test -run '^$' -bench ConvertedLimit -benchtime 9x
func BenchmarkConvertedLimit(b *testing.B) {
	needDRA(b)
	n := lab.Node(b, twoCards...)
	config := viaDRA(memoryOffer)
	n.ApplyManifestsOf(config, "--controller")
	n.Install(cluster.Proxy{Components: []string{"dra"}, Config: config})
	n.StartController()
	n.AwaitOpen(cluster.Counts{gpuMemory: 2})
	n.Delete(n.Start(gib(4))) // the first pod also waits for what the install has left to do

	rounds := map[string][]time.Duration{}
	timeStart := func(unit string, w cluster.Workload) {
		begun := time.Now()
		pod := n.Start(w)
		rounds[unit] = append(rounds[unit], time.Since(begun))
		n.Delete(pod)
	}
	for b.Loop() {
		n.Send(http.MethodDelete, defaultTemplates, nil)
		timeStart("s/claim", claimOf("4Gi"))
		timeStart("s/first-limit", gib(4))
		timeStart("s/later-limit", gib(4))
	}
	b.ReportMetric(0, "ns/op")
	for unit, times := range rounds {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds(), unit)
		b.Logf("%s: %v", unit, times)
	}
}
