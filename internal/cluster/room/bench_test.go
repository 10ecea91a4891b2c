package room

import (
	"fmt"
	"math/rand/v2"
	"testing"

	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// BenchmarkPlan times a plan from an inventory, on nodes with 8 cards and 10 pods each.
func BenchmarkPlan(b *testing.B) {
	for _, frontEnd := range []rt.FrontEnd{rt.Plugin, rt.DRA} {
		for _, nodes := range []int{500, 5000} {
			w := rt.Crowded(rand.New(rand.NewPCG(1, 1)), noon, frontEnd, nodes)
			pods := []*rt.Pod{
				w.Pending("one-card", rt.Cards(1), rt.Priority(10)),
				w.Pending("eight-cards", rt.Cards(8), rt.Priority(10)),
				w.Pending("no-plan", rt.Cards(9), rt.Priority(10)),
			}
			cluster := w.Inventory()
			for _, pod := range pods {
				waiting := podIn(cluster, pod.UID)
				b.Run(fmt.Sprintf("%s/%d nodes/%s", frontEnd, nodes, pod.Name), func(b *testing.B) {
					for b.Loop() {
						if _, o := New(cluster, noon).Plan(waiting, Rules{}); (o != nil) != (pod.Name == "no-plan") {
							b.Fatalf("the obstacle is %+v", o)
						}
					}
				})
			}
		}
	}
}
