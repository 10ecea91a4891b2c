package cluster

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

const (
	// NodeName is the name of the first node, which is the only one in most tests.
	NodeName = "lab"
	// NodePath is that Node's path in the API.
	NodePath = "/api/v1/nodes/" + NodeName
)

// Node is one test's use of a node. Its methods end the test when they fail.
type Node struct {
	// Name is the node's name in the API.
	Name string
	// API has the administrator's rights.
	API API

	cluster *Cluster
	t       testing.TB
	gpus    fakenvml.Config
}

// Node returns a cluster of one node with these cards, and with no pods, device plugins or traces of earlier
// tests. If the test fails, the node's state and the plugins' logs are printed.
func (c *Cluster) Node(t testing.TB, cards ...fakenvml.Card) *Node {
	t.Helper()
	n := c.begin(t)
	n.reset()
	n.ChangeGPUs(func(gpus *fakenvml.Config) { gpus.Cards = slices.Clone(cards) })
	n.makeBus()
	return n
}

// APIServer is [Cluster.Node] for a test that runs no pod. It deletes the earlier tests' objects, but
// leaves the kubelet, the node's files and what the proxy has put on the Node.
func (c *Cluster) APIServer(t testing.TB) *Node {
	t.Helper()
	n := c.begin(t)
	n.clearAPI()
	n.clearReservation()
	return n
}

// begin gives the first node to a test, and switches off the others.
func (c *Cluster) begin(t testing.TB) *Node {
	t.Helper()
	n := &Node{Name: NodeName, API: c.api, cluster: c, t: t}
	t.Cleanup(func() {
		if t.Failed() {
			n.report()
		}
	})
	further := c.nodes[1:]
	c.nodes = Nodes{n}
	c.serial = 0
	n.must(further.each((*Node).leave))
	return n
}

// Subtest runs a subtest on the test's nodes as they are, so that several can share one install.
// If it fails, the test ends, since the next could not trust what it finds.
func (c *Cluster) Subtest(t *testing.T, name string, test func(t *testing.T)) {
	t.Helper()
	reportTo := func(t *testing.T) {
		for _, n := range c.nodes {
			n.t = t
		}
	}
	passed := t.Run(name, func(t *testing.T) {
		reportTo(t)
		test(t)
	})
	reportTo(t)
	if !passed {
		t.FailNow()
	}
}

// Path is the Node's path in the API.
func (n *Node) Path() string { return "/api/v1/nodes/" + n.Name }

// Cards returns the node's cards, in NVML's order.
func (n *Node) Cards() []fakenvml.Card { return slices.Clone(n.gpus.Cards) }

// Command prepares a program to run on the node.
func (n *Node) Command(args ...string) *exec.Cmd {
	return n.script(append([]string{"exec"}, args...)...)
}

func (n *Node) script(args ...string) *exec.Cmd { return n.cluster.scriptOn(n.Name, args...) }

// HostPath returns where a path under the node's /var/lib appears outside the node.
func (n *Node) HostPath(path string) string {
	return filepath.Join(n.dir(), "var-lib", strings.TrimPrefix(path, "/var/lib/"))
}

// dir holds the node's files and the logs of its programs.
func (n *Node) dir() string {
	if n.Name == NodeName {
		return n.cluster.State
	}
	return filepath.Join(n.cluster.State, "nodes", n.Name)
}

// nextSerial returns a number that no other object of the test has.
func (n *Node) nextSerial() int {
	n.cluster.serial++
	return n.cluster.serial
}

// ChangeGPUs edits what NVML answers, for the vendor and the proxy alike.
func (n *Node) ChangeGPUs(edit func(*fakenvml.Config)) {
	n.t.Helper()
	edit(&n.gpus)
	dir := n.HostPath(nvmlDir)
	n.must(n.gpus.Write(filepath.Join(dir, "machine")))
	n.must(os.WriteFile(filepath.Join(dir, "driver", "nvidia-caps", "mig-minors"), []byte(n.gpus.MIGMinors()), 0o644))
}

// Run runs a program such as kubectl on the node and returns its output.
func (n *Node) Run(args ...string) string {
	n.t.Helper()
	out, err := output(n.Command(args...))
	n.must(err)
	return out
}

// CPUTime returns how much one of the node's programs, such as kube-scheduler, has used since it started.
func (n *Node) CPUTime(program string) time.Duration {
	n.t.Helper()
	pid, err := os.ReadFile(filepath.Join(n.dir(), program+".pid"))
	n.must(err)
	// Fields 14 and 15 are the time in user mode and in the kernel, in hundredths of a second.
	ticks, err := strconv.Atoi(n.Run("awk", "{print $14 + $15}", "/proc/"+strings.TrimSpace(string(pid))+"/stat"))
	n.must(err)
	return time.Duration(ticks) * 10 * time.Millisecond
}

// Send is [API.Do] for a request that has to succeed.
func (n *Node) Send(method, path string, body Object) []byte {
	n.t.Helper()
	reply, err := n.API.Do(method, path, body)
	n.must(err)
	return reply
}

// Label sets a label on the Node.
func (n *Node) Label(key, value string) {
	n.t.Helper()
	n.Send(http.MethodPatch, n.Path(), Object{"metadata": Object{"labels": Object{key: value}}})
}

// Unlabel removes a label from the Node.
func (n *Node) Unlabel(key string) {
	n.t.Helper()
	n.Send(http.MethodPatch, n.Path(), Object{"metadata": Object{"labels": Object{key: nil}}})
}

// Counts gives an amount for each resource name. In an expectation, 0 also stands for absent.
type Counts map[string]int

// NodeState is the Node object, with only its extended resources.
type NodeState struct {
	Metadata
	Capacity, Allocatable Counts
}

// State reads the Node object.
func (n *Node) State() NodeState {
	n.t.Helper()
	state, err := n.TryState()
	n.must(err)
	return state
}

// TryState is [Node.State] for a Node that may not exist.
func (n *Node) TryState() (NodeState, error) {
	n.t.Helper()
	var node struct {
		Metadata Metadata
		Status   struct{ Capacity, Allocatable map[string]string }
	}
	err := n.API.Get(n.Path(), &node)
	return NodeState{Metadata: node.Metadata, Capacity: n.extended(node.Status.Capacity), Allocatable: n.extended(node.Status.Allocatable)}, err
}

func (n *Node) extended(quantities map[string]string) Counts {
	n.t.Helper()
	// The API server shortens round numbers.
	expand := strings.NewReplacer("k", "000", "M", "000000")
	counts := Counts{}
	for name, quantity := range quantities {
		if strings.Contains(name, "/") {
			count, err := strconv.Atoi(expand.Replace(quantity))
			n.must(err)
			counts[name] = count
		}
	}
	return counts
}

// Match returns an error unless c has the wanted amount of each name in want.
func (c Counts) Match(want Counts) error {
	for name, count := range want {
		if c[name] != count {
			return fmt.Errorf("the node has %v, want %v", c, want)
		}
	}
	return nil
}

// AwaitAllocatable waits until the scheduler can see these healthy amounts.
func (n *Node) AwaitAllocatable(want Counts) {
	n.t.Helper()
	n.Await("allocatable", func() error { return n.State().Allocatable.Match(want) })
}

// AwaitCapacity waits until the Node shows these amounts, healthy or not.
func (n *Node) AwaitCapacity(want Counts) {
	n.t.Helper()
	n.Await("capacity", func() error { return n.State().Capacity.Match(want) })
}

const nodeEvents = "events?fieldSelector=involvedObject.kind=Node"

// AwaitEvent waits for an Event on the Node with this reason and all these texts, and returns its message.
func (n *Node) AwaitEvent(reason string, texts ...string) string {
	n.t.Helper()
	return n.awaitEvent(nodeEvents+",involvedObject.name="+n.Name, reason, texts)
}

// AwaitPodEvent is [Node.AwaitEvent] for an Event on a pod.
func (n *Node) AwaitPodEvent(pod Pod, reason string, texts ...string) string {
	n.t.Helper()
	return n.awaitEvent("events?fieldSelector=involvedObject.uid="+pod.Metadata.UID, reason, texts)
}

// AwaitNamespaceEvent is [Node.AwaitEvent] for an Event on a namespace, and in it.
func (n *Node) AwaitNamespaceEvent(namespace, reason string, texts ...string) string {
	n.t.Helper()
	return n.awaitEvent("namespaces/"+namespace+"/events?fieldSelector=involvedObject.kind=Namespace", reason, texts)
}

func (n *Node) awaitEvent(query, reason string, texts []string) (message string) {
	n.t.Helper()
	n.Await("an Event", func() error {
		var events struct{ Items []struct{ Message string } }
		n.must(n.API.Get("/api/v1/"+query+",reason="+reason, &events))
		for _, event := range events.Items {
			message = event.Message
			if containsAll(message, texts) {
				return nil
			}
		}
		return fmt.Errorf("those with the reason %s are %q, want one with %q", reason, events.Items, texts)
	})
	return message
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// RestartKubelet kills the kubelet and starts it again. It returns once the new one has admitted
// or rejected the pods that were there, which a new pod running proves.
func (n *Node) RestartKubelet() {
	n.t.Helper()
	n.kubelet("stop")
	n.kubelet("start")
	n.Delete(n.Start(Workload{}.On(n)))
}

// Reboot kills the kubelet, the runtime and every container, forgets the CDI specs, and starts again.
func (n *Node) Reboot() {
	n.t.Helper()
	_, err := output(n.script("reboot"))
	n.must(err)
}

func (n *Node) kubelet(verb string) {
	n.t.Helper()
	_, err := output(n.script(verb + "-kubelet"))
	n.must(err)
}

// CheckpointWritten returns when the kubelet last wrote its record of devices.
func (n *Node) CheckpointWritten() time.Time {
	n.t.Helper()
	file, err := os.Stat(filepath.Join(n.pluginDir(), "kubelet_internal_checkpoint"))
	n.must(err)
	return file.ModTime()
}

// StartNeighbour starts another vendor's plugin with eight devices, which talks to the kubelet
// directly. It is a fake, and runs in the test's own process.
func (n *Node) StartNeighbour(resource string) *fakevendor.Plugin {
	n.t.Helper()
	plugin, err := fakevendor.Start(fakevendor.Options{
		Dir:       n.pluginDir(),
		Resources: map[string][]fakevendor.Device{resource: fakevendor.Devices(strings.Fields("0 1 2 3 4 5 6 7")...)},
	})
	n.must(err)
	n.t.Cleanup(plugin.Kill)
	n.AwaitAllocatable(Counts{resource: 8})
	return plugin
}

// pluginDir is where the node's /var/lib/kubelet/device-plugins appears outside it.
func (n *Node) pluginDir() string { return n.HostPath(kubeletDir) }

func (n *Node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}
