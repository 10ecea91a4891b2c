package dra

import (
	"context"
	"net"
	"os"
	"sync"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// server is what is known of one pair of the driver's sockets, from their start until they are replaced.
type server struct {
	// changed is rung after each update.
	changed wait.Bell

	mu    sync.Mutex
	state serverState
}

type serverState struct {
	// accepted and refusal are the kubelet's latest verdict.
	accepted bool
	refusal  error
	// connections counts those to the driver's socket. The kubelet keeps one open while it has the driver.
	connections int
	// died is set once a socket no longer answers.
	died error
}

func (s *server) update(edit func(*serverState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.state)
	s.changed.Ring()
}

func (s *server) read() serverState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// listen makes the driver's socket, and counts its connections.
func (s *server) listen(ctx context.Context, path string) (net.Listener, error) {
	_ = os.Remove(path) // a proxy that was killed has left it; if it stays, Listen says so
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	return countingListener{Listener: listener, server: s}, nil
}

type countingListener struct {
	net.Listener
	server *server
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.server.update(func(s *serverState) { s.connections++ })
	uncount := func() { l.server.update(func(s *serverState) { s.connections-- }) }
	return countedConn{Conn: conn, uncount: sync.OnceFunc(uncount)}, nil
}

type countedConn struct {
	net.Conn
	uncount func()
}

func (c countedConn) Close() error {
	c.uncount()
	return c.Conn.Close()
}
