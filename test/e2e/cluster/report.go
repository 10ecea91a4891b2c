package cluster

import (
	"fmt"
	"net/http"
	"strings"
)

// report logs what is needed to understand a failed test. It carries on past its own errors.
func (n *Node) report() {
	var pods struct{ Items []Pod }
	if err := n.API.Get("/api/v1/pods", &pods); err != nil {
		n.t.Logf("the cluster does not answer (its logs are in %s): %v", n.cluster.State, err)
		return
	}
	var text strings.Builder
	for _, pod := range pods.Items {
		fmt.Fprintf(&text, "\n%v (node %q)", pod, pod.Spec.NodeName)
	}
	for _, pod := range pods.Items {
		if pod.Metadata.Namespace == workloadNamespace {
			continue
		}
		for _, container := range pod.containers() {
			title := container.Name + " on " + pod.Spec.NodeName
			path := pod.path() + "/log?tailLines=60&container=" + container.Name
			if container.RestartCount > 0 {
				n.appendLog(&text, title+", before its restart", path+"&previous=true")
			}
			n.appendLog(&text, title, path)
		}
	}
	n.t.Logf("the cluster's own logs are in %s%s", n.cluster.State, &text)
	for _, node := range n.cluster.nodes {
		state, err := node.TryState()
		if err != nil {
			n.t.Logf("node %s: %v", node.Name, err)
			continue
		}
		n.t.Logf("node %s\nlabels: %v\ncapacity: %v\nallocatable: %v", node.Name, state.Labels, state.Capacity, state.Allocatable)
	}
}

func (n *Node) appendLog(text *strings.Builder, title, path string) {
	log, err := n.API.Do(http.MethodGet, path, nil)
	if err != nil {
		log = []byte(err.Error())
	}
	fmt.Fprintf(text, "\n--- log of %s ---\n%s", title, log)
}
