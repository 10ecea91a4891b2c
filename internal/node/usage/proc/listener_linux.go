package proc

import (
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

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
