// Package nvmlrestart decides when the proxy exits in order to get NVML.
//
// NVIDIA's runtime adds that library to a container only as it creates it, and only once the driver
// and the toolkit are there. So a proxy that came too early can get it only by exiting, for the
// kubelet to create its container anew.
package nvmlrestart

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
)

// Err is the cause of such an exit.
var Err = errors.New("NVML is needed, and NVIDIA's plugin has it but this container does not; " +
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
	mayTryAgain := c.idle && c.uptime >= retryAfter
	return c.listed && c.needed && (!c.tried || mayTryAgain)
}

// caseOf describes a proxy that lacks the library. The Node's tags are on by default, so they count
// as a need only if the driver is known to have come after the container.
func caseOf(snap core.Snapshot, driverCameLater bool) nvmlCase {
	tagsNeedIt := snap.Config.Node.Facts && driverCameLater
	c := nvmlCase{idle: true, needed: snap.Config.Node.VRAMCounters || tagsNeedIt}
	for _, d := range snap.Devices {
		c.idle = c.idle && len(d.Offers) == 0
		if d.WhyNoFacts != "" && !d.Away && !d.Gone {
			c.listed = true
			c.needed = c.needed || d.LacksFacts
		}
	}
	return c
}

// Judge knows whether this pod has restarted for NVML before.
type Judge struct {
	// marker is a file that outlives the container. It holds attempt after a restart.
	marker, attempt string
	started         time.Time
	hadDriver       bool
}

// New returns a judge that keeps its marker in dir, which must outlive the container.
func New(dir string) Judge {
	pod, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return Judge{
		marker:    filepath.Join(dir, "restarted-for-nvml"),
		attempt:   "v1 " + pod + " " + string(boot),
		started:   time.Now(),
		hadDriver: driverLoaded(),
	}
}

func driverLoaded() bool {
	_, err := os.Stat("/sys/module/nvidia")
	return err == nil
}

// Consider reports whether to exit now. If so, it has recorded the attempt.
func (j Judge) Consider(inventory facts.Inventory, snap core.Snapshot) (exit bool) {
	if inventory.Err == nil {
		_ = os.Remove(j.marker)
	}
	// Only a pod is sure to be started again, and only one that asks for the library can get it.
	asks := os.Getenv("KUBERNETES_SERVICE_HOST") != "" && os.Getenv(api.EnvVisibleDevices) != ""
	if !asks || !errors.Is(inventory.Err, facts.ErrNoLibrary) {
		return false
	}
	c := caseOf(snap, !j.hadDriver && driverLoaded())
	last, _ := os.ReadFile(j.marker)
	c.tried = string(last) == j.attempt
	c.uptime = time.Since(j.started)
	if !c.restart() {
		return false
	}
	err := os.WriteFile(j.marker, []byte(j.attempt), 0o600)
	return err == nil // without the marker, nothing would end the restarts
}
