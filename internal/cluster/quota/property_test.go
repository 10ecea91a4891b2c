package quota

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/share-proxy/share-proxy/internal/api"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// bookedMiB goes by the cards that the pods have really got.
func (s *scene) bookedMiB() (mib int64) {
	for _, p := range s.Pods {
		for _, card := range p.OnCards {
			cardMiB := s.Node(p.Spec.NodeName).CardGiB[card] << 10
			mib += map[string]int64{rt.Whole: cardMiB, rt.Shared: cardMiB / rt.Replicas, rt.Memory: p.Ask.Count << 10}[p.Ask.Name]
		}
	}
	return mib
}

// place gives an admitted pod any cards that have room, on any node that it selects.
func (s *scene) place(random *rand.Rand, p *rt.Pod) {
	n := pick(random, s.Nodes...)
	cards, fits := n.RoomBeside(s.PodsOn(n), p)
	if !fits {
		return
	}
	random.Shuffle(len(cards), func(i, j int) { cards[i], cards[j] = cards[j], cards[i] })
	p.Spec.NodeName = n.Name
	p.OnCards = cards[:1]
	if p.Ask.Name == rt.Whole {
		p.OnCards = cards[:p.Ask.Count]
	}
	p.Unannotated = true
}

// change lets a pod arrive, get its cards or its annotation, or end.
func (s *scene) change(random *rand.Rand, name string) {
	if len(s.Pods) == 0 || random.IntN(4) == 0 {
		options := []rt.Option{rt.CPU(0), rt.Priority(random.Int32N(3))}
		if random.IntN(3) == 0 {
			options = append(options, rt.On(pick(random, s.Nodes...)))
		}
		s.gated(name, pick(random, rt.Cards(1), rt.Cards(1), rt.Cards(2), rt.Replica(), rt.Replica(), rt.GiB(3), rt.GiB(8)), options...)
		return
	}
	p := pick(random, s.Pods...)
	switch {
	case random.IntN(8) == 0:
		s.Remove(p)
	case len(p.Spec.SchedulingGates) > 0:
	case p.Spec.NodeName == "":
		s.place(random, p)
	case p.Unannotated:
		p.Unannotated = false
	default:
		s.Terminate(p)
	}
}

func TestTheRealBookingsNeverPassTheQuota(t *testing.T) {
	var nearlyFull, waited int
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 1))
		s := newScene()
		hardMiB := pick[int64](random, 20, 32, 50) << 10
		s.quota.Spec.Hard[api.QuotaResource] = *resource.NewQuantity(hardMiB<<20, resource.BinarySI)
		for i := range 2 + random.IntN(2) {
			s.AddNode(fmt.Sprint("n", i), pick(random, rt.Plugin, rt.DRA), pick(random, []int64{8, 8}, []int64{8, 16}, []int64{16, 24, 8})...)
		}
		for step := range 40 {
			for i := range 4 {
				s.change(random, fmt.Sprint("p", step, "-", i))
			}
			if booked := s.bookedMiB(); booked > hardMiB {
				t.Fatalf("seed %d, step %d: the pods have %d MiB, and the quota is %d", seed, step, booked, hardMiB)
			}
			d := s.decide()
			if used, booked := d.Usage[0].UsedMiB, s.bookedMiB(); used < booked || used > hardMiB {
				t.Fatalf("seed %d, step %d: %d MiB count as used, the pods have %d, and the quota is %d", seed, step, used, booked, hardMiB)
			}
			for _, a := range d.Lift {
				s.Pod(a.Pod.UID).Spec.SchedulingGates = nil
			}
			if slices.ContainsFunc(d.Waiting, func(w Wait) bool { return w.Cause == NoRoom }) {
				waited++
				if d.Usage[0].UsedMiB == 0 {
					t.Fatalf("seed %d, step %d: a pod waits for room in an empty quota", seed, step)
				}
			}
			if s.bookedMiB() > hardMiB*3/4 {
				nearlyFull++
			}
		}
	}
	if nearlyFull < 100 || waited < 100 {
		t.Errorf("the quota was nearly full at %d steps, and a pod waited at %d, which tests too little", nearlyFull, waited)
	}
}

func BenchmarkCatalogOf5000Nodes(b *testing.B) {
	cluster := rt.Crowded(rand.New(rand.NewPCG(1, 1)), newScene().Now, rt.Plugin, 5000).Inventory()
	for b.Loop() {
		NewCatalog(cluster, nil)
	}
}
