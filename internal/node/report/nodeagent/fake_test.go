package nodeagent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// world is an API server with one Node, and a proxy, around an agent. It uses no sockets, so that
// its tests can run on synctest's clock.
type world struct {
	*testing.T
	agent *Agent
	log   *testkit.Log

	mu      sync.Mutex
	node    corev1.Node
	version int
	watcher wait.Bell
	// refuse gives the status code for a method; -1 is no connection.
	refuse  map[string]int
	patches int
	// refuseCounts is the status code for only those patches that change a count.
	refuseCounts int
	// refuseLabel is a label that no patch may change, as under a policy that does not know it.
	refuseLabel string
	events      []corev1.Event
	snap        core.Snapshot
	changed     chan struct{}
	labels      map[string]string
	cordon      []string

	// problemsMu is taken after mu, so that want can read the problems.
	problemsMu sync.Mutex
	bySubject  map[string]string
}

func inWorld(t *testing.T, test func(*world)) {
	beforeRun(t, func(w *world) {
		go w.agent.Run(w.Context(), w)
		synctest.Wait()
		test(w)
	})
}

// beforeRun is inWorld with an agent that does not run yet.
func beforeRun(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, log: testkit.NewLog(t), watcher: wait.NewBell(), refuse: map[string]int{}, changed: make(chan struct{})}
		w.node.Labels, w.node.Annotations = map[string]string{"pool": "ci"}, map[string]string{"theirs": "x"}
		w.node.Status.Capacity, w.node.Status.Allocatable = corev1.ResourceList{}, corev1.ResourceList{}
		w.snap = core.Snapshot{Config: config.Default(), Plan: replicas.New(nil)}
		w.node.APIVersion, w.node.Kind = "v1", "Node"
		w.bySubject = map[string]string{}
		api, err := kubeapi.NewClient(rest.Config{
			Host:          "api.invalid",
			Transport:     w,
			ContentConfig: rest.ContentConfig{ContentType: "application/json"},
		})
		testkit.Must(t, err)
		w.agent = New(api, "n", slog.New(slog.NewTextHandler(w.log, nil)))
		test(w)
	})
}

// do changes the world, and lets the agent react.
func (w *world) do(change func()) {
	w.mu.Lock()
	change()
	w.version++
	w.watcher.Ring()
	close(w.changed)
	w.changed = make(chan struct{})
	w.mu.Unlock()
	synctest.Wait()
}

// offer makes the proxy list one card under a name.
func (w *world) offer(name string, slots, admittable int) {
	w.do(func() {
		w.snap.Devices = []rename.Assignment{{Device: rename.Device{ID: "a"}, Offers: []config.Offer{{Name: name, Replicas: slots}}}}
		w.snap.Plan = replicas.New(w.snap.Devices)
		w.snap.Vendors, w.snap.Admittable = map[string]bool{"nvidia.com/gpu": true}, map[string]int{name: admittable}
	})
}

func (w *world) Snapshot() core.Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	snap := w.snap
	snap.Changed, snap.Updated, snap.Labels = w.changed, w.changed, w.labels
	return snap
}

func (w *world) SetLabels(labels map[string]string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.labels = labels
}

func (w *world) SetCordon(entries []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cordon = entries
}

// SetChangingProblem does what the proxy does: it logs a new problem, and announces its start and its end.
func (w *world) SetChangingProblem(subject string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.problemsMu.Lock()
	defer w.problemsMu.Unlock()
	_, had := w.bySubject[subject]
	delete(w.bySubject, subject)
	if err != nil {
		w.bySubject[subject] = err.Error()
	}
	if err != nil && !had {
		_, _ = fmt.Fprintln(w.log, "WARN", err)
	}
	if had != (err != nil) {
		close(w.changed)
		w.changed = make(chan struct{})
	}
}

func (w *world) problems() []string {
	w.problemsMu.Lock()
	defer w.problemsMu.Unlock()
	return slices.Sorted(maps.Values(w.bySubject))
}

func (w *world) want(what string, got func() string, want string) {
	w.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := got(); got != want {
		w.Fatalf("%s:\ngot  %s\nwant %s", what, got, want)
	}
}

func (w *world) counts() string {
	text := map[string]string{}
	for name, capacity := range w.node.Status.Capacity {
		allocatable := w.node.Status.Allocatable[name]
		text[string(name)] = fmt.Sprintf("%d/%d", allocatable.Value(), capacity.Value())
	}
	return fmt.Sprint(text)
}

func (w *world) RoundTrip(req *http.Request) (*http.Response, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	header := http.Header{"Content-Type": {"application/json"}}
	answer := func(code int, body string) *http.Response {
		return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(strings.NewReader(body))}
	}
	if req.Method == http.MethodPatch {
		w.patches++
	}
	refusal := func(code int) *http.Response {
		return answer(code, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "message": "no"}`, code))
	}
	if code := w.refuse[req.Method]; code < 0 {
		return nil, errors.New("connection refused")
	} else if code > 0 {
		return refusal(code), nil
	}
	switch req.Method + " " + strings.TrimPrefix(req.URL.Path, "/") + " " + req.URL.Query().Get("fieldSelector") {
	case "GET api/v1/nodes metadata.name=n":
		events, out := io.Pipe()
		go w.stream(req.Context(), out)
		return &http.Response{StatusCode: http.StatusOK, Header: header, Body: events}, nil
	case "POST api/v1/namespaces/default/events ":
		w.events = append(w.events, corev1.Event{})
		_ = json.NewDecoder(req.Body).Decode(&w.events[len(w.events)-1])
		return answer(http.StatusCreated, `{"apiVersion": "v1", "kind": "Event"}`), nil
	case "PATCH api/v1/nodes/n/status ":
		var p patch
		_ = json.NewDecoder(req.Body).Decode(&p)
		if w.refuseCounts != 0 && len(p.Status.Allocatable) > 0 {
			return refusal(w.refuseCounts), nil
		}
		if _, changes := p.Metadata.Labels[w.refuseLabel]; changes {
			return refusal(http.StatusForbidden), nil
		}
		apply(w.node.Labels, p.Metadata.Labels, strings.Clone)
		apply(w.node.Annotations, p.Metadata.Annotations, strings.Clone)
		apply(w.node.Status.Capacity, p.Status.Capacity, resource.MustParse)
		apply(w.node.Status.Allocatable, p.Status.Allocatable, resource.MustParse)
		w.version++
		w.watcher.Ring()
	case "GET api/v1/nodes/n ":
	default:
		w.Errorf("unexpected request: %s %s", req.Method, req.URL)
	}
	return answer(http.StatusOK, w.encodeNode()), nil
}

func apply[K ~string, V string | resource.Quantity](to map[K]V, c changes, parse func(string) V) {
	maps.DeleteFunc(to, func(key K, _ V) bool { _, changed := c[string(key)]; return changed })
	for key, value := range c {
		if value != nil {
			to[K(key)] = parse(*value)
		}
	}
}

func (w *world) encodeNode() string {
	w.node.ResourceVersion = strconv.Itoa(w.version)
	data, _ := json.Marshal(w.node)
	return string(data)
}

func (w *world) stream(ctx context.Context, out *io.PipeWriter) {
	defer func() { _ = out.Close() }()
	for {
		w.mu.Lock()
		node, down := w.encodeNode(), w.refuse[http.MethodGet] != 0
		w.mu.Unlock()
		if down {
			return
		}
		_, _ = fmt.Fprintf(out, `{"type": "MODIFIED", "object": %s}`, node)
		select {
		case <-w.watcher:
		case <-ctx.Done():
			return
		}
	}
}
