// Package e2e tests the shipped manifests from outside, on a real cluster with NVIDIA's real plugin.
//
//	./cluster.sh install
//	./run.sh
package e2e

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

const (
	gpu       = "nvidia.com/gpu"
	sharedGPU = "nvidia.com/sharedgpu"
	gpuMemory = "nvidia.com/gpu-memory"

	replicasLabel = "share-proxy.io/replicas"

	// fatalXid is "GPU has fallen off the bus".
	fatalXid = 79
)

var (
	lab *cluster.Cluster

	whole  = cluster.Asking(1, gpu)
	shared = cluster.Asking(1, sharedGPU)

	// twoCards suits every test in which the model and size do not matter.
	twoCards     = cardsOf(16, 16)
	card0, card1 = twoCards[0].UUID, twoCards[1].UUID
)

var (
	buildOnly = flag.Bool("build", false, "build the programs that the tests run, and start no cluster")
	queue     = flag.String("queue", "", "a directory with a file named after each test to run, which several clusters can share")
)

func TestMain(m *testing.M) {
	flag.Parse()
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	if *buildOnly {
		return 0, cluster.Build()
	}
	if flag.Lookup("test.list").Value.String() != "" {
		return m.Run(), nil
	}
	lab, err = cluster.Start()
	if err != nil {
		return 0, fmt.Errorf("NO END-TO-END TEST RAN: %w", err)
	}
	defer func() { err = errors.Join(err, lab.Stop()) }()
	if *queue != "" {
		return runQueue(m, *queue)
	}
	return m.Run(), nil
}

// runQueue runs each test whose file it is the first to remove.
func runQueue(m *testing.M, dir string) (code int, err error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return 0, err
	}
	for _, file := range files {
		err := os.Remove(filepath.Join(dir, file.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return 0, err
		}
		if err := flag.Set("test.run", "^"+file.Name()+"$"); err != nil {
			return 0, err
		}
		code = max(code, m.Run())
	}
	return code, nil
}

// cardsOf returns one card of each size, in GiB.
func cardsOf(sizes ...uint64) []fakenvml.Card {
	var cards []fakenvml.Card
	for i, size := range sizes {
		cards = append(cards, fakenvml.NewCard(i, "Tesla T4", size<<10))
	}
	return cards
}

// migCard has one device of each of two profiles.
func migCard() fakenvml.Card {
	card := fakenvml.NewCard(0, "NVIDIA A100-SXM4-40GB", 40960)
	card.MIGs = []fakenvml.MIG{
		{UUID: "MIG-00000001-0000-4000-8000-000000000000", Profile: "1g.5gb", TotalMiB: 4864},
		{UUID: "MIG-00000002-0000-4000-8000-000000000000", Profile: "2g.10gb", TotalMiB: 9984},
	}
	return card
}

// sharingNode returns a node that shares two cards four ways each, under the shipped config.
func sharingNode(t *testing.T, proxy cluster.Proxy) *cluster.Node {
	t.Helper()
	n := lab.Node(t, twoCards...)
	n.Label(replicasLabel, "4")
	n.Install(proxy)
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 8, gpu: 0})
	return n
}

func otherCard(card string) string {
	if card == card0 {
		return card1
	}
	return card0
}

// expectSpread checks how many of the pods are on each card.
func expectSpread(t *testing.T, n *cluster.Node, pods []cluster.Pod, want map[string]int) {
	t.Helper()
	got := map[string]int{}
	for card, group := range n.ByCard(pods) {
		got[card] = len(group)
	}
	if !maps.Equal(got, want) {
		t.Fatalf("pods on each card = %v, want %v", got, want)
	}
}

// expectDevices checks what the pod's main container sees.
func expectDevices(t *testing.T, n *cluster.Node, pod cluster.Pod, want ...string) {
	t.Helper()
	if got := n.Devices(pod, cluster.MainContainer); !slices.Equal(got, want) {
		t.Fatalf("%v sees %v, want %v", pod, got, want)
	}
}

// expectNoRoom checks that the scheduler keeps one more such pod Pending.
func expectNoRoom(t *testing.T, n *cluster.Node, w cluster.Workload) {
	t.Helper()
	n.Delete(n.AwaitUnschedulable(n.Create(w)))
}
