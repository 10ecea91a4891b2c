package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/input/facts"
)

// NVIDIA's runtime adds NVML to a container only as it creates it, and only once the driver and the
// toolkit are there. So a proxy that came too early can get it only by exiting, for the kubelet to
// create its container anew.
var errRestartForNVML = errors.New("NVML is needed, and NVIDIA's plugin has it but this container does not; " +
	"exiting, so that the kubelet makes a new one")

// retryAfter is how long a container must run for the kubelet to restart it without a back-off.
const retryAfter = 11 * time.Minute

// nvmlCase is what the decision to restart rests on.
type nvmlCase struct {
	// listed is set if NVIDIA's plugin lists cards, which proves that the driver and the toolkit work.
	listed bool
	// needed is set if the config cannot be carried out without NVML.
	needed bool
	// tried is set if this pod has restarted for it since the node's boot.
	tried bool
	// idle is set if nothing is on offer, so that a restart would disturb nobody.
	idle   bool
	uptime time.Duration
}

func (c nvmlCase) restart() bool {
	return c.listed && c.needed && (!c.tried || c.idle && c.uptime >= retryAfter)
}

// caseOf describes a proxy that lacks the library. The Node's tags are on by default, so they count
// as a need only if the driver is known to have come after the container.
func caseOf(snap core.Snapshot, driverCameLater bool) nvmlCase {
	c := nvmlCase{idle: true, needed: snap.Config.Node.VRAMCounters || snap.Config.Node.Facts && driverCameLater}
	for _, d := range snap.Devices {
		c.idle = c.idle && len(d.Offers) == 0
		if d.WhyNoFacts != "" && !d.Away && !d.Gone {
			c.listed = true
			c.needed = c.needed || slices.ContainsFunc(d.Problems, func(p string) bool { return strings.Contains(p, d.WhyNoFacts) })
		}
	}
	return c
}

// recovery restarts a proxy whose container lacks NVML.
type recovery struct {
	restart func(cause error)
	// marker is a file that outlives the container. It holds attempt after a restart.
	marker, attempt string
	started         time.Time
	hadDriver       bool
}

func newRecovery(dir string, restart func(cause error)) recovery {
	pod, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return recovery{
		restart: restart, marker: filepath.Join(dir, "restarted-for-nvml"), attempt: "v1 " + pod + " " + string(boot),
		started: time.Now(), hadDriver: driverLoaded(),
	}
}

func driverLoaded() bool {
	_, err := os.Stat("/sys/module/nvidia")
	return err == nil
}

func (r recovery) consider(inventory facts.Inventory, snap core.Snapshot) {
	if inventory.Err == nil {
		_ = os.Remove(r.marker)
	}
	// Only a pod is sure to be started again, and only one that asks for the library can get it.
	asks := os.Getenv("KUBERNETES_SERVICE_HOST") != "" && os.Getenv(api.EnvVisibleDevices) != ""
	if !asks || !errors.Is(inventory.Err, facts.ErrNoLibrary) {
		return
	}
	c := caseOf(snap, !r.hadDriver && driverLoaded())
	last, _ := os.ReadFile(r.marker)
	c.tried, c.uptime = string(last) == r.attempt, time.Since(r.started)
	// Without the marker, nothing would end the restarts.
	if c.restart() && os.WriteFile(r.marker, []byte(r.attempt), 0o600) == nil {
		r.restart(errRestartForNVML)
	}
}
