package proc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Kill sends SIGKILL to a process, if it is still that very process and in that pod.
func (fs FS) Kill(id ID, pod string) error {
	return fs.signal(id.PID, unix.SIGKILL, func() bool {
		now, err := fs.Process(id.PID)
		return err == nil && now.ID == id && !now.Ending && fs.Pod(now.Task) == pod
	})
}

// MaySignal says why this process could not kill another. It disturbs none.
func (fs FS) MaySignal(pid int) error { return fs.signal(pid, 0, func() bool { return true }) }

// signal opens the process before it calls isMeant. The signal goes through that descriptor, which
// never comes to stand for a later process with the same PID.
func (fs FS) signal(pid int, signal unix.Signal, isMeant func() bool) error {
	dir, err := os.Open(fs.path(pid))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrGone, err)
	}
	defer func() { _ = dir.Close() }()
	if !isMeant() {
		return ErrGone
	}
	err = unix.PidfdSendSignal(int(dir.Fd()), signal, nil, 0)
	if errors.Is(err, unix.ESRCH) {
		return ErrGone
	}
	return os.NewSyscallError("pidfd_send_signal", err)
}

// Listener returns the PID of the process that listens at a Unix socket. It is 0 if that process is
// outside the caller's PID namespace.
func Listener(socket string) (pid int, _ error) {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	failure := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(failure, err); err != nil {
		return 0, err
	}
	return int(peer.Pid), nil
}
