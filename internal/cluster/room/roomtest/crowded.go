package roomtest

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// Crowded returns a cluster for benchmarks. Each node has 10 pods beside its proxy, on 8 cards of 80 GiB, none of which
// is free. The pods are of 120 sizes and in 100 namespaces, and half of them are movable.
func Crowded(random *rand.Rand, now time.Time, frontEnd FrontEnd, nodes int) *World {
	w := New(now)
	for i := range nodes {
		n := w.AddNode(fmt.Sprint("node-", i), frontEnd, 80, 80, 80, 80, 80, 80, 80, 80)
		for j := range 10 {
			owner := Deployed
			if random.IntN(2) == 0 {
				owner = Movable
			}
			namespace := In(fmt.Sprint("team-", random.IntN(100)))
			w.Running(fmt.Sprint("pod-", i, "-", j), n, j%8, GiB(1+random.Int64N(40)), owner, namespace, CPU(random.Int64N(3)), Priority(random.Int32N(3)))
		}
	}
	return w
}
