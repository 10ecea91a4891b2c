package usage

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/usage/meter"
	"github.com/share-proxy/share-proxy/internal/usage/proc"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	gpu, offered = "nvidia.com/gpu", "x.io/gpu"
	cardA, cardB = "GPU-a", "GPU-b"
	cardMiB      = 16384
)

// node is a real core and a running monitor, over a made-up driver and made-up processes.
// Its tests run on synctest's clock, so their sleeps take no time. A pod's UID is its name.
type node struct {
	*testing.T
	*core.Core
	monitor *Monitor
	serial  int

	mu        sync.Mutex
	processes map[int]madeUp
	// lists are the driver's, by card and PID.
	lists map[device.DriverID]map[int]meter.Use
	// driver can fail, hang or delay an answer after its figures have been taken.
	driver func() error
	// sysfs stands for /sys.
	sysfs  string
	pods   core.Pods
	killed []int
	events []string
	// overuseChanges counts the calls of OnOveruse.
	overuseChanges int
	// load is each card's, and extraMiB what it uses beyond the sum of its list.
	load     meter.Load
	extraMiB int64
	// asked has the cards of NVML's latest query.
	asked []device.DriverID
}

type madeUp struct {
	proc.Process
	pod string
}

func rulesWith(offer string) *config.Config {
	via := "device-plugin"
	if rest, isDRA := strings.CutPrefix(offer, "dra, "); isDRA {
		via, offer = "dra", rest
	}
	cfg, err := config.Parse(fmt.Appendf(nil, "{version: v1, rules: [{from: %s, via: %s, offer: [{name: %s, %s}]}]}", gpu, via, offered, offer))
	if err != nil {
		panic(err)
	}
	return cfg
}

// onNode gives test two cards under one offer, and a monitor that has read them once.
func onNode(t *testing.T, offer string, test func(*node)) {
	onStoppedNode(t, offer, func(n *node) {
		n.Record(core.Update{Complete: true})
		n.startMonitor(access{settled: true})
		test(n)
	})
}

// onStoppedNode is onNode before the holds are known and the monitor runs.
func onStoppedNode(t *testing.T, offer string, test func(*node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{
			T: t, Core: core.New(rulesWith(offer), map[string]string{}, 0), driver: func() error { return nil },
			processes: map[int]madeUp{}, lists: map[device.DriverID]map[int]meter.Use{cardA: {}, cardB: {}}, pods: core.Pods{}, sysfs: t.TempDir(),
			load: meter.Load{Cores: 50},
		}
		n.resize(cardMiB)
		n.SetVendor(gpu, core.Vendor{Registered: true, Answers: true, Devices: map[string]rename.Device{
			cardA: {Resource: gpu, ID: cardA}, cardB: {Resource: gpu, ID: cardB},
		}})
		test(n)
	})
}

func (n *node) resize(mib int64) {
	n.SetFacts(map[string]rename.Facts{cardA: {MemoryMiB: mib}, cardB: {MemoryMiB: mib}}, "")
}

func (n *node) startMonitor(a access) {
	n.newMonitor(a)
	go n.monitor.Run(n.Context())
	synctest.Wait()
}

func (n *node) newMonitor(a access) {
	m := New(n.Core, Options{
		Processes: true, Pods: podWatch{node: n}, Log: slog.New(slog.DiscardHandler),
		Warn: func(pod core.PodRef, reason, message string) {
			n.change(func() { n.events = append(n.events, pod.Name+" "+reason+": "+message) })
		},
		OnOveruse: func() { n.change(func() { n.overuseChanges++ }) },
	})
	m.system = n
	m.meters = meter.New(meter.Sources{Proc: proc.FS(n.sysfs), Sysfs: n.sysfs, NVML: n.readNVML})
	m.enforcer.kill = n.kill
	m.checkAccess = func() access { return a }
	n.monitor = m
}

func (n *node) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
}

type podWatch struct {
	core.PodWatch
	node *node
}

func (w podWatch) Pods() (pods core.Pods, _ bool, _ <-chan struct{}) {
	w.node.change(func() { pods = maps.Clone(w.node.pods) })
	return pods, true, nil
}

func (n *node) readNVML(q meter.Query) (meter.Readings, error) {
	readings := meter.Readings{}
	var driver func() error
	n.change(func() {
		for _, uuid := range q.UUIDs {
			r := meter.Reading{At: time.Now(), TotalMiB: cardMiB, UsedMiB: new(n.extraMiB), Busy: new(n.load.Cores), Load: new(n.load), Listed: q.Processes}
			for _, u := range n.lists[uuid] {
				if *r.UsedMiB += u.Bytes >> 20; q.Processes {
					r.Uses = append(r.Uses, u)
				}
			}
			readings[uuid] = r
		}
		driver = n.driver
		n.asked = q.UUIDs
	})
	if err := driver(); err != nil {
		return nil, err
	}
	return readings, nil
}

func (n *node) Process(pid int) (p proc.Process, _ error) {
	if n.change(func() { p = n.processes[pid].Process }); p.PID == 0 {
		return p, proc.ErrGone
	}
	return p, nil
}

func (n *node) Pod(pid int) (pod string) {
	n.change(func() { pod = n.processes[pid].pod })
	return pod
}

// kill leaves the process there and in the driver's list, as one that is slow to end.
func (n *node) kill(id proc.ID, pod string) (err error) {
	n.change(func() {
		if p := n.processes[id.PID]; p.ID != id || p.pod != pod {
			err = errors.New("the monitor meant another process")
			n.Error(err)
		}
		n.killed = append(n.killed, id.PID)
	})
	return err
}

// reserve is a grant whose pod is not known yet.
func (n *node) reserve(card string, slots ...int) (core.Owner, core.Allocation) {
	n.Helper()
	n.serial++
	req := core.Request{Owner: core.Owner(fmt.Sprint("grant/", n.serial)), Name: offered, Verified: true, PassedOn: true}
	for _, i := range slots {
		req.IDs = append(req.IDs, fmt.Sprintf("%s::%d", card, i))
	}
	if slots == nil {
		req.IDs = []string{card}
	}
	if _, refusal := n.Reserve(req); refusal != nil {
		n.Fatal(refusal)
	}
	return req.Owner, n.Confirm(req.Owner)
}

// admit gives a pod one container for each list of slots.
func (n *node) admit(pod, card string, containers ...[]int) {
	n.Helper()
	h, u := core.Holder{Pod: "ns/" + pod, UID: pod}, core.Update{}
	for _, slots := range containers {
		owner, booking := n.reserve(card, slots...)
		h.Allocations, u.Ended = append(h.Allocations, booking), append(u.Ended, owner)
	}
	u.Holders = map[core.Owner]core.Holder{core.Owner(pod): h}
	n.Record(u)
}

// prepare gives pods a claim on the first card, with one replica or that much memory.
func (n *node) prepare(claim string, mib int64, pods ...string) {
	n.Helper()
	n.SetDriver(nil)
	snap := n.Snapshot()
	i := slices.IndexFunc(snap.Pool.Entries, func(e pool.Entry) bool {
		return e.ID == cardA && e.Taint == "" && (mib > 0 || !snap.Pool.Claimed()[e.Name])
	})
	uses := []pool.Use{{Request: "r", Device: snap.Pool.Entries[i].Name, MemoryMiB: mib}}
	if _, refusal := n.HoldClaim(claim, pool.Claim{Name: "ns/" + claim, Pod: "ns/" + pods[0], PodUID: pods[0], Uses: uses}); refusal != nil {
		n.Fatal(refusal)
	}
	n.change(func() {
		for _, pod := range pods {
			n.pods[pod] = core.Pod{Name: "ns/" + pod, Claims: append(slices.Clone(n.pods[pod].Claims), claim)}
		}
	})
}

// spawn starts a process in a pod, or with "" on the host.
func (n *node) spawn(pid int, pod string) {
	n.serial++
	n.change(func() {
		n.processes[pid] = madeUp{proc.Process{ID: proc.ID{PID: pid, Start: uint64(n.serial)}, Task: pid, Command: "python"}, pod}
	})
}

// use has the driver list a PID on the first card.
func (n *node) use(pid int, mib int64) { n.list(meter.Use{PID: pid, Bytes: mib << 20}) }

func (n *node) list(u meter.Use) {
	u.MayBeStale = true
	n.change(func() { n.lists[cardA][u.PID] = u })
}

func (n *node) run(pid int, pod string, mib int64) {
	n.spawn(pid, pod)
	n.use(pid, mib)
}

func (n *node) after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (n *node) expectKilled(within time.Duration, want ...int) {
	n.Helper()
	n.after(within)
	var got []int
	if n.change(func() { got = slices.Clone(n.killed) }); !slices.Equal(got, want) {
		n.Fatalf("killed %v, want %v; the first card is %s", got, want, n.shown())
	}
}

// expectSpared waits long enough for any kill, and wants the reason shown.
func (n *node) expectSpared(reason string) {
	n.Helper()
	if n.expectKilled(time.Minute); !strings.Contains(n.shown(), reason) {
		n.Fatalf("the first card is %s, want it to say %q", n.shown(), reason)
	}
}

// shown puts the first card's pods and other users on one line.
func (n *node) shown() string {
	text := func(figure *int64) string {
		if figure == nil {
			return "?"
		}
		return fmt.Sprint(*figure)
	}
	var parts []string
	for _, c := range n.monitor.Latest().Cards[:min(1, len(n.monitor.Latest().Cards))] {
		for _, p := range c.Pods {
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s %s/%s %s", p.Name, text(p.UsedMiB), text(p.BookedMiB), p.Spared)))
		}
		for _, u := range c.Unbooked {
			parts = append(parts, fmt.Sprintf("unbooked(%s%s) %s", u.Pod, u.Command, text(u.UsedMiB)))
		}
	}
	return strings.Join(parts, "; ")
}

func (n *node) expectShown(want string) {
	n.Helper()
	if n.after(everyHeld); n.shown() != want {
		n.Fatalf("the first card is\n%s\nwant\n%s", n.shown(), want)
	}
}

func (n *node) reconfigure(offer string) { testkit.Must(n, n.SetConfig(rulesWith(offer))) }

func (n *node) problems() string { return strings.Join(n.Snapshot().Problems, "\n") }
