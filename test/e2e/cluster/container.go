package cluster

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Env returns the environment that the latest run of a [Workload]'s container saw.
func (n *Node) Env(pod Pod, container string) (env map[string]string) {
	n.t.Helper()
	n.Await("a container to print its environment", func() (err error) {
		env, err = n.tryEnv(pod, container)
		return err
	})
	return env
}

func (n *Node) tryEnv(pod Pod, container string) (map[string]string, error) {
	log, err := n.API.Do(http.MethodGet, pod.path()+"/log?container="+container, nil)
	if err == nil && !strings.Contains(string(log), endOfEnv) {
		err = fmt.Errorf("%v has printed only %q", pod, log)
	}
	env := map[string]string{}
	for line := range strings.SplitSeq(string(log), "\n") {
		if name, value, ok := strings.Cut(line, "="); ok {
			env[name] = value
		}
	}
	return env, err
}

// logHas returns an error unless the container has logged the text. A pod with one container needs no name.
func (n *Node) logHas(pod Pod, container, text string) error {
	log, err := n.API.Do(http.MethodGet, pod.path()+"/log?container="+container, nil)
	if err == nil && !strings.Contains(string(log), text) {
		err = fmt.Errorf("%v has logged %q", pod, log)
	}
	return err
}

// Devices returns, sorted, the NVIDIA devices that a [Workload]'s container sees.
func (n *Node) Devices(pod Pod, container string) []string {
	n.t.Helper()
	return n.Of(pod).devicesIn(n.Env(pod, container))
}

// TryDevices is [Node.Devices] for a main container that may not have begun, or may be gone.
func (n *Node) TryDevices(pod Pod) ([]string, error) {
	env, err := n.tryEnv(pod, MainContainer)
	return n.devicesIn(env), err
}

// devicesIn goes by NVIDIA_VISIBLE_DEVICES, or under a CDI strategy by the device nodes.
func (n *Node) devicesIn(env map[string]string) (devices []string) {
	if list := env["NVIDIA_VISIBLE_DEVICES"]; list != "" && list != "void" {
		return slices.Sorted(strings.SplitSeq(list, ","))
	}
	for i, card := range n.gpus.Cards {
		if slices.Contains(strings.Fields(env[nodesVariable]), fmt.Sprint("/dev/nvidia", i)) {
			devices = append(devices, card.UUID)
		}
	}
	return devices
}

// Card returns the device of the pod's main container, which has to see exactly one.
func (n *Node) Card(pod Pod) string {
	n.t.Helper()
	devices := n.Devices(pod, MainContainer)
	if len(devices) != 1 {
		n.t.Fatalf("%v sees %v, want one device", pod, devices)
	}
	return devices[0]
}

// ByCard groups pods by [Node.Card].
func (n *Node) ByCard(pods []Pod) map[string][]Pod {
	n.t.Helper()
	groups := map[string][]Pod{}
	for _, pod := range pods {
		card := n.Card(pod)
		groups[card] = append(groups[card], pod)
	}
	return groups
}

// Signal sends a signal such as STOP to one of the pod's containers.
func (n *Node) Signal(pod Pod, container, signal string) {
	n.t.Helper()
	n.Of(pod).Run("ctr", "tasks", "kill", "--signal", signal, n.Refresh(pod).Container(container).task())
}

// Crash kills one of the pod's containers, and returns the pod once the kubelet has started that
// container again.
func (n *Node) Crash(pod Pod, container string) Pod {
	n.t.Helper()
	before := n.Refresh(pod).Container(container)
	n.Signal(pod, container, "KILL")
	return n.awaitPod(pod, "restart "+container, func(p Pod) bool {
		now := p.Container(container)
		return now.RestartCount > before.RestartCount && now.State.Running != nil
	}, Pod.Failed)
}

// ExpectUndisturbed checks that each pod still runs the very containers that its snapshot shows.
// It asks the runtime too, because a pod's status lags.
func (n *Node) ExpectUndisturbed(pods ...Pod) {
	n.t.Helper()
	alive := sets.New[string]()
	for _, node := range n.cluster.nodes {
		for line := range strings.Lines(node.Run("ctr", "tasks", "ls")) {
			if row := strings.Fields(line); len(row) == 3 && row[2] == "RUNNING" {
				alive.Insert(row[0])
			}
		}
	}
	for _, before := range pods {
		now := n.Refresh(before)
		if !now.Running() {
			n.t.Fatalf("a running pod was lost: %v", now)
		}
		for _, was := range before.containers() {
			is := now.Container(was.Name)
			stopped := was.State.Running != nil && !alive.Has(was.task())
			if is.ContainerID != was.ContainerID || stopped {
				n.t.Fatalf("container %s was stopped or replaced: %v", was.Name, now)
			}
		}
	}
}
