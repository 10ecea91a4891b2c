package describe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// socketName is in the vendor directory, the one place that the proxy's container can write to.
// It is a Unix socket and no HTTP route, so that pod names stay off the network.
const socketName = "status.sock"

const (
	timeout      = 10 * time.Second
	keptRefusals = 10
)

// Request is what a command asks of a running proxy.
type Request struct {
	// Inputs asks for more than the report. They name every held slot, so they can be large.
	Inputs bool
}

// State is what a running proxy tells the commands in its own container.
type State struct {
	Report status.Report
	// The inputs of its plan, to try another config on. They are left out unless they were asked for.
	Labels      map[string]string
	Assignments []rename.Assignment
	Holds       []replicas.Hold
	Claims      map[string]pool.Claim
	// Claimed are the published devices that those have.
	Claimed []pool.Device
}

// Capture describes a running proxy.
func Capture(snap core.Snapshot, req Request) State {
	s := State{Report: Report(snap.Plan, snap.Pool)}
	s.Report.HoldsUnknown = !snap.HoldsKnown
	s.Report.AddProblems(snap.Problems...)
	s.Report.Notes = append(append(s.Report.Notes, Unmatched(snap.Config.Rules, snap.Labels, snap.Devices)...), StallNotes(snap.Devices)...)
	if req.Inputs {
		s.addInputs(snap)
	}
	return s
}

func (s *State) addInputs(snap core.Snapshot) {
	s.Labels = snap.Labels
	s.Claims = snap.Pool.Claims
	claimed := snap.Pool.Claimed()
	s.Claimed = slices.DeleteFunc(snap.Published.All(), func(d pool.Device) bool { return !claimed[d.Name] })
	seen := map[[2]string]bool{}
	for _, u := range snap.Plan.Occupancy() {
		s.Assignments = append(s.Assignments, u.Assignment)
		for _, h := range u.Holds {
			if key := [2]string{h.Name, h.ID}; !seen[key] {
				seen[key], s.Holds = true, append(s.Holds, h)
			}
		}
	}
}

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

// Refusals remembers the latest ones.
type Refusals struct {
	mu   sync.Mutex
	list []status.Refusal
}

// Observe keeps a call if it was refused.
func (r *Refusals) Observe(c core.Call) {
	if c.Refusal == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = slices.Insert(r.list[:min(len(r.list), keptRefusals-1)], 0,
		status.Refusal{Time: time.Now().UTC().Truncate(time.Second), Resource: c.Name, Reason: string(c.Refusal.Reason), Message: c.Refusal.Message})
}

// Latest returns them, newest first.
func (r *Refusals) Latest() []status.Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]status.Refusal{}, r.list...)
}
