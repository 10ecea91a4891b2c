package cluster

import (
	"fmt"
	"os"
	"testing"
	"time"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

const (
	vmName = "vm"
	// vmPatience allows for emulation on a busy machine.
	vmPatience = 6 * time.Minute

	// HookPath is where [Node.InstallHook] puts the hook of NVIDIA's toolkit.
	HookPath = "/run/nvidia/nvidia-cdi-hook"
)

// VM boots a further node in a virtual machine, with cgroup v2, systemd and the kernel's dmem controller.
// Of its files, only those of the stand-in NVML are at [Node.HostPath].
func (c *Cluster) VM(t testing.TB, gpus fakenvml.Config) *Node {
	t.Helper()
	c.Node(t)
	n := &Node{Name: vmName, API: c.api, cluster: c, t: t, gpus: gpus}
	c.nodes = append(c.nodes, n)
	c.joinFurther(t)
	return n
}

// Allocate starts a process in the pod's main container that holds memory on one of the virtual machine's cards.
func (n *Node) Allocate(pod Pod, device string, mib int64) Process {
	n.t.Helper()
	command := n.newCommand()
	n.inBackground(pod, fmt.Sprintf("(exec 3>%s && echo %d >&3 && exec %s)", device, mib<<20, command))
	return n.find(command)
}

// InstallHook puts NVIDIA's unmodified hook on a node after [Node.InstallDriver], and the stand-in NVML where the hook looks.
// The script at [HookPath] tells the stand-in where its file is, and skips the other hooks, which need a real driver.
func (n *Node) InstallHook() {
	n.t.Helper()
	n.must(build(n.cluster.Root, hookProgram))
	binary, err := os.ReadFile(hookProgram.path(n.cluster.Root))
	n.must(err)
	program := nvmlDir + "/" + hookProgram.name()
	n.must(os.WriteFile(n.HostPath(program), binary, 0o755))
	script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" != apply-cuda-memory-limits ] || %s=%s/machine exec %s \"$@\"\n",
		fakenvml.EnvConfig, nvmlDir, program)
	n.Run("sh", "-c", `printf %s "$1" >"$0" && chmod +x "$0"`, HookPath, script)
	n.Run("cp", nvmlDir+"/"+fakenvml.Library, DriverRoot+"/usr/lib64/")
}

// RemoveHook makes the script at [HookPath] do nothing, as an older toolkit does when asked for a hook that it lacks.
func (n *Node) RemoveHook() {
	n.t.Helper()
	n.Run("sh", "-c", `echo '#!/bin/sh' >"$0"`, HookPath)
}
