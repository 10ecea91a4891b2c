package usagetest

import (
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// This file has what a test makes happen on the node.

// Grant makes a grant whose pod is not known yet.
func (n *Node) Grant(card string, slots ...int) (core.Owner, core.Allocation) {
	n.Helper()
	n.serial++
	req := core.Request{Owner: core.Owner(fmt.Sprint("grant/", n.serial)), Name: Offered, Verified: true, PassedOn: true}
	for _, i := range slots {
		req.IDs = append(req.IDs, fmt.Sprintf("%s::%d", card, i))
	}
	if slots == nil {
		req.IDs = []string{card}
	}
	_, refusal := n.Reserve(req)
	if refusal != nil {
		n.Fatal(refusal)
	}
	return req.Owner, n.Confirm(req.Owner)
}

// Admit gives a pod one container for each list of slots.
func (n *Node) Admit(pod, card string, containers ...[]int) {
	n.Helper()
	h := core.Holder{Pod: "ns/" + pod, UID: pod}
	var u core.Update
	for _, slots := range containers {
		owner, booking := n.Grant(card, slots...)
		h.Allocations = append(h.Allocations, booking)
		u.Ended = append(u.Ended, owner)
	}
	u.Holders = map[core.Owner]core.Holder{core.Owner(pod): h}
	n.Record(u)
}

// Prepare gives pods a claim on the first card, with one replica or that much memory.
func (n *Node) Prepare(claim string, mib int64, pods ...string) {
	n.Helper()
	n.SetDriver(nil)
	snap := n.Snapshot()
	i := slices.IndexFunc(snap.Pool.Entries, func(e pool.Entry) bool {
		return e.ID == CardA && e.Taint == "" && (mib > 0 || !snap.Pool.Claimed().Has(e.Name))
	})
	uses := []pool.Use{{Request: "r", Device: snap.Pool.Entries[i].Name, MemoryMiB: mib}}
	_, refusal := n.HoldClaim(claim, pool.Claim{Name: "ns/" + claim, Pod: "ns/" + pods[0], PodUID: pods[0], Uses: uses})
	if refusal != nil {
		n.Fatal(refusal)
	}
	n.Change(func() {
		for _, pod := range pods {
			n.Pods[pod] = core.Pod{Name: "ns/" + pod, Claims: append(slices.Clone(n.Pods[pod].Claims), claim)}
		}
	})
}

// Spawn starts a process in a pod, or with "" on the host.
func (n *Node) Spawn(pid int, pod string) {
	n.serial++
	process := proc.Process{ID: proc.ID{PID: pid, Start: uint64(n.serial)}, Task: pid, Command: "python"}
	n.Change(func() {
		n.Processes[pid] = Process{Process: process, Pod: pod}
	})
}

// Use has the driver list a PID on the first card.
func (n *Node) Use(pid int, mib int64) { n.List(meter.Use{PID: pid, Bytes: mib << 20}) }

// List is [Node.Use] with all the figures.
func (n *Node) List(u meter.Use) {
	u.MayBeStale = true
	n.Change(func() { n.Lists[CardA][u.PID] = u })
}

// RunProcess starts a process that uses the first card.
func (n *Node) RunProcess(pid int, pod string, mib int64) {
	n.Spawn(pid, pod)
	n.Use(pid, mib)
}

// After lets time pass, and waits until the monitor has nothing to do.
func (n *Node) After(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Reconfigure changes the offer.
func (n *Node) Reconfigure(offer string) { testkit.Must(n, n.SetConfig(rulesWith(offer))) }
