package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// Nodes are the nodes of one test. The first is [NodeName].
type Nodes []*Node

// Nodes is [Cluster.Node] for a cluster with one node for each list of cards. The further nodes
// are named node-2, node-3 and so on. Their cards get UUIDs of their own, which [Node.Cards] gives,
// and one without cards has no NVML.
func (c *Cluster) Nodes(t testing.TB, first []fakenvml.Card, further ...[]fakenvml.Card) Nodes {
	t.Helper()
	c.Node(t, first...)
	for i, cards := range further {
		number := i + 2
		n := &Node{Name: fmt.Sprint("node-", number), API: c.api, cluster: c, t: t}
		n.gpus.Cards = withOwnUUIDs(cards, number)
		c.nodes = append(c.nodes, n)
	}
	c.joinFurther(t)
	return slices.Clone(c.nodes)
}

// joinFurther starts all the nodes but the first, and waits until pods can be scheduled on them.
func (c *Cluster) joinFurther(t testing.TB) {
	t.Helper()
	joining := c.nodes[1:]
	if err := joining.each((*Node).join); err != nil {
		t.Fatal(err)
	}
	for _, n := range joining {
		n.makeBus()
		if len(n.gpus.Cards) > 0 {
			n.startDriver()
		}
		n.AwaitSchedulable()
	}
}

// Install is [Node.Install] for all the nodes. It waits for the proxy on those that have cards.
func (nodes Nodes) Install(p Proxy) {
	nodes[0].t.Helper()
	nodes[0].Apply(p)
	withCards := slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return len(n.gpus.Cards) == 0 })
	if p.Standalone {
		for _, n := range withCards {
			n.AwaitVendorSocket()
		}
		nodes[0].InstallNVIDIA(NVIDIA{MIGStrategy: p.MIGStrategy, KubeletSocket: StandaloneSocket})
	}
	for _, n := range withCards {
		n.AwaitProxy()
	}
}

// Of returns the node that the pod is bound to.
func (n *Node) Of(pod Pod) *Node {
	n.t.Helper()
	name := pod.Spec.NodeName
	if name == "" {
		name = n.Refresh(pod).Spec.NodeName
	}
	for _, node := range n.cluster.nodes {
		if node.Name == name {
			return node
		}
	}
	n.t.Fatalf("%v is on none of the test's nodes, but on %q", pod, name)
	return nil
}

// each runs do for all the nodes at once.
func (nodes Nodes) each(do func(*Node) error) error {
	errs := make([]error, len(nodes))
	var running sync.WaitGroup
	for i, n := range nodes {
		running.Go(func() { errs[i] = do(n) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// join starts the node, with the images that the first one has.
func (n *Node) join() error {
	if _, err := output(n.script("join")); err != nil {
		return err
	}
	images, err := os.ReadDir(n.cluster.imageDir())
	if err != nil {
		return err
	}
	for _, image := range images {
		if err := n.importImage(filepath.Join(n.cluster.imageDir(), image.Name())); err != nil {
			return err
		}
	}
	return os.MkdirAll(n.HostPath(nvmlDir), 0o755)
}

func (n *Node) leave() error {
	_, err := output(n.script("leave"))
	return err
}

// DeleteNode deletes the Node object, and leaves the machine running. Its kubelet makes a new one when it restarts.
func (n *Node) DeleteNode() {
	n.t.Helper()
	n.Send(http.MethodDelete, n.Path(), nil)
}

// AwaitSchedulable waits until the Node exists, and has lost the taint that a new one starts with.
func (n *Node) AwaitSchedulable() {
	n.t.Helper()
	n.Await(n.Name+" to lose its taints", func() error {
		var node struct {
			Spec struct{ Taints []struct{ Key string } }
		}
		if err := n.API.Get(n.Path(), &node); err != nil {
			return err
		}
		if len(node.Spec.Taints) > 0 {
			return fmt.Errorf("it has %v", node.Spec.Taints)
		}
		return nil
	})
}

// withOwnUUIDs puts a node's number into the UUIDs of cards and their MIG devices, in place of the first group of zeros.
func withOwnUUIDs(cards []fakenvml.Card, number int) []fakenvml.Card {
	own := func(uuid string) string { return strings.Replace(uuid, "-0000-", fmt.Sprintf("-%04d-", number), 1) }
	cards = slices.Clone(cards)
	for i := range cards {
		card := &cards[i]
		card.UUID = own(card.UUID)
		card.MIGs = slices.Clone(card.MIGs)
		for j := range card.MIGs {
			card.MIGs[j].UUID = own(card.MIGs[j].UUID)
		}
	}
	return cards
}
