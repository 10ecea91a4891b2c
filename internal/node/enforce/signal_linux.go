package enforce

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// Kill sends SIGKILL to a process, if it is still that very process and in that pod.
func Kill(id proc.ID, pod string) error {
	return signal(id.PID, unix.SIGKILL, func() bool {
		now, err := proc.Host.Process(id.PID)
		return err == nil && now.ID == id && !now.Ending && proc.Host.Pod(now.Task) == pod
	})
}

// maySignal says why this process could not kill another. It disturbs none.
func maySignal(pid int) error { return signal(pid, 0, func() bool { return true }) }

// signal opens the process before it calls isMeant. The signal goes through that descriptor, which
// never comes to stand for a later process with the same PID.
func signal(pid int, sig unix.Signal, isMeant func() bool) error {
	dir, err := os.Open(filepath.Join(string(proc.Host), strconv.Itoa(pid)))
	if err != nil {
		return fmt.Errorf("%w: %w", proc.ErrGone, err)
	}
	defer func() { _ = dir.Close() }()
	if !isMeant() {
		return proc.ErrGone
	}
	err = unix.PidfdSendSignal(int(dir.Fd()), sig, nil, 0)
	if errors.Is(err, unix.ESRCH) {
		return proc.ErrGone
	}
	return os.NewSyscallError("pidfd_send_signal", err)
}
