package meter

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/sysfs"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// DRM reads from fdinfo what processes use of AMD's and Intel's cards.
type DRM struct {
	searcher
	// sysfs is where /sys is mounted.
	sysfs string
	// integrated says whether a card is an APU.
	integrated map[device.DriverID]bool
	// last has the clients as they were at lastAt.
	last   map[clientID]client
	lastAt time.Time
}

// NewDRM returns a reader that has seen no process yet.
func NewDRM(fs proc.FS, sysfs string) *DRM {
	return &DRM{searcher: searcher{proc: fs}, sysfs: sysfs, integrated: map[device.DriverID]bool{}}
}

// Read returns the uses of each card. Held has the cards that each pod holds, by the pod's UID.
func (d *DRM) Read(held map[string][]device.DriverID, now time.Time) (map[device.DriverID][]Use, error) {
	pids, err := d.update(func(pod string) bool { return held[pod] != nil })
	if err != nil {
		return nil, fmt.Errorf("the node's processes cannot be listed (%w)", err)
	}
	clear(d.integrated)
	uses := map[device.DriverID][]Use{}
	clients := map[clientID]client{}
	for _, pid := range pids {
		p := d.processes[pid]
		own, unreadable := d.readClients(p, clients)
		byCard := d.usesOf(pid, p, own, now)
		if unreadable {
			markUnreadable(byCard, pid, held[p.pod])
		}
		for card, use := range byCard {
			uses[card] = append(uses[card], use)
		}
	}
	d.last = clients
	d.lastAt = now
	return uses, nil
}

// markUnreadable allows for a descriptor that cannot be read. Nothing says which card it is open on,
// so its process must not pass for idle on any that its pod holds.
func markUnreadable(uses map[device.DriverID]Use, pid int, heldCards []device.DriverID) {
	for _, card := range heldCards {
		u, has := uses[card]
		if !has {
			u = Use{PID: pid, NoFigure: true}
		}
		u.Uncounted = true
		uses[card] = u
	}
}

// readClients returns a process's clients, and adds them to counted. One that is there already stays
// with the process that had it first.
func (d *DRM) readClients(p *searched, counted map[clientID]client) (own []client, unreadable bool) {
	unreadable = p.denied
	for _, fd := range p.descriptors {
		text, err := d.proc.FDInfo(p.task, fd)
		c, ok := parseFDInfo(text, d.isIntegrated)
		// Any other error means that the descriptor has been closed since the search.
		stillOpen := err == nil || errors.Is(err, os.ErrPermission)
		if !ok && stillOpen {
			unreadable = true
		}
		if _, seen := counted[c.clientID]; ok && !seen {
			counted[c.clientID] = c
			own = append(own, c)
		}
	}
	return own, unreadable
}

func (d *DRM) isIntegrated(card device.DriverID) bool {
	integrated, known := d.integrated[card]
	if !known {
		integrated = sysfs.CardAt(d.sysfs, string(card)).Memory().Integrated
		d.integrated[card] = integrated
	}
	return integrated
}

// usesOf adds up a process's clients for each card.
func (d *DRM) usesOf(pid int, p *searched, clients []client, now time.Time) map[device.DriverID]Use {
	byCard := map[device.DriverID][]client{}
	var counted int64
	for _, c := range clients {
		byCard[c.card] = append(byCard[c.card], c)
		counted += c.bytes
	}
	uses := map[device.DriverID]Use{}
	for card, clients := range byCard {
		u := memoryOf(clients)
		u.PID = pid
		busy, allKnown := d.busyOf(clients, now)
		u.Uncounted = !allKnown
		// ROCm's work is in none of fdinfo's counters, so they can show such a process busy, but never idle.
		countsAll := allKnown && !p.usesKFD && !slices.ContainsFunc(clients, func(c client) bool { return len(c.engines) == 0 })
		if busy > 0 || countsAll {
			u.Busy = &busy
		}
		uses[card] = u
	}
	if p.usesKFD && len(clients) > 1 {
		boundByKFD(uses, counted, readKFD(d.sysfs, pid))
	}
	return uses
}

// memoryOf counts shared buffers once, since the clients of one process can share them as processes can.
func memoryOf(clients []client) (u Use) {
	var private, counted int64
	for _, c := range clients {
		counted += c.bytes
		private += c.bytes - c.sharedBytes
		u.SharedBytes = max(u.SharedBytes, c.sharedBytes)
		u.NoFigure = u.NoFigure || !c.hasMemory
	}
	u.Bytes = private + u.SharedBytes
	u.DoubtfulBytes = counted - u.Bytes
	return u
}

// busyOf returns the clients' utilisation since the last reading, and whether that reading had every one of them.
func (d *DRM) busyOf(clients []client, now time.Time) (busy int, allKnown bool) {
	allKnown = true
	for _, c := range clients {
		if before, known := d.last[c.clientID]; known {
			busy += c.busySince(before, now.Sub(d.lastAt))
		} else {
			allKnown = false
		}
	}
	return min(busy, 100), allKnown
}
