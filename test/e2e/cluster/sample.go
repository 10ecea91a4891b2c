package cluster

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var imageLine = regexp.MustCompile(`image: \S+`)

// RunSample runs a shipped pod, with only its image replaced, and returns it once its log has all
// the wanted text. The path is relative to the checkout.
func (n *Node) RunSample(path string, want ...string) Pod {
	n.t.Helper()
	text, err := os.ReadFile(filepath.Join(n.cluster.Root, path))
	n.must(err)
	file := filepath.Join(n.t.TempDir(), "pod.yaml")
	n.must(os.WriteFile(file, imageLine.ReplaceAll(text, []byte("image: "+BusyboxImage)), 0o644))
	// The pod is the file's last object.
	_, name, _ := strings.Cut(n.Run("kubectl", "create", "--filename", file, "--output", "name"), "pod/")
	pod := n.AwaitRunning(Pod{Metadata: Metadata{Name: name, Namespace: workloadNamespace}})
	for _, part := range want {
		n.Await("the sample to print "+part, func() error { return n.logHas(pod, "", part) })
	}
	return pod
}

// StandInFor gives a local image, on every node, the name of the image that a shipped manifest takes
// from a registry. The manifest then runs unchanged. Its path is relative to the checkout.
func (nodes Nodes) StandInFor(path, registry, local string) {
	first := nodes[0]
	first.t.Helper()
	text, err := os.ReadFile(filepath.Join(first.cluster.Root, path))
	first.must(err)
	match := regexp.MustCompile(`image: (` + regexp.QuoteMeta(registry) + `\S+)`).FindSubmatch(text)
	if match == nil {
		first.t.Fatalf("%s names no image of %s", path, registry)
	}
	for _, n := range nodes {
		n.Run("ctr", "images", "tag", "--force", local, string(match[1]))
	}
}
