package proc

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestOnlyTheVeryProcessIsKilled(t *testing.T) {
	// It ends by itself when its input does, so its exit status shows whether a signal reached it.
	start := func() (_ Process, finish func() syscall.WaitStatus) {
		cmd := exec.Command("cat")
		input, err := cmd.StdinPipe()
		testkit.Must(t, errors.Join(err, cmd.Start()))
		p, err := Host.Process(cmd.Process.Pid)
		testkit.Must(t, err)
		return p, func() syscall.WaitStatus {
			_, _ = input.Close(), cmd.Wait()
			return cmd.ProcessState.Sys().(syscall.WaitStatus)
		}
	}
	spared, finish := start()
	pod := Host.Pod(spared.PID) // these tests may run in one
	for name, err := range map[string]error{
		"an earlier process with its PID": Host.Kill(ID{spared.PID, spared.Start - 1}, pod),
		"a process of another pod":        Host.Kill(spared.ID, podA),
	} {
		if !errors.Is(err, ErrGone) {
			t.Errorf("%s: %v, want ErrGone", name, err)
		}
	}
	testkit.Must(t, Host.MaySignal(spared.PID))
	if status := finish(); status != 0 {
		t.Errorf("the process ended with %v, want it left alone", status)
	}
	if err := Host.Kill(spared.ID, pod); !errors.Is(err, ErrGone) {
		t.Errorf("a process that has ended: %v, want ErrGone", err)
	}

	victim, finish := start()
	testkit.Must(t, Host.Kill(victim.ID, pod))
	if status := finish(); status.Signal() != syscall.SIGKILL {
		t.Errorf("the process ended with %v, want it killed", status)
	}
}

func TestListenerGivesThePIDBehindASocket(t *testing.T) {
	socket := filepath.Join(testkit.Dir(t), "s")
	if _, err := Listener(socket); err == nil {
		t.Error("a missing socket has a listener")
	}
	listener, err := net.Listen("unix", socket)
	testkit.Must(t, err)
	defer func() { _ = listener.Close() }()
	if pid, err := Listener(socket); pid != os.Getpid() || err != nil {
		t.Errorf("the listener is %d (%v), want %d", pid, err, os.Getpid())
	}
}

func TestOnlyEffectiveCapabilitiesCount(t *testing.T) {
	fs := FS(t.TempDir())
	testkit.Must(t, os.Mkdir(fs.path(os.Getpid()), 0o700))
	testkit.Must(t, os.WriteFile(fs.path(os.Getpid(), "status"), []byte("Uid:\t0\t0\t0\t0\nCapPrm:\t00000000000800ff\nCapEff:\t0000000000080004\n"), 0o600))
	if !fs.Has(SysPtrace, DACReadSearch) || fs.Has(Kill) || fs.Has(SysPtrace, Kill) {
		t.Error("want SYS_PTRACE and DAC_READ_SEARCH, and not KILL")
	}
}
