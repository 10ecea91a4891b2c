// Package usagetest runs a real core and a real monitor over made-up drivers and processes. It is for the
// tests of the packages usage and enforce.
package usagetest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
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
			Host:      &usage.Host{Processes: n},
		}
		n.SetNVML(n.readNVML)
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
	go n.Monitor.Run(n.Context())
	synctest.Wait()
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

type podWatch struct {
	core.PodWatch
	node *Node
}

func (w podWatch) Pods() (pods core.Pods, _ bool, _ <-chan struct{}) {
	w.node.Change(func() { pods = maps.Clone(w.node.Pods) })
	return pods, true, nil
}

func (n *Node) readNVML(q meter.Query) (meter.Readings, error) {
	readings := meter.Readings{}
	var driver func() error
	n.Change(func() {
		for _, uuid := range q.UUIDs {
			r := meter.Reading{
				At:       time.Now(),
				TotalMiB: CardMiB,
				UsedMiB:  new(n.ExtraMiB),
				Busy:     new(n.Load.Cores),
				Load:     new(n.Load),
				Listed:   q.Processes,
			}
			for _, u := range n.Lists[uuid] {
				*r.UsedMiB += u.Bytes >> 20
				if q.Processes {
					r.Uses = append(r.Uses, u)
				}
			}
			readings[uuid] = r
		}
		driver = n.Driver
		n.Asked = q.UUIDs
	})
	if err := driver(); err != nil {
		return nil, err
	}
	return readings, nil
}

// Process is that of [usage.ProcessTable].
func (n *Node) Process(pid int) (p proc.Process, _ error) {
	n.Change(func() { p = n.Processes[pid].Process })
	if p.PID == 0 {
		return p, proc.ErrGone
	}
	return p, nil
}

// Pod is that of [usage.ProcessTable].
func (n *Node) Pod(pid int) (pod string) {
	n.Change(func() { pod = n.Processes[pid].Pod })
	return pod
}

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

// Shown puts the first card's pods and other users on one line.
func (n *Node) Shown() string {
	text := func(figure *int64) string {
		if figure == nil {
			return "?"
		}
		return fmt.Sprint(*figure)
	}
	var parts []string
	for _, c := range n.Monitor.Latest().Cards[:min(1, len(n.Monitor.Latest().Cards))] {
		for _, p := range c.Pods {
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s %s/%s %s", p.Name, text(p.UsedMiB), text(p.BookedMiB), p.Spared)))
		}
		for _, u := range c.Unbooked {
			parts = append(parts, fmt.Sprintf("unbooked(%s%s) %s", u.Pod, u.Command, text(u.UsedMiB)))
		}
	}
	return strings.Join(parts, "; ")
}

// ExpectShown waits for a reading, and compares [Node.Shown].
func (n *Node) ExpectShown(want string) {
	n.Helper()
	n.After(EveryHeld)
	if n.Shown() != want {
		n.Fatalf("the first card is\n%s\nwant\n%s", n.Shown(), want)
	}
}

// Reconfigure changes the offer.
func (n *Node) Reconfigure(offer string) { testkit.Must(n, n.SetConfig(rulesWith(offer))) }

// Problems returns the core's problems, one a line.
func (n *Node) Problems() string { return strings.Join(n.Snapshot().Problems, "\n") }

// OverusedCards returns those of the core's problems that are about an overused card.
func (n *Node) OverusedCards() (problems []string) {
	for _, problem := range n.Snapshot().Problems {
		if strings.HasPrefix(problem, "device ") {
			problems = append(problems, problem)
		}
	}
	return problems
}

// SetChangingProblem is the core's, and keeps the count in OveruseChanges.
func (n *Node) SetChangingProblem(subject string, err error) {
	updated := n.Snapshot().Updated
	n.Core.SetChangingProblem(subject, err)
	select {
	case <-updated:
		n.Change(func() { n.OveruseChanges++ })
	default:
	}
}
