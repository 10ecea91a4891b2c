// Package usagetest runs a real core and a real monitor over made-up drivers and processes. It is for the
// tests of the packages usage and enforce.
package usagetest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// The node's vendor resource, the name of its offer, and its cards.
const (
	GPU     = "nvidia.com/gpu"
	Offered = "x.io/gpu"
	CardA   = "GPU-a"
	CardB   = "GPU-b"
	CardMiB = 16384
)

// The monitor's pace, as the tests expect it.
const (
	// EveryHeld is the time between readings while a card is held.
	EveryHeld = 2 * time.Second
	// Settle is how long it takes to notice a change.
	Settle = 200 * time.Millisecond
)

// Node runs on synctest's clock, so its sleeps take no time. A pod's UID is its name.
type Node struct {
	*testing.T
	*core.Core
	Monitor *usage.Monitor
	// Options are for [Node.NewMonitor]. By default it has all access, and an enforcer that does nothing.
	Options usage.Options
	// Sysfs stands for both /sys and /proc.
	Sysfs  string
	serial int
	// stop ends the monitor's Run, and waits for that. It is nil while the monitor does not run.
	stop func()

	// While the monitor runs, change the rest only through [Node.Change].
	mu        sync.Mutex
	Processes map[int]Process
	// Lists are NVML's, by card and PID.
	Lists map[device.DriverID]map[int]meter.Use
	// Driver can fail, hang or delay an answer after its figures have been taken.
	Driver func() error
	Pods   core.Pods
	// OveruseChanges counts how often the core has announced that a card began or ceased to be overused.
	OveruseChanges int
	// Load is each card's, and ExtraMiB what it uses beyond the sum of its list.
	Load     meter.Load
	ExtraMiB int64
	// Asked has the cards of NVML's latest query.
	Asked []device.DriverID
}

// Process is a made-up process, with the UID of its pod.
type Process struct {
	proc.Process
	Pod string
}

func rulesWith(offer string) *config.Config {
	via := "device-plugin"
	offer, isDRA := strings.CutPrefix(offer, "dra, ")
	if isDRA {
		via = "dra"
	}
	text := fmt.Appendf(nil, "{version: v1, rules: [{from: %s, via: %s, offer: [{name: %s, %s}]}]}", GPU, via, Offered, offer)
	cfg, err := config.Parse(text)
	if err != nil {
		panic(err)
	}
	return cfg
}

// OnNode gives test two cards under one offer, and a monitor that has read them once.
// The offer is its text in the config, after "dra, " if it is to be under DRA.
func OnNode(t *testing.T, offer string, test func(*Node)) {
	OnStoppedNode(t, offer, func(n *Node) {
		n.Record(core.Update{Complete: true})
		n.StartMonitor()
		test(n)
	})
}

// OnStoppedNode is [OnNode] before the holds are known and the monitor runs.
func OnStoppedNode(t *testing.T, offer string, test func(*Node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &Node{
			T:         t,
			Core:      core.New(rulesWith(offer), map[string]string{}, 0),
			Sysfs:     t.TempDir(),
			Processes: map[int]Process{},
			Lists:     map[device.DriverID]map[int]meter.Use{CardA: {}, CardB: {}},
			Driver:    func() error { return nil },
			Pods:      core.Pods{},
			Load:      meter.Load{Cores: 50},
		}
		n.Options = usage.Options{
			Processes: true,
			Pods:      podWatch{node: n},
			Enforcer:  noEnforcer{},
			Host:      &usage.Host{Processes: n, BootID: "first"},
		}
		n.SetNVML(n.ReadNVML)
		n.SetAccess(usage.Access{Settled: true})
		n.Resize(CardMiB)
		n.SetVendor(GPU, core.Vendor{Registered: true, Answers: true, Devices: map[string]rename.Device{
			CardA: {Resource: GPU, ID: CardA},
			CardB: {Resource: GPU, ID: CardB},
		}})
		test(n)
	})
}

type noEnforcer struct{}

func (noEnforcer) Enforce(usage.Measurement) usage.Outcome { return usage.Outcome{} }
func (noEnforcer) ReportProblems(core.Snapshot)            {}

// SetNVML replaces the made-up NVML. Call it before the monitor runs.
func (n *Node) SetNVML(read func(meter.Query) (meter.Readings, error)) {
	n.Options.Host.Meters = meter.New(meter.Sources{Proc: proc.FS(n.Sysfs), Sysfs: n.Sysfs, NVML: read})
}

// SetAccess says what the monitor may do. Call it before the monitor runs.
func (n *Node) SetAccess(a usage.Access) {
	n.Options.Host.CheckAccess = func() usage.Access { return a }
}

// Resize gives both cards that much memory.
func (n *Node) Resize(mib int64) {
	n.SetFacts(map[string]rename.Facts{CardA: {MemoryMiB: mib}, CardB: {MemoryMiB: mib}}, "")
}

// NewMonitor makes a monitor that does not run yet.
func (n *Node) NewMonitor() { n.Monitor = usage.New(n, n.Options) }

// StartMonitor runs the monitor, and waits for its first reading. It makes one if there is none yet.
func (n *Node) StartMonitor() {
	if n.Monitor == nil {
		n.NewMonitor()
	}
	ctx, cancel := context.WithCancel(n.Context())
	var running sync.WaitGroup
	running.Go(func() { n.Monitor.Run(ctx) })
	n.stop = func() {
		cancel()
		running.Wait()
	}
	synctest.Wait()
}

// StopMonitor ends the monitor as a graceful stop of the proxy does. The next one is a new one.
func (n *Node) StopMonitor() {
	if n.stop != nil {
		n.stop()
	}
	testkit.Must(n, n.Monitor.SaveProven())
	n.stop = nil
	n.Monitor = nil
}

// Change makes an edit under the node's lock.
func (n *Node) Change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
}

// Write makes up a file of /sys or /proc.
func (n *Node) Write(file, text string) {
	path := filepath.Join(n.Sysfs, file)
	testkit.Must(n, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Must(n, os.WriteFile(path, []byte(text), 0o600))
}
