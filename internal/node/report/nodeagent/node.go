package nodeagent

import corev1 "k8s.io/api/core/v1"

// Node returns the newest copy, or nil until the Node has been read. It is read-only.
func (a *Agent) Node() *corev1.Node {
	node, _ := a.client.latest()
	return node
}
