package admission

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

type watchMode int

const (
	watchCurrent watchMode = iota
	watchLagging           // it seems to work, but shows nothing new
	watchDown
)

// fakeWatch is a Pod watch on the fake kubelet's pods.
type fakeWatch struct {
	kubelet *fakekubelet.Kubelet
	stop    func()

	mu      sync.Mutex
	mode    watchMode
	pods    core.Pods
	working bool
	changed chan struct{}
}

func startFakeWatch(kubelet *fakekubelet.Kubelet) *fakeWatch {
	w := &fakeWatch{kubelet: kubelet, changed: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.Background())
	var follower sync.WaitGroup
	follower.Go(func() {
		_ = kubelet.Wait(ctx, func(fakekubelet.State) bool { w.update(); return false }) // until stop
	})
	w.stop = func() {
		cancel()
		follower.Wait()
	}
	return w
}

func (w *fakeWatch) set(mode watchMode) {
	w.mu.Lock()
	w.mode = mode
	w.mu.Unlock()
	w.update()
}

func (w *fakeWatch) update() {
	w.mu.Lock()
	defer w.mu.Unlock()
	pods, working := w.pods, w.mode != watchDown
	if w.mode == watchCurrent {
		pods = podsOf(w.kubelet.State())
	}
	if working != w.working || !reflect.DeepEqual(pods, w.pods) {
		w.pods, w.working = pods, working
		close(w.changed)
		w.changed = make(chan struct{})
	}
}

func (w *fakeWatch) Pods() (core.Pods, bool, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pods, w.working, w.changed
}

func (w *fakeWatch) List(context.Context) (core.Pods, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mode == watchDown {
		return nil, errors.New("the API server is down")
	}
	return podsOf(w.kubelet.State()), nil
}

func podsOf(s fakekubelet.State) core.Pods {
	pods := core.Pods{}
	for finished, some := range map[bool]map[string]fakekubelet.PodState{false: s.Pods, true: s.Finished} {
		for name, p := range some {
			pod := core.Pod{Name: p.Namespace + "/" + name, Reported: !p.Admitting, Finished: finished, Requests: map[string]int{}}
			for _, c := range p.Containers {
				for resource, count := range c.Limits {
					pod.Requests[resource] += min(count, 1)
				}
			}
			pod.Peaks = peaksOf(p)
			pods[p.UID] = pod
		}
	}
	return pods
}

func peaksOf(p fakekubelet.PodState) map[string]int {
	peaks, kept := map[string]int{}, map[string]int{}
	for _, c := range p.Containers {
		for resource, count := range c.Limits {
			if _, passedOn := peaks[resource]; passedOn || c.Kind == fakekubelet.Init {
				peaks[resource] = max(peaks[resource], kept[resource]+count)
			}
			if c.Kind != fakekubelet.Init {
				kept[resource] += count
			}
		}
	}
	return peaks
}
