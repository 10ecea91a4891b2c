// Package cgroup reads a node's cgroup v2 tree: where each pod's cgroup is, and what the kernel's
// controller for device memory, dmem, says of it.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Tree is the directory at which the node's whole tree is mounted. It is empty if there is none.
type Tree string

// Dir is the directory of one cgroup.
type Dir string

const fixMount = "add the kustomize component memory-limit, or set the chart's memoryLimit.enabled"

// ErrNoPod says that the kubelet has not made a pod's cgroup yet, or has removed it.
var ErrNoPod = errors.New("the pod has no cgroup")

// Kubepods returns the cgroup below which the kubelet keeps all pods, under the cgroupfs or the systemd
// driver. It may be one level down, for a kubelet with --cgroup-root. An error has the cause and the fix.
func (t Tree) Kubepods() (Dir, error) {
	if t == "" {
		return "", errors.New("the proxy does not have the node's cgroup tree; " + fixMount)
	}
	if err := t.checkVersion(); err != nil {
		return "", err
	}
	for _, pattern := range []string{"kubepods.slice", "kubepods", "*.slice/*-kubepods.slice", "*/kubepods"} {
		if dir, found := Dir(t).find(pattern); found {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s has no cgroup kubepods, so it is not the node's whole cgroup tree; %s", t, fixMount)
}

func (t Tree) checkVersion() error {
	switch {
	case Dir(t).has("cgroup.controllers"):
		return nil
	case Dir(t).has("memory/tasks"):
		return errors.New("the node has cgroup v1; boot it with cgroup v2")
	}
	return fmt.Errorf("%s is not a cgroup tree; %s", t, fixMount)
}

// Pod returns the cgroup of the pod with that UID, given the one of [Tree.Kubepods].
func (kubepods Dir) Pod(uid string) (Dir, error) {
	// A guaranteed pod is right below kubepods, and any other below the cgroup of its class.
	paths := []string{"pod" + uid, "burstable/pod" + uid, "besteffort/pod" + uid}
	if stem, isSystemd := strings.CutSuffix(filepath.Base(string(kubepods)), ".slice"); isSystemd {
		// Each of systemd's slices has the name of its parent as a prefix.
		pod := "-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice"
		paths = []string{stem + pod}
		for _, class := range []string{stem + "-burstable", stem + "-besteffort"} {
			paths = append(paths, class+".slice/"+class+pod)
		}
	}
	for _, path := range paths {
		if kubepods.has(path) {
			return kubepods.join(path), nil
		}
	}
	return "", ErrNoPod
}

// Children returns the cgroups right below d. One that has been removed has none.
func (d Dir) Children() (children []Dir, _ error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			children = append(children, d.join(entry.Name()))
		}
	}
	return children, err
}

// Exists reports false once the cgroup has been removed.
func (d Dir) Exists() bool { return d.has(".") }

// HasController reports whether a controller is enabled for d.
func (d Dir) HasController(name string) bool {
	text, _ := os.ReadFile(string(d.join("cgroup.controllers")))
	return slices.Contains(strings.Fields(string(text)), name)
}

func (d Dir) join(path string) Dir { return Dir(filepath.Join(string(d), path)) }

func (d Dir) has(path string) bool {
	_, err := os.Stat(string(d.join(path)))
	return err == nil
}

// find returns the first path below d that matches a pattern.
func (d Dir) find(pattern string) (_ Dir, found bool) {
	matches, _ := fs.Glob(os.DirFS(string(d)), pattern)
	if len(matches) == 0 {
		return "", false
	}
	return d.join(matches[0]), true
}
