package e2e

import (
	"fmt"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

// BenchmarkFillingEightCardsByMemory times 16 pods of 40 GiB on 8 cards of 80 GiB, from their
// Deployment's creation until the kubelet has admitted the last. The target is 10 s. Only one
// card's memory is on offer at a time, so this measures how fast the offer moves on. With policy: packed it should
// take at most 1.2 times as long.
//
//	go test -run '^$' -bench Filling -benchtime 3x
func BenchmarkFillingEightCardsByMemory(b *testing.B) {
	b.Run("least-used", func(b *testing.B) { fillEightCards(b, memoryOffer) })
	b.Run("packed", func(b *testing.B) { fillEightCards(b, packedOffer) })
}

func fillEightCards(b *testing.B, offer string) {
	const pods = 16
	failed := 0
	for b.Loop() {
		b.StopTimer()
		n := lab.Node(b, cardsOf(80, 80, 80, 80, 80, 80, 80, 80)...)
		n.Install(cluster.Proxy{Config: offering(offer)})
		n.AwaitAllocatable(cluster.Counts{gpuMemory: 80})
		n.AwaitCapacity(cluster.Counts{gpuMemory: 640})
		b.StartTimer()

		n.Deploy("model", pods, gib(40))
		var admitted []cluster.Pod
		n.Await("every pod to be admitted", func() error {
			if admitted = cluster.Filter(n.Pods(), cluster.Pod.Admitted); len(admitted) < pods {
				return fmt.Errorf("%d of %d are", len(admitted), pods)
			}
			return nil
		})

		b.StopTimer()
		failed += tallyOf(n.Pods()).Failed
		for card, holders := range n.ByCard(admitted) {
			if len(holders) != 2 {
				b.Fatalf("%s has %d pods, want 2", card, len(holders))
			}
		}
		b.StartTimer()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/op")
	b.ReportMetric(float64(failed)/float64(b.N), "failed-pods/op")
}
