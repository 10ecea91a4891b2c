package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// Process is a real process on the node that does nothing.
type Process struct {
	// PID is the node's.
	PID int
	// command is its command line, which no other process has.
	command string
}

func (n *Node) newCommand() string {
	return fmt.Sprint("sleep ", 1_000_000+n.nextSerial(), os.Getpid())
}

// Spawn starts a process in the pod's main container. Redirections, such as "3</dev/null", open files for it.
func (n *Node) Spawn(pod Pod, redirections ...string) Process {
	n.t.Helper()
	command := n.newCommand()
	n.inBackground(pod, command+" "+strings.Join(redirections, " "))
	return n.find(command)
}

// SpawnOnHost starts a process outside any pod.
func (n *Node) SpawnOnHost() Process {
	n.t.Helper()
	command := n.newCommand()
	n.Run("sh", "-c", command+" >/dev/null 2>&1 &")
	p := n.find(command)
	n.t.Cleanup(func() { n.End(p) })
	return p
}

// SpawnWithPID is [Node.Spawn] for a process that gets the PID of one that has ended.
func (n *Node) SpawnWithPID(pod Pod, ended Process) Process {
	n.t.Helper()
	command := n.newCommand()
	loop := "mkfifo /fork; while read line </fork; do " + command + " & done"
	n.inBackground(pod, "sh -c '"+loop+"'")
	parent := n.find("sh -c " + loop)
	// The node's own PID namespace has a counter that can be set. Any other fork on the node can get in between.
	const script = `mount -t proc proc /mnt && echo $(($1 - 1)) >/mnt/sys/kernel/ns_last_pid && echo >/proc/$0/root/fork`
	for range 20 {
		n.Run("unshare", "--mount", "bash", "-c", script, strconv.Itoa(parent.PID), strconv.Itoa(ended.PID))
		p := n.find(command)
		if p.PID == ended.PID {
			return p
		}
		n.End(p)
	}
	n.t.Fatalf("no new process got the PID %d", ended.PID)
	return Process{}
}

func (n *Node) inBackground(pod Pod, command string) {
	n.t.Helper()
	n.Run("kubectl", "exec", pod.Metadata.Name, "--container", MainContainer, "--", "sh", "-c", command+" >/dev/null 2>&1 &")
}

func (n *Node) find(command string) Process {
	n.t.Helper()
	p := Process{command: command}
	n.Await(command+" to start", func() error {
		pid, err := output(n.Command("pgrep", "--oldest", "--exact", "--full", regexp.QuoteMeta(command)))
		p.PID, _ = strconv.Atoi(pid)
		return err
	})
	return p
}

// Alive returns an error unless all the processes run.
func (n *Node) Alive(processes ...Process) error {
	for _, p := range processes {
		if strings.TrimSpace(strings.ReplaceAll(n.commandLine(p.PID), "\x00", " ")) != p.command {
			return fmt.Errorf("process %d (%s) has ended", p.PID, p.command)
		}
	}
	return nil
}

// commandLine is empty for a process that has ended.
func (n *Node) commandLine(pid int) string {
	file := fmt.Sprintf("/proc/%d/cmdline", pid)
	if n.Name == vmName {
		return n.Run("sh", "-c", "cat "+file+" || :")
	}
	// The node's /proc, from outside.
	init, err := os.ReadFile(filepath.Join(n.dir(), "init.pid"))
	n.must(err)
	line, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(init)) + "/root" + file)
	return string(line)
}

// AwaitEnd waits until a process has ended.
func (n *Node) AwaitEnd(p Process) {
	n.t.Helper()
	n.Await("a process to end", func() error {
		if n.Alive(p) == nil {
			return fmt.Errorf("process %d runs", p.PID)
		}
		return nil
	})
}

// End kills a process.
func (n *Node) End(p Process) {
	n.t.Helper()
	if n.Alive(p) == nil {
		n.Run("kill", "-KILL", strconv.Itoa(p.PID))
	}
	n.AwaitEnd(p)
}

// UseGPU has the stand-in NVML list a process on a card or MIG device, in place of any entry for its PID.
// The entry stays when the process ends.
func (n *Node) UseGPU(uuid string, p fakenvml.Process) {
	n.t.Helper()
	with := func(list []fakenvml.Process) []fakenvml.Process {
		return append(slices.DeleteFunc(slices.Clone(list), func(other fakenvml.Process) bool { return other.PID == p.PID }), p)
	}
	n.ChangeGPUs(func(gpus *fakenvml.Config) {
		for i := range gpus.Cards {
			card := &gpus.Cards[i]
			if card.UUID == uuid {
				card.Processes = with(card.Processes)
			}
			for j, mig := range card.MIGs {
				if mig.UUID == uuid {
					card.MIGs[j].Processes = with(mig.Processes)
				}
			}
		}
	})
}

// CountPodEvents counts a pod's Events with a reason.
func (n *Node) CountPodEvents(pod Pod, reason string) int {
	n.t.Helper()
	var events struct{ Items []struct{} }
	n.must(n.API.Get("/api/v1/events?fieldSelector=involvedObject.uid="+pod.Metadata.UID+",reason="+reason, &events))
	return len(events.Items)
}

// ReplaceCheckpoint writes over the kubelet's record of devices, until restore is called.
func (n *Node) ReplaceCheckpoint(text string) (restore func()) {
	n.t.Helper()
	file := filepath.Join(n.pluginDir(), "kubelet_internal_checkpoint")
	original, err := os.ReadFile(file)
	n.must(err)
	n.must(os.WriteFile(file, []byte(text), 0o600))
	return func() { n.must(os.WriteFile(file, original, 0o600)) }
}
