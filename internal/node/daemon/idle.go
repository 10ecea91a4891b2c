package daemon

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/input/presence"
)

// This file tells of a node without a GPU.

const (
	idleNote = "the proxy is idle, because the node has no GPU for its plugins; a node selector would keep it off such nodes"
	lostNote = "the node has had GPUs, and its PCI bus shows none now, so the proxy stays unready; " +
		"if they were taken out on purpose, delete the Node and restart its kubelet"
)

func (d *daemon) newGPUJudge() *presence.Judge {
	var served []presence.Vendor
	if d.ServesNVIDIA {
		served = append(served, presence.NVIDIA)
	}
	if d.ServesAMD {
		served = append(served, presence.AMD)
	}
	if d.ServesIntel {
		served = append(served, presence.Intel)
	}
	node := func() *corev1.Node { return new(corev1.Node) } // without an API server, only the machine counts
	if d.agent != nil {
		node = d.agent.Node
	}
	return presence.New("/sys", served, node)
}

// logIdleness logs once that the proxy is idle. It returns then, or once a vendor has come, or when ctx ends.
func (d *daemon) logIdleness(ctx context.Context) {
	for {
		snap := d.proxy.Snapshot()
		if d.proxy.Idle(snap) {
			d.Log.Info(idleNote)
			return
		}
		if len(snap.Vendors) > 0 || !wait.For(ctx, snap.Changed, time.Hour) {
			return
		}
	}
}

// gpuNotes explains a node on which no vendor is registered, if its hardware does.
func (d *daemon) gpuNotes(snap core.Snapshot) []string {
	switch {
	case d.proxy.Idle(snap):
		return []string{idleNote}
	case len(snap.Vendors) == 0 && d.gpus.Verdict() == presence.Lost:
		return []string{lostNote}
	}
	return nil
}

// gpuWord is [summary.Node.GPU] for a summary without cards.
func (d *daemon) gpuWord(snap core.Snapshot) string {
	if d.proxy.Idle(snap) {
		return summary.GPUNone
	}
	if verdict := d.gpus.Verdict(); verdict == presence.Expected || verdict == presence.Lost {
		return summary.GPUExpected
	}
	return ""
}
