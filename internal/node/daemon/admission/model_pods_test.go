package admission

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"pgregory.net/rapid"

	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

// modelPod is a pod that passed admission.
type modelPod struct {
	holds []modelHold
	proxy *Proxy // that granted them, or nil if it was just stopping
	// proxies is how many had been started when its admission ended.
	proxies int
	// straddled is set if a proxy started during its admission, and so may have listed without knowing of it.
	straddled bool
}

// modelWish is a pod whose names are chosen when it is submitted, from what the node has then.
type modelWish struct {
	containers []modelAsk
	numa       []int64
	// neighbour, if above 0, is the container, from 1, that also asks for another plugin's device.
	neighbour int
}

type modelAsk struct {
	kind fakekubelet.Kind
	name int // an index
	size int // 0 is all that is free
}

func modelDrawWish(t *rapid.T) (w modelWish) {
	const app, plain, sidecar = fakekubelet.App, fakekubelet.Init, fakekubelet.Sidecar
	name := modelDrawIndex(t)
	for _, kind := range modelPick(t, "shape", [][]fakekubelet.Kind{
		{app}, {app}, {app}, {app}, {app}, {app, app}, {plain}, {plain, app}, {sidecar, app}, {plain, sidecar, app},
	}...) {
		w.containers = append(w.containers, modelAsk{kind, name + modelPick(t, "other name", 0, 0, 0, 1), modelPick(t, "size", 1, 1, 1, 1, 2, 2, 3, 0)})
	}
	w.numa = modelPick(t, "NUMA", nil, nil, []int64{0}, []int64{1})
	return w
}

// modelDrawIndex draws a choice among things that only the run will show. Steps never depend on the
// node's state in any other way, so a seed always gives the same ones.
func modelDrawIndex(t *rapid.T) int { return rapid.IntRange(0, 1<<10).Draw(t, "index") }

// modelFree counts the healthy IDs that no live pod has, for each name that has some.
func modelFree(s fakekubelet.State) map[string]int {
	free := map[string]int{}
	for name, r := range s.Resources {
		ids := slices.Clone(r.Healthy)
		for _, pod := range s.Pods {
			held := pod.IDs(name)
			ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(held, id) })
		}
		if len(ids) > 0 && name != neighbourName {
			free[name] = len(ids)
		}
	}
	return free
}

// submit plays the scheduler, which judges pods that arrive together by the same state of the node.
func (m *modelNode) submit(wishes ...modelWish) {
	free := modelFree(m.kubelet.State())
	names := slices.Sorted(maps.Keys(free))
	if len(names) == 0 {
		return
	}
	for _, w := range wishes {
		pod := fakekubelet.Pod{Name: m.podName(), NUMA: w.numa}
		for i, ask := range w.containers {
			name := names[ask.name%len(names)]
			if ask.size == 0 || ask.size > free[name] {
				ask.size = free[name]
			}
			c := fakekubelet.Container{Limits: map[string]int{name: ask.size}, Sidecar: ask.kind == fakekubelet.Sidecar}
			if i+1 == w.neighbour {
				c.Limits[neighbourName] = 1
			}
			if ask.kind == fakekubelet.App {
				pod.Containers = append(pod.Containers, c)
			} else {
				pod.InitContainers = append(pod.InitContainers, c)
			}
		}
		m.enqueue(func() { _ = m.admit(pod) })
	}
}

func (m *modelNode) podName() string {
	m.submitted++
	return fmt.Sprint("pod-", m.submitted)
}

// enqueue adds to the kubelet's work, which it does one pod at a time.
func (m *modelNode) enqueue(work func()) {
	if len(m.queue) == cap(m.queue) {
		m.drain()
	}
	m.admitting.Add(1)
	m.queue <- work
}

func (m *modelNode) drain() {
	m.endFault(modelPause)
	m.admitting.Wait()
}

// admit puts a pod to the kubelet, and has the oracle judge what it got.
func (m *modelNode) admit(spec fakekubelet.Pod) error {
	p := m.openWindow(spec.Name)
	m.notef("  admitting %v", spec)
	ctx, cancel := context.WithTimeout(context.Background(), *modelPatience)
	defer cancel()
	admitted, err := m.kubelet.Admit(ctx, spec)
	if ctx.Err() != nil {
		m.must(fmt.Errorf("the admission of %s blocked the kubelet", spec.Name))
	}
	if err != nil {
		m.notef("  %v", err)
		if errors.Is(err, fakekubelet.ErrContainerStart) { // live, but its replies are unknown
			_ = m.kubelet.Delete(spec.Name)
		}
		return err
	}
	holds := m.closeWindow(spec, admitted)
	m.state.Lock()
	defer m.state.Unlock()
	m.pods[spec.Name] = modelPod{holds: holds, proxy: p, proxies: m.proxies, straddled: p != m.proxy.Load()}
	return nil
}

// modelWindow is what held during one admission.
type modelWindow struct {
	pod   string
	proxy *Proxy // at its start
	// settings are all that were in force.
	settings []modelSetting
	// removed is a device whose removal the proxy knew of all through.
	removed string
}

func (m *modelNode) openWindow(pod string) *Proxy {
	m.state.Lock()
	defer m.state.Unlock()
	m.window = modelWindow{pod: pod, proxy: m.proxy.Load(), settings: slices.Clone(m.inForce), removed: m.removed}
	return m.window.proxy
}

func (m *modelNode) closeWindow(spec fakekubelet.Pod, admitted fakekubelet.Admitted) []modelHold {
	m.state.Lock()
	window := m.window
	m.state.Unlock()
	// Whoever is live now was live all through this admission.
	others, _ := m.livePods()
	holds, err := m.judge(spec, admitted, modelHoldsOf(others), window)
	m.notef("  %s has %v", spec.Name, holds)
	m.must(err)
	return holds
}

// livePods returns the admitted pods that are live in the state that it returns too.
func (m *modelNode) livePods() (map[string]modelPod, fakekubelet.State) {
	m.state.Lock()
	defer m.state.Unlock()
	s := m.kubelet.State()
	maps.DeleteFunc(m.pods, func(name string, _ modelPod) bool { return s.Pods[name].UID == "" })
	return maps.Clone(m.pods), s
}

// deletePod may hit a pod in the middle of its admission.
func (m *modelNode) deletePod(index int) {
	if names := slices.Sorted(maps.Keys(m.kubelet.State().Pods)); len(names) > 0 {
		m.notef("deleting %s", names[index%len(names)])
		_ = m.kubelet.Delete(names[index%len(names)]) // it may just have been refused
	}
}

// finishPod ends a pod that goes on existing, and deletes the one that did so before.
func (m *modelNode) finishPod(index int) {
	s := m.kubelet.State()
	for name := range s.Finished {
		m.must(m.kubelet.Delete(name))
	}
	if names := slices.Sorted(maps.Keys(s.Pods)); len(names) > 0 {
		m.notef("finishing %s", names[index%len(names)])
		_ = m.kubelet.Finish(names[index%len(names)]) // it may just have been refused
	}
}

// replacePod asks for a dead pod's name, and more of it, before the proxy can know of the death.
func (m *modelNode) replacePod(index, more int) {
	pods, _ := m.livePods()
	names := slices.Sorted(maps.Keys(pods))
	if len(names) == 0 {
		return
	}
	old := names[index%len(names)]
	m.notef("replacing %s", old)
	_ = m.kubelet.Delete(old)
	if holds := pods[old].holds; len(holds) > 0 {
		name := holds[0].name
		pod := fakekubelet.NewPod(m.podName(), name, max(1, min(len(holds)+more, modelFree(m.kubelet.State())[name])))
		m.enqueue(func() { _ = m.admit(pod) })
	}
}

// readmit does what a restarted kubelet does. It may kill a pod whose init container's IDs are not
// healthy yet, as it would behind any plugin.
func (m *modelNode) readmit() {
	m.enqueue(func() {
		pods, _ := m.livePods()
		for name := range pods {
			if err := m.kubelet.Readmit(context.Background(), name); err == nil {
				m.tally.add("readmitted")
			} else {
				m.notef("  readmitting %s: %v", name, err)
			}
		}
	})
}
