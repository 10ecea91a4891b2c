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

// idleRecheck is for what the core does not announce, such as a taint.
const idleRecheck = 5 * time.Second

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

// configureNVIDIA does nothing in the standalone layout, whose plugin has a config of its own.
func (d *daemon) configureNVIDIA(idle bool) {
	if d.Admission.VendorEndpointDir == "" {
		d.proxy.SetProblem("NVIDIA's config", presence.ConfigureNVIDIA(d.Admission.VendorDir, idle))
	}
}

// followIdleness has NVIDIA's plugin wait while the proxy is idle, and logs when that begins.
// It returns once a vendor has come, or when ctx ends.
func (d *daemon) followIdleness(ctx context.Context) {
	defer d.configureNVIDIA(false)
	var wasIdle bool
	for {
		snap := d.proxy.Snapshot()
		if len(snap.Vendors) > 0 {
			return
		}
		verdict, note := d.gpus.Verdict()
		idle := verdict == presence.None
		d.configureNVIDIA(idle)
		if idle && !wasIdle {
			d.Log.Info(note)
		}
		wasIdle = idle
		if !wait.For(ctx, snap.Changed, idleRecheck) {
			return
		}
	}
}

// gpuNotes explains a node on which no vendor is registered, if its hardware does.
func (d *daemon) gpuNotes(snap core.Snapshot) []string {
	if _, note := d.gpus.Verdict(); note != "" && len(snap.Vendors) == 0 {
		return []string{note}
	}
	return nil
}

// gpuWord is [summary.Node.GPU] for a summary without cards.
func (d *daemon) gpuWord(snap core.Snapshot) string {
	if d.proxy.Idle(snap) {
		return summary.GPUNone
	}
	if verdict, _ := d.gpus.Verdict(); verdict == presence.Expected {
		return summary.GPUExpected
	}
	return ""
}
