package nodeagent

import (
	"context"

	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
)

// reportRead sets or clears the problem that the Node cannot be read.
func reportRead(p Proxy, err error) {
	p.SetChangingProblem("node read", kubeapi.Explain("read the Node, so its labels stay as last seen", err))
}

// patchReporter sets and clears the problem that the Node cannot be patched, for one publisher.
// The summary must not have one: it counts problems, so each of its patches would cause the next.
type patchReporter struct {
	// failure is that of the publisher's last patch.
	failure error
}

// report takes the outcome of a patch, unless the caller gave up on it.
func (r *patchReporter) report(ctx context.Context, p Proxy, err error) {
	const task = "patch the Node's status, so its labels and annotations stay as they are " +
		"and the scheduler learns counts from the kubelet, up to 10 s late"
	if ctx.Err() == nil {
		r.failure = err
		p.SetChangingProblem("node patch", kubeapi.Explain(task, err))
	}
}

// nothingToPatch clears a failure that no retry will clear, because the Node has come right by itself.
// A denial stays, since the next patch would meet it again.
func (r *patchReporter) nothingToPatch(ctx context.Context, p Proxy) {
	if r.failure != nil && !kubeapi.Denied(r.failure) {
		r.report(ctx, p, nil)
	}
}
