package describe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// socketName is in the vendor directory, the one place that the proxy's container can write to.
// It is a Unix socket and no HTTP route, so that pod names stay off the network.
const socketName = "status.sock"

const timeout = 10 * time.Second

// Listen makes the socket in dir. The listener removes it when closed.
func Listen(dir string) (net.Listener, error) {
	path := filepath.Join(dir, socketName)
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, fmt.Errorf("serve the status: %w", err)
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Serve answers one request on each connection, until ctx ends. A reader that stalls delays no other.
func Serve(ctx context.Context, listener net.Listener, state func(Request) State) {
	var readers sync.WaitGroup
	defer readers.Wait()
	defer func() { _ = listener.Close() }()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			if !wait.Sleep(ctx, time.Second) {
				return
			}
			continue
		}
		readers.Go(func() {
			defer func() { _ = conn.Close() }()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			_ = conn.SetDeadline(time.Now().Add(timeout))
			// The reader reports a failure itself.
			var req Request
			if err := json.NewDecoder(conn).Decode(&req); err == nil {
				_ = json.NewEncoder(conn).Encode(state(req))
			}
		})
	}
}

// Fetch asks the proxy whose vendor directory is dir.
func Fetch(dir string, req Request) (s State, err error) {
	conn, err := net.Dial("unix", filepath.Join(dir, socketName))
	if err != nil {
		return s, fmt.Errorf("no running share-proxy found: %w; run this in its container "+
			"(kubectl exec -n share-proxy POD -- share-proxy ...), or give its --vendor-dir", err)
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	err = json.NewEncoder(conn).Encode(req)
	if err == nil {
		err = json.NewDecoder(conn).Decode(&s)
	}
	if err != nil {
		return s, fmt.Errorf("share-proxy did not answer: %w; see its log", err)
	}
	return s, nil
}
