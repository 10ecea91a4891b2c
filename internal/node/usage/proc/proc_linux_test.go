package proc

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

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

func TestAListFromAPIDHasThatProcess(t *testing.T) {
	pids, err := Host.PIDs(os.Getpid())
	if !slices.Contains(pids, os.Getpid()) || Host.NewestPID() == 0 {
		t.Errorf("the list from %d is %v (%v), and the newest PID %d", os.Getpid(), pids, err, Host.NewestPID())
	}
}
