package enforce

import (
	"errors"
	"os/exec"
	"syscall"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestOnlyTheVeryProcessIsKilled(t *testing.T) {
	// It ends by itself when its input does, so its exit status shows whether a signal reached it.
	start := func() (_ proc.Process, finish func() syscall.WaitStatus) {
		cmd := exec.Command("cat")
		input, err := cmd.StdinPipe()
		testkit.Must(t, errors.Join(err, cmd.Start()))
		p, err := proc.Host.Process(cmd.Process.Pid)
		testkit.Must(t, err)
		return p, func() syscall.WaitStatus {
			_, _ = input.Close(), cmd.Wait()
			return cmd.ProcessState.Sys().(syscall.WaitStatus)
		}
	}
	spared, finish := start()
	pod := proc.Host.Pod(spared.PID) // these tests may run in one
	for name, err := range map[string]error{
		"an earlier process with its PID": Kill(proc.ID{PID: spared.PID, Start: spared.Start - 1}, pod),
		"a process of another pod":        Kill(spared.ID, podUID),
	} {
		if !errors.Is(err, proc.ErrGone) {
			t.Errorf("%s: %v, want ErrGone", name, err)
		}
	}
	testkit.Must(t, maySignal(spared.PID))
	if status := finish(); status != 0 {
		t.Errorf("the process ended with %v, want it left alone", status)
	}
	if err := Kill(spared.ID, pod); !errors.Is(err, proc.ErrGone) {
		t.Errorf("a process that has ended: %v, want ErrGone", err)
	}

	victim, finish := start()
	testkit.Must(t, Kill(victim.ID, pod))
	if status := finish(); status.Signal() != syscall.SIGKILL {
		t.Errorf("the process ended with %v, want it killed", status)
	}
}
