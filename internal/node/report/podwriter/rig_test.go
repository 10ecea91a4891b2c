package podwriter

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/usagetest"
)

// rig is a writer over a real core and monitor. It plays the API server, and the Pod watch.
type rig struct {
	*usagetest.Node
	writer *Writer
	stop   func()

	mu     sync.Mutex
	pods   core.Pods
	writes []write
	// fail is the outcome of a patch. A patch that fails with errLost has arrived all the same.
	fail error
}

type write struct {
	pod string
	at  time.Time
}

var errLost = context.DeadlineExceeded

func onNode(t *testing.T, offer string, test func(*rig)) {
	usagetest.OnNode(t, offer, func(n *usagetest.Node) {
		r := &rig{Node: n, pods: core.Pods{}}
		r.startWriter()
		defer func() { r.stop() }()
		test(r)
	})
}

func (r *rig) startWriter() {
	w := &Writer{API: api{rig: r}, Proxy: r.Core, Pods: watch{rig: r}, Monitor: r.Monitor, StartedAt: time.Now().UTC()}
	r.writer = w
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { w.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	synctest.Wait()
}

// edit changes a pod at the API server, or creates it.
func (r *rig) edit(name string, change func(*core.Pod)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pod, exists := r.pods[name]
	if !exists {
		pod = core.Pod{Name: "ns/" + name, APIUID: name, Reported: true}
	}
	change(&pod)
	r.pods = maps.Clone(r.pods)
	r.pods[name] = pod
}

// start gives a pod one slot of the first card, and a process whose PID is the slot's number plus 100.
func (r *rig) start(name string, slot int, mib int64, busy int) {
	r.edit(name, func(*core.Pod) {})
	r.Admit(name, usagetest.CardA, []int{slot})
	r.Spawn(100+slot, name)
	r.work(slot, mib, busy)
}

func (r *rig) work(slot int, mib int64, busy int) {
	r.List(meter.Use{PID: 100 + slot, Bytes: mib << 20, Busy: &busy})
}

func (r *rig) setFailure(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fail = err
}

func (r *rig) status(name string) podstatus.Pod {
	r.Helper()
	pods, _, _ := watch{rig: r}.Pods()
	got, err := podstatus.Parse(pods[name].GPUStatus, pods[name].APIUID)
	if err != nil {
		r.Fatalf("the annotation of %s: %v", name, err)
	}
	return got
}

func (r *rig) card(name string) podstatus.Card {
	r.Helper()
	return r.status(name).Cards[0]
}

func (r *rig) written() []write {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.writes)
}

func (r *rig) expectWrites(want int) {
	r.Helper()
	if got := r.written(); len(got) != want {
		r.Fatalf("%d writes, want %d: %v", len(got), want, got)
	}
}

type api struct {
	corev1client.PodInterface
	rig *rig
}

func (a api) Pods(string) corev1client.PodInterface { return a }

func (a api) Patch(_ context.Context, name string, _ types.PatchType, body []byte, _ metav1.PatchOptions, subresources ...string) (*corev1.Pod, error) {
	r := a.rig
	var patch corev1.Pod
	if err := json.Unmarshal(body, &patch); err != nil || !slices.Equal(subresources, []string{"status"}) {
		return nil, fmt.Errorf("a patch of %v: %w", subresources, err)
	}
	r.mu.Lock()
	r.writes = append(r.writes, write{pod: name, at: time.Now()})
	failure := r.fail
	r.mu.Unlock()
	if failure == nil || failure == errLost { //nolint:errorlint // the test sets this very value
		r.edit(name, func(pod *core.Pod) {
			if string(patch.UID) != pod.APIUID {
				r.Errorf("the patch of %s names the UID %q, want %q", name, patch.UID, pod.APIUID)
			}
			pod.GPUStatus = patch.Annotations[podstatus.Annotation]
		})
	}
	return &patch, failure
}

type watch struct {
	core.PodWatch
	rig *rig
}

func (w watch) Pods() (core.Pods, bool, <-chan struct{}) {
	w.rig.mu.Lock()
	defer w.rig.mu.Unlock()
	return w.rig.pods, true, nil
}
