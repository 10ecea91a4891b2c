package admission

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

// modelPause is the fault that keeps an admission open while other steps go on.
const modelPause = "pause"

type modelGate struct {
	method  string // of the call whose reply it holds back
	reached wait.Bell
	open    chan struct{}
}

func (m *modelNode) onCall(call core.Call) {
	if call.Refusal != nil && call.Method == "Allocate" {
		m.tally.add("refused " + string(call.Refusal.Reason))
	} else if call.Replayed {
		m.tally.add("replayed")
	}
	if g := m.gate.Load(); g != nil && g.method == call.Method && m.gate.CompareAndSwap(g, nil) {
		g.reached.Ring()
		<-g.open
	}
}

// pauseBeforeAllocate submits a pod, and returns when the kubelet has its preference or is done with it.
func (m *modelNode) pauseBeforeAllocate(w modelWish, steps int) {
	m.holdBackReply("GetPreferredAllocation", w, steps)
}

// slowKubelet keeps the kubelet from recording a grant for several polls, perhaps behind a lagging watch.
func (m *modelNode) slowKubelet(a modelArgs) {
	if m.drain(); a.index%2 == 0 {
		m.spoilWatch(1, watchLagging)
	}
	m.holdBackReply("Allocate", a.wishes[0], 0)
	m.lookAgain()
	polls := m.kubelet.State().ListCalls + 4
	ctx, cancel := context.WithTimeout(context.Background(), 5*modelTiming().Poll) // nothing may have been granted
	defer cancel()
	_ = m.kubelet.Wait(ctx, func(s fakekubelet.State) bool { return s.ListCalls >= polls })
	m.drain()
}

// holdBackReply submits a pod, and returns when the proxy has made a reply of that method or the
// kubelet is done with the pod.
func (m *modelNode) holdBackReply(method string, w modelWish, steps int) {
	m.drain()
	g, done := &modelGate{method, wait.NewBell(), make(chan struct{})}, make(chan struct{})
	m.fault(modelPause, steps, func() {
		m.pausedInProxy = true
		m.gate.Store(g)
	}, func() {
		m.pausedInProxy = false
		m.gate.Store(nil)
		close(g.open)
	})
	m.submit(w)
	m.enqueue(func() { close(done) })
	select {
	case <-g.reached:
	case <-done:
	}
}

// pauseInAllocate submits a pod, and returns when a plugin has its Allocate or the kubelet is done with it.
func (m *modelNode) pauseInAllocate(w modelWish, v *fakevendor.Plugin, steps int) {
	m.drain()
	m.fault(modelPause, steps, func() { v.Hang(fakevendor.Allocate) }, v.Unhang)
	m.submit(w)
	ctx, done := context.WithCancel(context.Background())
	m.enqueue(done)
	_ = v.Wait(ctx, func(s fakevendor.State) bool { return s.Hanging > 0 })
}

// slowNeighbour keeps a pod in another plugin's Allocate, before or after the proxy's, while the proxy
// reads the kubelet's records. That plugin may then fail the pod.
func (m *modelNode) slowNeighbour(a modelArgs) {
	w := a.wishes[0]
	w.neighbour = 1 + a.index%len(w.containers)
	m.drain()
	if m.neighbour.OverrideAllocate(nil); a.index%5 == 0 {
		m.neighbour.OverrideAllocate(func(fakevendor.Call, *pluginapi.AllocateResponse) (*pluginapi.AllocateResponse, error) {
			return nil, errors.New("no")
		})
	}
	m.pauseInAllocate(w, m.neighbour, 1+2*a.lasts)
	if m.neighbour.State().Hanging > 0 {
		m.tally.add("waited for a neighbour")
		m.lookAgain()
	}
}

// listInAllocate makes the kubelet forget the IDs in flight, and then asks for more of that name.
func (m *modelNode) listInAllocate(a modelArgs) {
	m.drain()
	pods, _ := m.livePods()
	m.pauseInAllocate(a.wishes[0], m.vendors[a.vendor], 0)
	if names := slices.Sorted(maps.Keys(pods)); len(names) > 0 {
		_ = m.kubelet.Delete(names[a.index%len(names)])
		m.kubelet.Collect()
	}
	m.drain()
	for _, name := range m.kubelet.Forgotten() {
		if name != neighbourName {
			m.tally.add("the kubelet forgot an ID")
			pod := fakekubelet.NewPod(m.podName(), name, 1+a.lasts%2*modelFree(m.kubelet.State())[name])
			pod.NUMA = a.wishes[1].numa
			m.enqueue(func() { _ = m.admit(pod) })
		}
	}
}

// lookAgain has the proxy use the strongest evidence that it can get from the kubelet.
func (m *modelNode) lookAgain() {
	if p := m.proxy.Load(); p != nil {
		p.frontEnd.Holds.LookAgain(context.Background())
	}
}

// flap takes every card away between a pod's preference and its Allocate, and gives them back at the
// last moment, so that the reply races with the list that has its IDs again.
func (m *modelNode) flap(a modelArgs) {
	m.pauseBeforeAllocate(a.wishes[0], 0)
	hidden := m.setting
	hidden.rules[0] = modelRule{}
	for _, c := range modelCards {
		hidden.rules[0].cards = append(hidden.rules[0].cards, c.id)
	}
	if a.lasts > 0 { // one card stays, and with it the streams of its names
		hidden.rules[0].cards = slices.DeleteFunc(hidden.rules[0].cards, func(id string) bool { return id == a.card.id })
	}
	stalled := &modelGate{reached: wait.NewBell(), open: make(chan struct{})}
	if a.index%4 > 0 {
		m.listGate.Store(stalled)
	}
	m.change(hidden)
	wait.For(context.Background(), stalled.reached, modelTiming().Propagation/4) // perhaps no list changes
	m.change(m.previous)
	m.drain()
	m.listGate.Store(nil)
	close(stalled.open)
}

// modelSlowLog stalls the proxy's streams just after a list, as a full pipe behind its log would.
type modelSlowLog struct {
	slog.Handler
	gate *atomic.Pointer[modelGate]
}

func (l modelSlowLog) Handle(ctx context.Context, r slog.Record) error {
	if g := l.gate.Load(); g != nil && r.Message == "listed" {
		g.reached.Ring()
		<-g.open
	}
	return l.Handler.Handle(ctx, r)
}

// allocateBlindly is a kubelet whose list is out of date: it asks for IDs that no live pod has,
// healthy or not, and without a preference. The pod then dies.
func (m *modelNode) allocateBlindly(a modelArgs) {
	pod := fakekubelet.Pod{Name: m.podName()}
	m.enqueue(func() {
		m.openWindow(pod.Name)
		pods, s := m.livePods()
		free := map[string][]string{}
		for name, r := range s.Resources {
			for _, id := range slices.Concat(r.Unhealthy, r.Healthy) {
				if r.Connected && name != neighbourName && !slices.ContainsFunc(modelHoldsOf(pods), func(h modelHold) bool { return h.name == name && h.id == id }) {
					free[name] = append(free[name], id)
				}
			}
		}
		if len(free) == 0 {
			return
		}
		name := slices.Sorted(maps.Keys(free))[a.index%len(free)]
		ids := free[name][a.index/len(free)%len(free[name]):]
		ids = ids[:min(len(ids), 1+a.lasts)]
		client, err := m.kubelet.Client(name)
		if err != nil {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), *modelPatience)
		defer cancel()
		m.notef("  asking blindly for %s %v", name, ids)
		reply, err := client.Allocate(ctx, &pluginapi.AllocateRequest{ContainerRequests: []*pluginapi.ContainerAllocateRequest{{DevicesIds: ids}}})
		if err == nil {
			m.closeWindow(pod, fakekubelet.Admitted{Containers: []fakekubelet.Started{{
				IDs:     map[string][]string{name: ids},
				Replies: map[string]*pluginapi.ContainerAllocateResponse{name: reply.ContainerResponses[0]},
			}}})
		}
	})
}
