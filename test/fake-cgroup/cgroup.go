// Package fakecgroup makes up a node's cgroup v2 tree in a plain directory, as a kubelet with the systemd driver lays it out.
package fakecgroup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

// Tree is a made-up tree. Nothing enforces its limits.
type Tree struct {
	t testing.TB
	// Root is where it is mounted.
	Root string
}

// New returns a tree without pods. Capacity is the text of dmem.capacity, or "" for a kernel without dmem.
func New(t testing.TB, capacity string) *Tree {
	tree := &Tree{t: t, Root: t.TempDir()}
	controllers := "cpu memory misc"
	if capacity != "" {
		controllers += " dmem"
		tree.Write("dmem.capacity", capacity)
	}
	tree.Write("cgroup.controllers", controllers)
	tree.Add("kubepods.slice")
	return tree
}

// Add makes a cgroup with the root's controllers and no limit, at a path below the root.
func (tree *Tree) Add(path string) {
	controllers := tree.Read("cgroup.controllers")
	tree.Write(path+"/cgroup.controllers", controllers)
	if strings.Contains(controllers, "dmem") {
		tree.Write(path+"/dmem.max", "")
		tree.Write(path+"/dmem.current", "")
	}
}

// AddPod makes the cgroup of a burstable pod, and returns its path below the root.
func (tree *Tree) AddPod(uid string) string {
	path := "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice"
	tree.Add(path)
	return path
}

// Write replaces a file.
func (tree *Tree) Write(path, text string) {
	tree.t.Helper()
	path = filepath.Join(tree.Root, path)
	testkit.Must(tree.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Must(tree.t, os.WriteFile(path, []byte(text), 0o600))
}

// Read returns a file's text.
func (tree *Tree) Read(path string) string {
	tree.t.Helper()
	text, err := os.ReadFile(filepath.Join(tree.Root, path))
	testkit.Must(tree.t, err)
	return string(text)
}
