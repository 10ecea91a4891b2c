package trace

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
)

var folder = flag.String("folder", "", "the folder with the trace's nodes.csv and pods.csv")

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// method is a way to place pods.
type method struct {
	name string
	// score is highest for the node that the scheduler prefers.
	score func(*node, *pod) float64
	// policy is that of the memory offer.
	policy string
	moves  bool
}

// leastAllocated is the stock scheduler's score.
func leastAllocated(n *node, p *pod) float64 {
	return float64(n.free.milliCPU-p.milliCPU)/float64(n.milliCPU) + float64(n.free.memoryMiB-p.memoryMiB)/float64(n.memoryMiB)
}

// bestFit prefers the node that has the least CPU and GPU left, each as a part of the largest node's.
func bestFit(n *node, p *pod) float64 {
	return -float64(n.free.milliCPU-p.milliCPU)/128_000 - float64(n.free.milliCard-p.milliCards())/8_000
}

// BenchmarkReplay uses one seed for each iteration, and reports the means. It draws pods at random, and places or drops each,
// until those drawn ask for all the cards.
func BenchmarkReplay(b *testing.B) {
	if *folder == "" {
		b.Skip("needs -folder")
	}
	nodes, nodesErr := readSizes(*folder, "nodes.csv", "gpu", "")
	pods, podsErr := readSizes(*folder, "pods.csv", "num_gpu", "gpu_milli")
	if err := errors.Join(nodesErr, podsErr); err != nil {
		b.Fatal(err)
	}
	for _, m := range []method{
		{name: "best-fit", score: bestFit, policy: "packed"},
		{name: "least-used", score: leastAllocated, policy: "least-used"},
		{name: "packed", score: leastAllocated, policy: "packed"},
		{name: "packed-with-moves", score: leastAllocated, policy: "packed", moves: true},
	} {
		b.Run(m.name, func(b *testing.B) {
			var seeds uint64
			var allocated, moved, lost float64
			for b.Loop() {
				seeds++
				r := newReplay(b, m, nodes, seeds)
				r.fill(pods)
				allocated += r.allocated()
				moved += float64(r.moved) / float64(r.placed)
				lost += float64(r.lost)
			}
			b.ReportMetric(100*allocated/float64(seeds), "%allocated")
			b.ReportMetric(100*moved/float64(seeds), "%moved")
			b.ReportMetric(lost, "replacements-lost")
		})
	}
}

// replay is one run.
type replay struct {
	method
	b      *testing.B
	random *rand.Rand
	nodes  []*node
	// placed counts the drawn pods that got a node, moved the evictions, and lost the replacements that got none.
	placed, moved, lost int
}

func newReplay(b *testing.B, m method, sizes []size, seed uint64) *replay {
	text := fmt.Sprintf("{version: v1, rules: [{from: %s, offer: [{name: %[1]s}, {name: %s, memoryUnit: %dMi, policy: %s}]}]}", whole, memory, unitMiB, m.policy)
	cfg, err := config.Parse([]byte(text))
	if err != nil {
		b.Fatal(err)
	}
	r := &replay{method: m, b: b, random: rand.New(rand.NewPCG(seed, 0))}
	// The order breaks ties between nodes.
	for _, i := range r.random.Perm(len(sizes)) {
		r.nodes = append(r.nodes, newNode(fmt.Sprint("node-", len(r.nodes)), sizes[i], cfg.Rules))
	}
	return r
}

func (r *replay) capacity() (milliCards int64) {
	for _, n := range r.nodes {
		milliCards += n.milliCards()
	}
	return milliCards
}

func (r *replay) allocated() float64 {
	var milliCards int64
	for _, n := range r.nodes {
		milliCards += n.milliCards() - n.free.milliCard
	}
	return float64(milliCards) / float64(r.capacity())
}

func (r *replay) fill(sizes []size) {
	left := r.capacity()
	for i := 0; left > 0; i++ {
		p := &pod{size: sizes[r.random.IntN(len(sizes))], name: fmt.Sprint("pod-", i), owner: fmt.Sprint("set-", i)}
		left -= p.milliCards()
		if r.schedule(p) || (r.moves && p.cards > 0 && r.makeRoom(p)) {
			r.placed++
		}
	}
}

// schedule reports false if the pod fits no node that is open.
func (r *replay) schedule(p *pod) bool {
	var best *node
	for _, n := range r.nodes {
		if n.reservation == nil && n.fits(p) && (best == nil || r.score(n, p) > r.score(best, p)) {
			best = n
		}
	}
	if best != nil {
		r.admit(best, p)
	}
	return best != nil
}

func (r *replay) admit(n *node, p *pod) {
	if !n.fits(p) {
		r.b.Fatalf("the scheduler sees no room for %s on %s", p.name, n.name)
	}
	if err := n.admit(p); err != nil {
		r.b.Fatalf("%s refuses %s: %v", n.name, p.name, err)
	}
}

// makeRoom carries out the planner's steps. The scheduler, and not the plan, chooses where each replacement goes.
func (r *replay) makeRoom(waiting *pod) (placed bool) {
	cluster := r.inventory(waiting)
	plan, obstacle := room.New(cluster, now).Plan(waiting.seen, room.Rules{Unattended: true})
	if obstacle != nil {
		return false
	}
	n := r.nodes[slices.IndexFunc(r.nodes, func(n *node) bool { return n.name == plan.Node.Name })]
	n.reservation = &plan.Reservation
	n.seen = nil
	var homeless []*pod
	step := room.New(r.inventory(waiting), now).Step(n.name)
	for step.Action == room.Evict {
		old := n.evict(step.Victim.Pod.Name)
		r.moved++
		if replacement := (&pod{size: old.size, name: old.name + "-again", owner: old.owner}); !r.schedule(replacement) {
			homeless = append(homeless, replacement)
		}
		step = room.New(r.inventory(append(slices.Clip(homeless), waiting)...), now).Step(n.name)
	}
	if step.Action == room.Tolerate {
		r.admit(n, waiting)
	}
	n.reservation = nil
	n.seen = nil
	for _, p := range homeless {
		if !r.schedule(p) {
			r.lost++
		}
	}
	return step.Action == room.Tolerate
}
