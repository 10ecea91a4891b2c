//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
)

// checkController wants a new cgroup under root to have the controller that the driver keeps its limits on.
// Without it a limit can read back and do nothing. Turning it on would change a cgroup that is not ours.
func checkController(root string) error {
	controller := cgroup.Tree(root).NVIDIAController()
	file := filepath.Join(root, "cgroup.subtree_control")
	enabled, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if !slices.Contains(strings.Fields(string(enabled)), controller) {
		return fmt.Errorf("a new cgroup would lack the controller %s; turn it on as a kubelet does, with echo +%[1]s >%s", controller, file)
	}
	return nil
}

// ownCgroup is a cgroup that this program has made.
type ownCgroup struct{ dir string }

func makeCgroup(root string) (ownCgroup, error) {
	dir, err := os.MkdirTemp(root, "gpu-check-")
	if err != nil {
		return ownCgroup{}, fmt.Errorf("make a cgroup: %w; -try-limit needs root, and a cgroup tree that can be written", err)
	}
	return ownCgroup{dir: dir}, nil
}

func (c ownCgroup) add(pid int) error {
	if err := os.WriteFile(filepath.Join(c.dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0o600); err != nil {
		return fmt.Errorf("move the child to its cgroup: %w; run gpu-check as root, outside any container", err)
	}
	return nil
}

// remove also ends the cgroup's limits. It tries for a while, since the kernel refuses until the last process has left.
func (c ownCgroup) remove(ctx context.Context) error {
	for begun := time.Now(); ; wait.Sleep(ctx, 20*time.Millisecond) {
		if os.RemoveAll(c.dir) == nil {
			return nil
		}
		if time.Since(begun) >= lag {
			return fmt.Errorf("the cgroup %s cannot be removed; rmdir it once its cgroup.procs is empty", c.dir)
		}
	}
}
