package enforce

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// In the child, this ends the first thread alone. Go's other threads keep the process alive.
func init() {
	if os.Getenv("END_FIRST_THREAD") != "" {
		runtime.LockOSThread()
		_, _, _ = syscall.Syscall(syscall.SYS_EXIT, 0, 0, 0)
	}
}

func TestAProcessWhoseFirstThreadHasEndedCanBeReadAndKilled(t *testing.T) {
	cmd := exec.CommandContext(testkit.Context(t), os.Args[0])
	cmd.Env = []string{"END_FIRST_THREAD=1"}
	testkit.Must(t, cmd.Start())
	pid := cmd.Process.Pid
	var p proc.Process
	for p.Task == 0 || p.Task == pid { // nothing announces a thread's end
		var err error
		if p, err = proc.Host.Process(pid); err != nil || p.Ending {
			t.Fatalf("the process is %+v (%v)", p, err)
		}
	}
	if files, err := proc.Host.Files(p.Task); len(files) == 0 {
		t.Errorf("it has no files (%v)", err)
	}
	testkit.Must(t, Kill(p.ID, proc.Host.Pod(p.Task)))
	_ = cmd.Wait()
}
