// Package node is the proxy's dealings with its own Node object: it watches the labels, and
// publishes counts, facts and Events. None of it is on the path of an admission, and an API outage
// only leaves things as they are.
package node

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/input/facts"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/proxy"
)

// Proxy is what the agent reads from and reports to.
type Proxy interface {
	Snapshot() proxy.Snapshot
	SetLabels(map[string]string)
}

// Agent owns the proxy's view of the Node.
type Agent struct {
	api    *client
	log    *slog.Logger
	events chan event
	// countsDue and tagsDue are rung when something other than the proxy's state has changed.
	countsDue, tagsDue wait.Bell

	mu        sync.Mutex
	node      *object // nil until read
	inventory facts.Inventory
	troubles  map[string]string // by task
	leaving   bool

	// patching is held over a patch of the counts, so that an older one cannot land after Withdraw's.
	patching chan struct{}
	ours     map[string]bool // names with counts that may still need a patch
}

// New returns an agent for the named Node. An empty kubeconfig means the pod's service account.
func New(name, kubeconfig, userAgent string, log *slog.Logger) (*Agent, error) {
	api, err := newClient(name, kubeconfig, userAgent)
	if err != nil {
		return nil, err
	}
	return newAgent(api, log), nil
}

func newAgent(api *client, log *slog.Logger) *Agent {
	return &Agent{
		api: api, log: log, events: make(chan event, 16), countsDue: wait.NewBell(), tagsDue: wait.NewBell(),
		inventory: facts.Inventory{Partial: true}, troubles: map[string]string{},
		patching: make(chan struct{}, 1), ours: map[string]bool{},
	}
}

// Run works until ctx ends.
func (a *Agent) Run(ctx context.Context, p Proxy) {
	var tasks sync.WaitGroup
	tasks.Go(func() { a.watchLabels(ctx, p) })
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
func (a *Agent) Problems() (problems []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, task := range []string{taskRead, taskWrite} {
		if text := a.troubles[task]; text != "" {
			problems = append(problems, text)
		}
	}
	return problems
}

func (a *Agent) watchLabels(ctx context.Context, p Proxy) {
	var labels map[string]string
	var heard bool
	see := func(node *object) {
		if !heard || !maps.Equal(labels, node.Metadata.Labels) {
			labels, heard = node.Metadata.Labels, true
			p.SetLabels(labels)
		}
	}
	var pause backoff
	for {
		// A watch is silent about a Node that does not exist; a read says so.
		begun := time.Now()
		node, err := a.api.get(ctx)
		if err == nil {
			a.observe(node, true)
			see(node)
			err = a.api.watch(ctx, 5*time.Minute+rand.N(5*time.Minute), func(node *object) {
				a.note(taskRead, nil)
				a.observe(node, false)
				see(node)
			})
		}
		if ctx.Err() != nil {
			return
		}
		if time.Since(begun) > time.Minute {
			pause = 0
		} else {
			a.note(taskRead, err)
		}
		if !wait.Sleep(ctx, pause.next()) {
			return
		}
	}
}

// observe keeps the newest of what the watch and the patches have returned, unless reset is set.
func (a *Agent) observe(node *object, reset bool) {
	version := func(o *object) uint64 {
		n, _ := strconv.ParseUint(o.Metadata.ResourceVersion, 10, 64)
		return n
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if reset || a.node == nil || version(node) >= version(a.node) {
		a.node = node
		a.countsDue.Ring()
		a.tagsDue.Ring()
	}
}

// write applies a patch, and returns the Node as it is then.
func (a *Agent) write(ctx context.Context, p patch) (*object, error) {
	node, err := a.api.patch(ctx, p)
	if ctx.Err() == nil {
		a.note(taskWrite, err)
	}
	if err == nil {
		a.observe(node, false)
	}
	return node, err
}

const (
	taskRead  = "read the Node, so its labels stay as last seen"
	taskWrite = "patch the Node's status, so its tags stay as they are and the scheduler learns counts from the kubelet, up to 10 s late"
	taskEvent = "create an Event"
)

// note logs when a task starts to fail, and when it works again.
func (a *Agent) note(task string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	failing := a.troubles[task] != ""
	if err == nil {
		if failing {
			a.log.Info("resolved", "problem", a.troubles[task])
		}
		delete(a.troubles, task)
		return
	}
	fix := "check that the API server can be reached from this pod"
	if denied(err) {
		fix = "apply the RBAC rules that ship with the manifests, and run under their service account"
	} else if codeOf(err) == http.StatusNotFound {
		fix = "set --node-name from the pod's spec.nodeName"
	}
	if a.troubles[task] = fmt.Sprintf("cannot %s: %v; %s", task, err, fix); !failing {
		a.log.Warn("needs attention", "problem", a.troubles[task])
	}
}

// backoff is jittered, so that thousands of nodes do not return to an API server in step.
type backoff time.Duration

func (b *backoff) next() time.Duration {
	d := min(max(2*time.Duration(*b), 200*time.Millisecond), 30*time.Second)
	*b = backoff(d)
	return d/2 + rand.N(d/2)
}

// after returns how long to wait after a failed write.
func (b *backoff) after(err error) time.Duration {
	if denied(err) {
		return time.Minute
	}
	return b.next()
}
