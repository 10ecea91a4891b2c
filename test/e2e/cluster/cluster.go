// Package cluster runs tests against a real Kubernetes cluster with stand-in GPUs.
//
// A test binary calls [Start] once. Each test then takes a clean [Node] from [Cluster.Node],
// or several from [Cluster.Nodes], installs the proxy or NVIDIA's plugin, and runs pods. Tests share
// the cluster, so they must not run in parallel.
package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// Cluster is a running cluster.
type Cluster struct {
	// Root is the checkout's top directory.
	Root string
	// State holds the cluster's files and the logs of its programs, until the next start.
	State string
	// Version is that of Kubernetes, such as 1.37.1.
	Version string

	api    API
	keeper *exec.Cmd
	leash  io.Closer
	// These build their programs at the first call.
	loadOtherPlugins, installPlugin func() error
	// nodes are those of the latest test, and serial numbers its objects.
	nodes  Nodes
	serial int
}

// Start boots the cluster, in the version that E2E_K8S names. It waits for any other test
// binary's cluster to stop first. The cluster ends with this process, however that ends.
func Start() (*Cluster, error) {
	root, err := findCheckout()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Root: root}
	if _, err := output(c.script("check")); err != nil {
		return nil, fmt.Errorf("this machine cannot host the test cluster: %w", err)
	}
	c.State, err = output(c.script("state"))
	if err != nil {
		return nil, err
	}
	c.Version, err = output(c.script("version"))
	if err != nil {
		return nil, err
	}
	c.api = newAPI(filepath.Join(c.State, "api.sock"))
	c.nodes = Nodes{{Name: NodeName, cluster: c}}
	c.loadOtherPlugins = sync.OnceValue(c.buildOtherPlugins)
	c.installPlugin = sync.OnceValue(c.buildPlugin)
	if err := build(root, proxyProgram, controllerProgram, nvidiaProgram); err != nil {
		return nil, err
	}
	if err := c.startKeeper(); err != nil {
		return nil, err
	}
	if _, err := output(c.script("up")); err != nil {
		return nil, errors.Join(fmt.Errorf("start the test cluster (on a machine with only cgroup v2, "+
			"controllers must be delegated to it): %w", err), c.Stop())
	}
	if err := c.buildFixtures(); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// startKeeper leaves a process behind that stops the cluster when our end of its pipe closes, even
// after a timeout's panic or a kill. It holds the machine-wide lock until it has done so.
func (c *Cluster) startKeeper() error {
	lock, err := os.OpenFile(c.State+".lock", os.O_CREATE|os.O_RDONLY|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		fmt.Fprintln(os.Stderr, "waiting for another run's cluster to stop")
		if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
			return fmt.Errorf("lock %s: %w", lock.Name(), err)
		}
	}
	c.keeper = c.script("down-at-eof")
	c.keeper.Stderr = os.Stderr
	c.keeper.ExtraFiles = []*os.File{lock}
	c.keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C
	c.leash, err = c.keeper.StdinPipe()
	if err != nil {
		return err
	}
	return c.keeper.Start()
}

// Stop ends every process of the cluster.
func (c *Cluster) Stop() error {
	if err := errors.Join(c.leash.Close(), c.keeper.Wait()); err != nil {
		return fmt.Errorf("stop the test cluster: %w", err)
	}
	return nil
}

// Command prepares a program to run on the first node, where kubectl, helm and ctr are set up.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	return c.script(append([]string{"exec"}, args...)...)
}

func (c *Cluster) script(args ...string) *exec.Cmd { return c.scriptOn(NodeName, args...) }

func (c *Cluster) scriptOn(node string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(c.Root, "test", "e2e", "cluster.sh"), args...)
	cmd.Env = append(os.Environ(), "E2E_NODE="+node)
	return cmd
}

// output returns a command's trimmed output, or an error that includes what it complained of.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", strings.Join(cmd.Args, " "), err, out, stderr.Bytes())
	}
	return strings.TrimSpace(string(out)), nil
}
