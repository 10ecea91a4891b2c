package deviceplugin

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// hangUpListener tells when its last connection has ended. That is the only sign of a kubelet that
// accepts a plugin and then dies, or drops it, before it has opened its stream.
type hangUpListener struct {
	*net.UnixListener
	open   atomic.Int32
	hungUp wait.Bell
}

func listenForKubelet(path string) (*hangUpListener, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, err
	}
	return &hangUpListener{UnixListener: listener, hungUp: wait.NewBell()}, nil
}

func (l *hangUpListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptUnix()
	if err != nil {
		return nil, err
	}
	l.open.Add(1)
	closed := sync.OnceFunc(func() {
		stillOpen := l.open.Add(-1)
		if stillOpen == 0 {
			l.hungUp.Ring()
		}
	})
	return &countedConn{UnixConn: conn, closed: closed}, nil
}

// countedConn tells its listener when it is closed.
type countedConn struct {
	*net.UnixConn
	closed func()
}

func (c *countedConn) Close() error {
	defer c.closed()
	return c.UnixConn.Close()
}
