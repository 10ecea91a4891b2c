package meter

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/share-proxy/share-proxy/internal/usage/proc"
)

// DRM reads what processes use of AMD's and Intel's cards.
type DRM struct {
	searcher
	// last has the clients as they were at lastAt.
	last   map[clientID]client
	lastAt time.Time
}

// NewDRM returns a reader that has seen no process yet.
func NewDRM(fs proc.FS) *DRM { return &DRM{searcher: searcher{proc: fs}} }

// Read returns the uses of each card by its PCI address. Held has those addresses by the UIDs of the pods that hold them.
func (d *DRM) Read(held map[string][]string, now time.Time) (map[string][]Use, error) {
	pids, err := d.update(func(pod string) bool { return held[pod] != nil })
	if err != nil {
		return nil, fmt.Errorf("the node's processes cannot be listed (%w)", err)
	}
	uses, clients := map[string][]Use{}, map[clientID]client{}
	for _, pid := range pids {
		p := d.processes[pid]
		for card, use := range d.readProcess(pid, p, held[p.pod], clients, now) {
			uses[card] = append(uses[card], use)
		}
	}
	d.last, d.lastAt = clients, now
	return uses, nil
}

// readProcess adds the process's clients to counted. One that is there already stays with the
// process that had it first.
func (d *DRM) readProcess(pid int, p *searched, heldCards []string, counted map[clientID]client, now time.Time) map[string]Use {
	uses, unreadable := map[string]Use{}, p.denied
	for _, fd := range p.descriptors {
		text, err := d.proc.FDInfo(p.task, fd)
		c, ok := parseFDInfo(text)
		unreadable = unreadable || !ok && (err == nil || errors.Is(err, os.ErrPermission))
		if _, seen := counted[c.clientID]; !ok || seen {
			continue
		}
		counted[c.clientID] = c
		u, has := uses[c.card]
		if !has {
			u = Use{PID: pid, Busy: new(0)}
		}
		// The clients of one process can share buffers, as processes can.
		private := u.Bytes - u.SharedBytes + c.bytes - c.sharedBytes
		u.SharedBytes, u.NoFigure = max(u.SharedBytes, c.sharedBytes), u.NoFigure || !c.hasMemory
		u.Bytes = private + u.SharedBytes
		if before, known := d.last[c.clientID]; !known || p.usesKFD {
			u.Busy = nil
		} else if u.Busy != nil {
			*u.Busy = min(100, *u.Busy+c.busySince(before, now.Sub(d.lastAt)))
		}
		uses[c.card] = u
	}
	// Nothing says which card such a process is on, so it must not pass for idle on any that its pod holds.
	for _, card := range heldCards {
		if _, has := uses[card]; unreadable && !has {
			uses[card] = Use{PID: pid, NoFigure: true}
		}
	}
	return uses
}
