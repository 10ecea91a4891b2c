package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The methods here return their errors, so that they can run beside a test's own goroutine.

// KillKubelet sends the kubelet SIGKILL. Containers keep running.
func (n *Node) KillKubelet() error {
	_, err := output(n.script("stop-kubelet"))
	return err
}

// StartKubelet starts a killed kubelet, and returns once its device manager has made its socket.
func (n *Node) StartKubelet() error {
	begun := time.Now()
	if _, err := output(n.script("start-kubelet")); err != nil {
		return err
	}
	return retry("the kubelet's new socket", func() error {
		socket, err := os.Stat(filepath.Join(n.pluginDir(), "kubelet.sock"))
		if err == nil && socket.ModTime().Before(begun) {
			err = errors.New("the old one is still there")
		}
		return err
	})
}

// KillContainer sends SIGKILL to the container of that name, as soon as one runs. It asks the
// runtime, because pod statuses are stale around a kubelet's restart.
func (n *Node) KillContainer(name string) error {
	return retry("a container named "+name+" to kill", func() error {
		named, err := output(n.Command("ctr", "containers", "ls", "-q", `labels."io.kubernetes.container.name"==`+name))
		if err != nil {
			return err
		}
		tasks, err := output(n.Command("ctr", "tasks", "ls"))
		if err != nil {
			return err
		}
		for line := range strings.Lines(tasks) {
			if row := strings.Fields(line); len(row) == 3 && row[2] == "RUNNING" && slices.Contains(strings.Fields(named), row[0]) {
				_, err := output(n.Command("ctr", "tasks", "kill", "--signal", "KILL", row[0]))
				return err
			}
		}
		return errors.New("none is running")
	})
}

func retry(what string, try func() error) error {
	for start := time.Now(); ; time.Sleep(pollInterval) {
		err := try()
		if err == nil {
			return nil
		}
		if time.Since(start) > patience {
			return fmt.Errorf("waited %v for %s: %w", patience, what, err)
		}
	}
}
