package admission

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

func modelTiming() timing.Timing {
	const ms = time.Millisecond
	t := timing.Default()
	t.Poll, t.Sticky, t.Propagation, t.Restart, t.Drain = 25*ms, 10*ms, 20*ms, 30*ms, 50*ms
	t.VendorCall, t.ReplayAfter, t.Preference, t.Ping = 300*ms, 60*ms, 60*ms, 200*ms
	t.QuickPing, t.Retire, t.PrepareWait = 30*ms, 60*ms, 80*ms
	return t
}

// modelPlatform is what stays the same through a history.
type modelPlatform struct {
	// oldKubelet keeps its last pod. With shortGrace, an absent vendor's devices soon go.
	oldKubelet, podWatch, shortGrace bool
	// cluster is nil in the histories without DRA.
	cluster *fakedra.Cluster
}

// modelPlatformOf gives each platform in turn.
func modelPlatformOf(n int) modelPlatform {
	return modelPlatform{oldKubelet: n&1 > 0, podWatch: n&2 == 0, shortGrace: n&4 > 0 != (n&1 > 0)}
}

// modelNode is a kubelet, two vendors and a proxy, and what the model knows of them. Steps run on the
// test's goroutine and admissions on another, so that the two overlap.
type modelNode struct {
	modelJournal
	tally      *modelTally
	root       string
	kubelet    *fakekubelet.Kubelet
	draKubelet *fakedra.Kubelet
	// stopDRAKubelet is nil in the histories without DRA.
	stopDRAKubelet func()
	vendors        [2]*fakevendor.Plugin
	neighbour      *fakevendor.Plugin
	platform       modelPlatform
	watch          *fakeWatch            // nil without the Pod watch
	proxy          atomic.Pointer[Proxy] // nil while stopped
	polling        sync.Mutex            // keeps the proxy from being closed under pollNow

	// These belong to the steps.
	setting, previous modelSetting
	faults            map[string]*modelFault
	listsAtStop       map[string]int // by name: with no more than these, a restarted kubelet has no list
	submitted         int
	partition         int  // the one of modelPartitions that exists
	pausedInProxy     bool // the pause is inside one of the proxy's handlers

	queue     chan func()
	admitting sync.WaitGroup
	// While set, gate holds back one of the proxy's replies, and listGate keeps
	// the proxy's streams from their next list.
	gate, listGate atomic.Pointer[modelGate]

	state   sync.Mutex
	pods    map[string]modelPod // admitted, though perhaps dead by now
	inForce []modelSetting      // two while a change is being made
	window  modelWindow         // of the present admission
	proxies int                 // how many have been started
	removed string              // a device that the facts no longer have
}

// modelFault lasts for some steps.
type modelFault struct {
	steps int
	end   func()
}

func newModelNode(setting modelSetting, platform modelPlatform, seed uint64, tally *modelTally) (m *modelNode, err error) {
	m = &modelNode{
		tally: tally, platform: platform, setting: setting, previous: setting, inForce: []modelSetting{setting},
		faults: map[string]*modelFault{}, listsAtStop: map[string]int{}, pods: map[string]modelPod{}, queue: make(chan func(), 64),
	}
	// The checkpoint is rewritten at every step, which a busy disk makes slow.
	if m.root, err = os.MkdirTemp("/dev/shm", "model"); err != nil {
		if m.root, err = os.MkdirTemp("", "model"); err != nil {
			return nil, err
		}
	}
	if m.kubelet, err = fakekubelet.Start(m.root, fakekubelet.Options{Seed: seed, DialTimeout: time.Second, KeepsLastPod: platform.oldKubelet}); err != nil {
		return nil, err
	}
	if m.draKubelet, err = fakedra.NewKubelet(m.root); err != nil {
		return nil, err
	}
	if platform.cluster != nil {
		m.stopDRAKubelet = m.draKubelet.Start()
	}
	go func() {
		for work := range m.queue {
			work()
			m.admitting.Done()
		}
	}()
	if platform.podWatch {
		m.watch = startFakeWatch(m.kubelet)
	}
	if m.neighbour, err = startNeighbour(m.kubelet); err != nil {
		return nil, err
	}
	m.startProxy(false)
	// Intel's real plugin would exit or break for good, which no proxy can mend.
	intel := fakevendor.Intel()
	intel.OnCancel, intel.OnRegisterFailure = fakevendor.EndHandler, fakevendor.Retry
	for i, habits := range []fakevendor.Habits{modelNVIDIA: fakevendor.NVIDIA(), modelIntel: intel} {
		opts := fakevendor.Options{
			Habits: habits, Dir: m.vendorDir(), Resources: map[string][]fakevendor.Device{},
			PreStartRequired: i == modelIntel, RetryInterval: 5 * time.Millisecond,
		}
		for _, c := range modelCards {
			if c.vendor == i && m.exists(c) {
				opts.Resources[c.resource] = append(opts.Resources[c.resource], fakevendor.Device{ID: c.id, NUMA: c.numa})
			}
		}
		if m.vendors[i], err = fakevendor.Start(opts); err != nil {
			return nil, err
		}
	}
	m.catchUp()
	return m, nil
}

func (m *modelNode) close() {
	m.drain()
	close(m.queue)
	m.stopProxy()
	for _, v := range m.vendors {
		v.Kill()
	}
	m.neighbour.Kill()
	if m.watch != nil {
		m.watch.stop()
	}
	m.kubelet.Stop()
	_ = os.RemoveAll(m.root)
}

func (m *modelNode) vendorDir() string { return filepath.Join(m.root, "vendors") }

func (m *modelNode) must(err error) {
	if err != nil {
		m.fail(fmt.Errorf("%w (on %+v)", err, m.platform), m.kubelet.State())
	}
}

func (m *modelNode) config(s modelSetting) *config.Config {
	cfg, err := config.Parse([]byte(s.yaml()))
	if err != nil {
		panic(fmt.Sprintf("the model wrote a bad config: %v\n%s", err, s.yaml()))
	}
	return cfg
}

// startProxy waits for no admission. An abrupt proxy lets no call finish when it stops.
func (m *modelNode) startProxy(abrupt bool) {
	opts := Options{
		KubeletDir: m.kubelet.PluginDir(), PodResourcesSocket: m.kubelet.PodResourcesSocket(), VendorDir: m.vendorDir(),
		Log: slog.New(modelSlowLog{slog.NewTextHandler(&m.modelJournal, nil), &m.listGate}), OnCall: m.onCall, Timing: modelTiming(),
	}
	if opts.Timing.Grace = time.Hour; m.platform.shortGrace {
		opts.Timing.Grace = 60 * time.Millisecond
	}
	if abrupt {
		opts.Timing.Drain = 0
	}
	if m.watch != nil {
		opts.Pods = m.watch
	}
	if m.platform.cluster != nil {
		opts.DRA = draOptions(m.platform.cluster, m.draKubelet, filepath.Join(m.root, "state"))
		// No vendor hangs in these histories, and on a busy machine short deadlines would take one for hung.
		usual := timing.Default()
		opts.Timing.VendorCall, opts.Timing.ReplayAfter, opts.Timing.QuickPing, opts.Timing.Ping = usual.VendorCall, usual.ReplayAfter, usual.QuickPing, usual.Ping
	}
	m.state.Lock()
	defer m.state.Unlock()
	p, err := Start(m.config(m.setting), opts)
	if m.must(err); err != nil {
		return
	}
	p.SetLabels(m.setting.labels())
	p.SetFacts(m.facts(), "")
	m.proxies++
	m.removed = ""
	m.window.removed = ""
	m.proxy.Store(p)
}

func (m *modelNode) facts() map[string]rename.Facts {
	facts := map[string]rename.Facts{}
	for _, c := range modelCards {
		f := rename.Facts{MemoryMiB: int64(c.gib) << 10}
		if strings.HasPrefix(c.id, "MIG-") {
			f.Parent = "GPU-split"
		}
		if m.exists(c) {
			facts[c.id] = f
		}
	}
	return facts
}

func (m *modelNode) stopProxy() {
	m.polling.Lock()
	p := m.proxy.Swap(nil)
	m.polling.Unlock()
	if p == nil {
		return
	}
	if m.pausedInProxy {
		m.endFault(modelPause) // Close waits for the handler
	}
	p.Close()
}

// killProxy stops the proxy and leaves its sockets behind, as SIGKILL does.
func (m *modelNode) killProxy() {
	sockets, _ := filepath.Glob(filepath.Join(m.kubelet.PluginDir(), "share-proxy-*"))
	for _, dir := range []string{m.draKubelet.RegistryDir, m.draKubelet.PluginDir} {
		more, _ := filepath.Glob(filepath.Join(dir, "*.sock"))
		sockets = append(sockets, more...)
	}
	m.stopProxy()
	for _, path := range append(sockets, filepath.Join(m.vendorDir(), api.KubeletSocket)) {
		m.must(leaveDeadSocket(path, filepath.Join(m.root, "dead.sock")))
	}
}

// leaveDeadSocket makes the socket elsewhere first, so that nobody connects to it.
func leaveDeadSocket(path, scratch string) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: scratch})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	return errors.Join(listener.Close(), os.Rename(scratch, path))
}

// pollNow returns when the proxy has read the holds.
func (m *modelNode) pollNow() {
	m.polling.Lock()
	defer m.polling.Unlock()
	if p := m.proxy.Load(); p != nil {
		p.frontEnd.Holds.Refresh(context.Background())
	}
}

func (m *modelNode) stopKubelet() {
	m.kubelet.Stop()
	for name, r := range m.kubelet.State().Resources {
		m.listsAtStop[name] = r.Lists
	}
}

// change gives the proxy a setting that differs in its config or in its labels.
func (m *modelNode) change(next modelSetting) {
	m.notef("labels %v, config %s", next.labels(), next.yaml())
	m.state.Lock()
	m.inForce, m.window.settings = []modelSetting{m.setting, next}, append(m.window.settings, next)
	m.state.Unlock()
	if p := m.proxy.Load(); p != nil && next.yaml() == m.setting.yaml() {
		p.SetLabels(next.labels())
	} else if p != nil && p.SetConfig(m.config(next)) != nil {
		m.notef("the config was refused")
		m.tally.add("config refused")
		next = m.setting
	}
	m.previous, m.setting = m.setting, next
	m.state.Lock()
	m.inForce = []modelSetting{next}
	m.state.Unlock()
}

// fault calls begin now and end after some steps, unless that fault is on already.
func (m *modelNode) fault(name string, steps int, begin, end func()) {
	if m.faults[name] == nil {
		m.faults[name] = &modelFault{steps, end}
		begin()
	}
}

func (m *modelNode) endFault(name string) {
	if f := m.faults[name]; f != nil {
		m.notef("end of %s", name)
		delete(m.faults, name)
		f.end()
	}
}

// age ends the faults that have had their steps.
func (m *modelNode) age() {
	for _, name := range slices.Sorted(maps.Keys(m.faults)) {
		if f := m.faults[name]; f != nil {
			if f.steps--; f.steps < 0 {
				m.endFault(name)
			}
		}
	}
}

// listed returns the card as its vendor has it now.
func (m *modelNode) listed(c modelCard) (healthy, present bool) {
	for _, d := range m.vendors[c.vendor].State().Resources[c.resource].Devices {
		if d.ID == c.id {
			return d.Health == "", true
		}
	}
	return false, false
}

func (m *modelNode) exists(c modelCard) bool { return c.id != modelPartitions[1-m.partition].id }

// setCard changes every share of a card at once.
func (m *modelNode) setCard(c modelCard, present bool, health string) {
	if !m.exists(c) {
		return
	}
	v := m.vendors[c.vendor]
	devices := slices.Clone(v.State().Resources[c.resource].Devices)
	for _, share := range c.shares() {
		if devices = slices.DeleteFunc(devices, func(d fakevendor.Device) bool { return d.ID == share.id }); present {
			devices = append(devices, fakevendor.Device{ID: share.id, NUMA: share.numa, Health: health})
		}
	}
	v.SetDevices(c.resource, devices...)
}
