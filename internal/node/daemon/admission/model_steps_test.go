package admission

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	"pgregory.net/rapid"

	"github.com/share-proxy/share-proxy/pkg/rename"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

// modelStep is one thing that happens to a node, and how long the next one holds back.
type modelStep struct {
	name string
	args modelArgs
	run  func(*modelNode, modelArgs)
	then func(*modelNode)
}

// modelArgs has whatever a step may need.
type modelArgs struct {
	index, lasts, vendor int
	card                 modelCard
	wishes               [3]modelWish
	setting              modelSetting
}

const (
	modelProxyRestart = "proxy restart"
	modelCardFault    = "fault on "
	modelHang         = "hang of vendor "
)

// modelAction is a kind of step on a node of type N, and how often it is taken.
type modelAction[N any] struct {
	name   string
	weight int
	run    func(N, modelArgs)
}

var modelActions = []modelAction[*modelNode]{
	{"admit", 30, func(m *modelNode, a modelArgs) { m.submit(a.wishes[0]) }},
	{"admit several", 14, func(m *modelNode, a modelArgs) { m.submit(a.wishes[:]...) }},
	{"pause before Allocate", 10, func(m *modelNode, a modelArgs) { m.pauseBeforeAllocate(a.wishes[0], 1+a.lasts) }},
	{"pause in Allocate", 6, func(m *modelNode, a modelArgs) { m.pauseInAllocate(a.wishes[0], m.vendors[a.vendor], 1+a.lasts) }},
	{"slow neighbour", 8, (*modelNode).slowNeighbour},
	{"slow kubelet", 3, (*modelNode).slowKubelet},
	{"List in Allocate", 8, (*modelNode).listInAllocate},
	{"flap", 3, (*modelNode).flap},
	{"blind Allocate", 14, (*modelNode).allocateBlindly},
	{"delete", 26, func(m *modelNode, a modelArgs) { m.deletePod(a.index) }},
	{"finish", 6, func(m *modelNode, a modelArgs) { m.finishPod(a.index) }},
	{"replace", 16, func(m *modelNode, a modelArgs) { m.replacePod(a.index, a.lasts) }},
	{"poll", 6, func(m *modelNode, _ modelArgs) { m.pollNow() }},
	{"look again", 3, func(m *modelNode, _ modelArgs) { m.lookAgain() }},

	{"rule", 6, func(m *modelNode, a modelArgs) {
		next := m.setting
		next.rules[a.index%len(next.rules)] = a.setting.rules[0]
		m.change(next)
	}},
	{"counts", 5, func(m *modelNode, a modelArgs) {
		next := m.setting
		for i, r := range a.setting.rules {
			next.rules[i].replicas, next.rules[i].gib = r.replicas, r.gib
		}
		m.change(next)
	}},
	{"config", 3, func(m *modelNode, a modelArgs) {
		a.setting.inPool, a.setting.count = m.setting.inPool, m.setting.count
		m.change(a.setting)
	}},
	{"labels", 5, func(m *modelNode, a modelArgs) {
		next := m.setting
		next.inPool, next.count = a.setting.inPool, a.setting.count
		m.change(next)
	}},
	{"unit", 2, func(m *modelNode, _ modelArgs) {
		next := m.setting
		next.unitGiB = 3 - next.unitGiB
		m.change(next)
	}},
	{"slice size", 4, func(m *modelNode, _ modelArgs) {
		next := m.setting
		next.sliceGiB = 3 - next.sliceGiB
		m.change(next)
	}},
	{"slices of two sizes", 2, (*modelNode).mixSlices},
	{"policy", 3, func(m *modelNode, _ modelArgs) {
		next := m.setting
		next.packed = !next.packed
		m.change(next)
	}},
	{"memory under both policies", 2, (*modelNode).mixPolicies},
	{"outgrow an init container", 2, (*modelNode).outgrowInit},
	{"undo", 4, func(m *modelNode, _ modelArgs) { m.change(m.previous) }},

	{"sick card", 4, func(m *modelNode, a modelArgs) { m.spoilCard(a, true) }},
	{"lost card", 4, func(m *modelNode, a modelArgs) { m.spoilCard(a, false) }},
	{"vendor error", 2, func(m *modelNode, a modelArgs) {
		v := m.vendors[a.vendor]
		m.fault("vendor error", a.lasts, func() { v.FailAllocate(status.Error(codes.Internal, "no")) }, func() { v.FailAllocate(nil) })
	}},
	{"vendor restart", 5, func(m *modelNode, a modelArgs) {
		v := m.vendors[a.vendor]
		m.fault(fmt.Sprint("vendor restart ", a.vendor), 3*a.lasts, v.Kill, func() { m.must(v.Start()) })
	}},
	{"vendor hangs", 2, func(m *modelNode, a modelArgs) {
		v := m.vendors[a.vendor]
		m.fault(fmt.Sprint(modelHang, a.vendor), 2*a.lasts, func() { v.Hang() }, v.Unhang)
	}},
	{"repartition", 2, (*modelNode).repartition},
	{"vendor registers again", 1, func(m *modelNode, a modelArgs) { m.vendors[a.vendor].Reregister() }},

	{"outage", 2, func(m *modelNode, a modelArgs) { m.outage(3 * a.lasts) }},
	{"rate limit", 1, func(m *modelNode, a modelArgs) {
		m.fault("rate limit", 3*a.lasts, func() { m.kubelet.SetRateLimited(true) }, func() { m.kubelet.SetRateLimited(false) })
	}},
	{"garble", 2, func(m *modelNode, a modelArgs) { m.garbleCheckpoint(2 * a.lasts) }},
	{"watch lags", 3, func(m *modelNode, a modelArgs) { m.spoilWatch(4*a.lasts, watchLagging) }},
	{"watch fails", 1, func(m *modelNode, a modelArgs) { m.spoilWatch(4*a.lasts, watchDown) }},
	{"kubelet restart", 3, (*modelNode).restartKubelet},
	{"readmit", 2, func(m *modelNode, _ modelArgs) { m.readmit() }},
	{modelProxyRestart, 4, (*modelNode).restartProxy},
	{"calm", 2, func(m *modelNode, a modelArgs) { m.calm(a.index) }},
}

func modelDrawAction[N any](t *rapid.T, actions []modelAction[N]) modelAction[N] {
	var weighted []int
	for i, action := range actions {
		weighted = append(weighted, slices.Repeat([]int{i}, action.weight)...)
	}
	return actions[modelPick(t, "action", weighted...)]
}

func modelDrawArgs(t *rapid.T, drawSetting func(*rapid.T) modelSetting) modelArgs {
	return modelArgs{
		index:   modelDrawIndex(t),
		lasts:   modelPick(t, "lasts", 0, 0, 1, 2, 3),
		vendor:  modelPick(t, "vendor", modelNVIDIA, modelNVIDIA, modelIntel),
		card:    modelPick(t, "card", modelCards...),
		wishes:  [3]modelWish{modelDrawWish(t), modelDrawWish(t), modelDrawWish(t)},
		setting: drawSetting(t),
	}
}

var modelSteps = rapid.Custom(func(t *rapid.T) modelStep {
	action := modelDrawAction(t, modelActions)
	rush := func(*modelNode) {}
	return modelStep{
		name: action.name, run: action.run,
		then: modelPick(t, "then", rush, rush, (*modelNode).drain, (*modelNode).catchUp),
		args: modelDrawArgs(t, modelDrawSetting),
	}
})

// GoString is how rapid prints a step.
func (s modelStep) GoString() string { return s.name }

func (m *modelNode) apply(s modelStep) {
	m.notef("step %s", s.name)
	m.tally.add("step " + s.name)
	s.run(m, s.args)
	if m.faults[modelPause] == nil {
		s.then(m)
	}
	m.age()
}

func (m *modelNode) spoilCard(a modelArgs, present bool) {
	m.notef("on %s", a.card.id)
	m.fault(modelCardFault+a.card.hardware(), 5*a.lasts,
		func() { m.setCard(a.card, present, pluginapi.Unhealthy) },
		func() { m.setCard(a.card, true, "") })
}

// mixSlices gives out one slice, changes the size, and then asks for all that is left. By chance
// alone, slices of two sizes would seldom meet on a card.
func (m *modelNode) mixSlices(modelArgs) {
	for _, most := range []int{1, math.MaxInt} {
		next := m.setting
		next.rules[0].shared, next.sliceGiB = modelSliced, 3-next.sliceGiB
		m.change(next)
		m.catchUp()
		if free := modelFree(m.kubelet.State())[modelSliced]; free > 0 {
			pod := fakekubelet.NewPod(m.podName(), modelSliced, min(most, free))
			m.enqueue(func() { _ = m.admit(pod) })
			m.drain()
		}
	}
}

// restartKubelet is followed by some steps in which PodResources shows only some of the pods.
func (m *modelNode) restartKubelet(a modelArgs) {
	m.fault("kubelet restart", a.lasts, m.stopKubelet, func() {
		pods := slices.Sorted(maps.Keys(m.kubelet.State().Pods))
		m.fault("partial List", a.index%8,
			func() { m.kubelet.SetJustStarted(true, pods[:a.index%(len(pods)+1)]...) },
			func() { m.kubelet.SetJustStarted(false) })
		m.must(m.kubelet.Start())
	})
}

// restartProxy stops or kills the proxy. The next one may find an admission under way, and may be
// unable to read anything.
func (m *modelNode) restartProxy(a modelArgs) {
	stop := m.stopProxy
	if a.index%2 == 0 {
		stop = m.killProxy
	}
	if a.index%3 == 0 {
		m.slowNeighbour(a)
	}
	m.fault(modelProxyRestart, a.lasts/2, stop, func() {
		if a.index%5 < 2 {
			m.tally.add("started blind")
			m.outage(4)
			m.garbleCheckpoint(4)
		}
		m.startProxy(a.vendor == modelNVIDIA)
	})
}

func (m *modelNode) outage(steps int) {
	m.fault("outage", steps, func() { m.kubelet.SetOutage(true) }, func() { m.kubelet.SetOutage(false) })
}

func (m *modelNode) garbleCheckpoint(steps int) {
	m.fault("garble", steps, func() { m.must(m.kubelet.SetGarbled(true)) }, func() { m.must(m.kubelet.SetGarbled(false)) })
}

func (m *modelNode) spoilWatch(steps int, mode watchMode) {
	if m.watch != nil {
		m.fault("watch", steps, func() { m.watch.set(mode) }, func() { m.watch.set(watchCurrent) })
	}
}

// repartition stops NVIDIA's plugin, changes the MIG layout and starts the plugin again. The facts
// show the change at once, or never.
func (m *modelNode) repartition(a modelArgs) {
	v, name := m.vendors[modelNVIDIA], fmt.Sprint("vendor restart ", modelNVIDIA)
	if m.faults[name] != nil {
		return
	}
	old, next := modelPartitions[m.partition], modelPartitions[1-m.partition]
	setRemoved := func(id string) {
		m.state.Lock()
		defer m.state.Unlock()
		m.removed, m.window.removed = id, ""
	}
	m.fault(name, 3*a.lasts, func() {
		v.Kill()
		setRemoved("")
		v.RemoveResource(old.resource)
		m.partition = 1 - m.partition
		m.setCard(next, true, "")
		if p := m.proxy.Load(); p != nil && a.index%2 == 0 {
			p.SetFacts(m.facts(), "")
			setRemoved(old.id)
		} else if p != nil {
			// These facts have both layouts, so only the plugin's return shows that the old one is gone.
			both := m.facts()
			both[old.id] = rename.Facts{MemoryMiB: int64(old.gib) << 10, Parent: "GPU-split"}
			p.SetFacts(both, "")
		}
	}, func() { m.must(v.Start()) })
}
