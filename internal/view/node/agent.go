// Package node is the proxy's dealings with its own Node object: it watches the labels and the
// cordon, and publishes counts, facts, a summary and Events. None of it is on the path of an
// admission, and an API outage only leaves things as they are.
package node

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/input/facts"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

const (
	taskRead  = "read the Node, so its labels stay as last seen"
	taskWrite = "patch the Node's status, so its labels and annotations stay as they are and the scheduler learns counts from the kubelet, up to 10 s late"
)

// Proxy is what the agent reads from and reports to.
type Proxy interface {
	Snapshot() core.Snapshot
	SetLabels(map[string]string)
	SetCordon(entries []string)
}

// Agent owns the proxy's view of the Node.
type Agent struct {
	api    *kubeapi.Client
	name   string
	events chan *corev1.Event
	// A lost Event is logged, but is no lasting problem.
	failures, eventFailures kubeapi.Failures
	// These are rung when something other than the proxy's state has changed.
	countsDue, tagsDue, summaryDue wait.Bell

	mu        sync.Mutex
	node      *corev1.Node // nil until read
	inventory facts.Inventory
	leaving   bool
	// summaryRefused is set while the summary may not be written.
	summaryRefused error

	// summarizing is held over a patch of the summary, so that an older one cannot land after the last.
	summarizing chan struct{}
	// patching is held over a patch of the counts, so that an older one cannot land after Withdraw's.
	patching chan struct{}
	ours     map[string]bool // names with counts that may still need a patch
}

// New returns an agent for the named Node.
func New(api *kubeapi.Client, name string, log *slog.Logger) *Agent {
	return &Agent{
		api: api, name: name, events: make(chan *corev1.Event, 256), countsDue: wait.NewBell(), tagsDue: wait.NewBell(),
		failures: kubeapi.Failures{Log: log}, eventFailures: kubeapi.Failures{Log: log},
		inventory: facts.Inventory{Partial: true}, patching: make(chan struct{}, 1), ours: map[string]bool{},
		summarizing: make(chan struct{}, 1), summaryDue: wait.NewBell(),
	}
}

// Run works until ctx ends.
func (a *Agent) Run(ctx context.Context, p Proxy) {
	var tasks sync.WaitGroup
	tasks.Go(func() { a.watchNode(ctx, p) })
	tasks.Go(func() { a.publishCounts(ctx, p) })
	tasks.Go(func() { a.publishTags(ctx, p) })
	tasks.Go(func() { a.sendEvents(ctx) })
	tasks.Wait()
}

// SetInventory gives the hardware to tag the Node with.
func (a *Agent) SetInventory(inventory facts.Inventory) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inventory = inventory
	a.tagsDue.Ring()
}

// Problems says what the agent cannot do now.
func (a *Agent) Problems() []string { return a.failures.Problems() }

// ReadCordon asks for the Node's cordon once, and does not wait long.
func (a *Agent) ReadCordon(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	node, err := a.api.Nodes.Get(ctx, a.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return cordon.Split(node.Annotations[cordon.Annotation]), nil
}

// watchNode reads the Node and then watches it, again and again. An informer would need the
// permission to list Nodes, which the proxy does not have.
func (a *Agent) watchNode(ctx context.Context, p Proxy) {
	var labels map[string]string
	var cordoned string
	var heard bool
	see := func(node *corev1.Node, reset bool) {
		a.observe(node, reset)
		if value := node.Annotations[cordon.Annotation]; !heard || value != cordoned {
			cordoned = value
			p.SetCordon(cordon.Split(value))
		}
		if !heard || !maps.Equal(labels, node.Labels) {
			labels, heard = node.Labels, true
			p.SetLabels(labels)
		}
	}
	var pause kubeapi.Backoff
	for {
		begun := time.Now()
		err := a.follow(ctx, see)
		if ctx.Err() != nil {
			return
		}
		if time.Since(begun) > time.Minute {
			pause = 0
		} else {
			a.failures.Note(taskRead, err)
		}
		if !wait.Sleep(ctx, pause.Next()) {
			return
		}
	}
}

// follow passes on the Node as it is now and then every change, for some minutes.
func (a *Agent) follow(ctx context.Context, see func(node *corev1.Node, reset bool)) error {
	// A watch is silent about a Node that does not exist; a read says so.
	read, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	node, err := a.api.Nodes.Get(read, a.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	see(node, true)

	length := 5*time.Minute + rand.N(5*time.Minute)
	ctx, cancel = context.WithTimeout(ctx, length+kubeapi.CallTimeout)
	defer cancel()
	events, err := a.api.Nodes.Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, a.name).String(), TimeoutSeconds: new(int64(length.Seconds())),
	})
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		} else if node, ok := event.Object.(*corev1.Node); ok && event.Type != watch.Deleted {
			a.failures.Note(taskRead, nil)
			see(node, false)
		}
	}
	return nil
}

// observe keeps the newest of what the watch and the patches have returned, unless reset is set.
func (a *Agent) observe(node *corev1.Node, reset bool) {
	version := func(o *corev1.Node) uint64 {
		n, _ := strconv.ParseUint(o.ResourceVersion, 10, 64)
		return n
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if reset || a.node == nil || version(node) >= version(a.node) {
		a.node = node
		a.countsDue.Ring()
		a.tagsDue.Ring()
		a.summaryDue.Ring()
	}
}

// write is [Agent.send] for a patch whose failure is a problem.
func (a *Agent) write(ctx context.Context, p patch) (*corev1.Node, error) {
	node, err := a.send(ctx, p)
	if ctx.Err() == nil {
		a.failures.Note(taskWrite, err)
	}
	return node, err
}

// send applies a patch, and returns the Node as it is then. It goes through the status, which takes
// labels and annotations too but never the spec.
func (a *Agent) send(ctx context.Context, p patch) (*corev1.Node, error) {
	body, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	call, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	node, err := a.api.Nodes.Patch(call, a.name, types.MergePatchType, body, metav1.PatchOptions{}, "status")
	if err == nil {
		a.observe(node, false)
	}
	return node, err
}
