package nodeagent

import (
	"cmp"
	"context"
	"sync"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
)

// reportRead sets or clears the problem that the Node cannot be read.
func reportRead(p Proxy, err error) {
	p.SetChangingProblem("node read", kubeapi.Explain("read the Node, so its labels stay as last seen", err))
}

// purpose says what a patch of the Node is for.
type purpose string

// The summary is not among them: it counts problems, so each of its patches would cause the next.
const (
	forCounts     purpose = "counts"
	forTags       purpose = "tags"
	forLimitLabel purpose = "memory limit label"
)

// patchProblem is the one problem that the Node cannot be patched. It lasts while any publisher fails.
// The zero value is ready to use.
type patchProblem struct {
	mu sync.Mutex
	// failing has the error of each publisher that still has a patch to make.
	failing map[purpose]error
	// denial is that of a patch which is no longer needed. It stays until any patch succeeds.
	denial error
}

// report takes the outcome of a patch, unless the caller gave up on it.
func (pp *patchProblem) report(ctx context.Context, p Proxy, what purpose, err error) {
	if ctx.Err() != nil {
		return
	}
	pp.mu.Lock()
	defer pp.mu.Unlock()
	if pp.failing == nil {
		pp.failing = map[purpose]error{}
	}
	pp.failing[what] = err
	if err == nil {
		pp.denial = nil
	}
	pp.set(p)
}

// nothingToPatch ends a failure that no retry will end, because the Node has come right by itself.
// A denial stays, since the next patch would meet it again. That of the limit label says nothing of other patches.
func (pp *patchProblem) nothingToPatch(p Proxy, what purpose) {
	pp.mu.Lock()
	defer pp.mu.Unlock()
	err := pp.failing[what]
	if err == nil {
		return
	}
	delete(pp.failing, what)
	if kubeapi.Denied(err) && what != forLimitLabel {
		pp.denial = err
	}
	pp.set(p)
}

func (pp *patchProblem) set(p Proxy) {
	const task = "patch the Node's status, so its labels and annotations stay as they are " +
		"and the scheduler learns counts from the kubelet, up to 10 s late"
	const labelTask = "change the Node's label " + api.MemoryLimitLabel + ", which no rule needs, and which the admission policy " +
		"of older manifests refuses"
	err := cmp.Or(pp.failing[forCounts], pp.failing[forTags], pp.denial)
	p.SetChangingProblem("node patch", cmp.Or(kubeapi.Explain(task, err), kubeapi.Explain(labelTask, pp.failing[forLimitLabel])))
}
