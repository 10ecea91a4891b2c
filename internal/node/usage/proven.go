package usage

import (
	"fmt"
	"path/filepath"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/statefile"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// This file passes the proven processes on to the next proxy, to which a restart is then like any gap between two lists.
// The proof does not age: while a process lives, no other can come to the card under its PID.

const provenVersion = 1

// provenFile is the stored format.
type provenFile struct {
	Version int `json:"version"`
	// BootID is there because PIDs and start times repeat after a boot.
	BootID    string          `json:"bootID"`
	Processes []provenProcess `json:"processes"`
}

type provenProcess struct {
	Card  device.DriverID `json:"card"`
	PID   int             `json:"pid"`
	Start uint64          `json:"start"`
}

// provenPath returns "" if nothing is to be stored or loaded.
func (o Options) provenPath() string {
	if !o.Processes || o.StateDir == "" || o.Host.BootID == "" {
		return ""
	}
	return filepath.Join(o.StateDir, "processes.json")
}

// loadProven returns the stored processes that still run, as each card's last list. A file that cannot be read proves nothing.
func loadProven(o Options) map[device.DriverID]list {
	if o.provenPath() == "" {
		return nil
	}
	file, err := statefile.Read[provenFile](o.provenPath(), provenVersion)
	if err != nil || file.BootID != o.Host.BootID {
		return nil
	}
	lists := map[device.DriverID]list{}
	for _, p := range file.Processes {
		process, err := o.Host.Processes.Process(p.PID)
		if err != nil || process.ID != (proc.ID{PID: p.PID, Start: p.Start}) {
			continue
		}
		if lists[p.Card].users == nil {
			lists[p.Card] = list{users: map[int]User{}}
		}
		use := meter.Use{PID: p.PID, NoFigure: true, MayBeStale: true}
		lists[p.Card].users[p.PID] = User{Use: use, Process: process, trust: proven}
	}
	return lists
}

// SaveProven stores the processes whose PIDs needed proof and have it. Call it after [Monitor.Run] has returned.
func (m *Monitor) SaveProven() error {
	path := m.opts.provenPath()
	if path == "" {
		return nil
	}
	file := provenFile{Version: provenVersion, BootID: m.opts.Host.BootID}
	for card, l := range m.tracker.lists {
		for _, u := range l.users {
			if u.MayBeStale && u.Proven() {
				file.Processes = append(file.Processes, provenProcess{Card: card, PID: u.PID, Start: u.Process.Start})
			}
		}
	}
	// The file is of no use after a loss of power, so this does not wait for the disk.
	err := statefile.WriteWithoutSync(path, file)
	if err != nil {
		return fmt.Errorf("cannot save the cards' processes, so the next proxy spares each until its figure changes: %w; "+
			"mount a writable directory of the node as --state-dir", err)
	}
	return nil
}
