package node

import (
	"context"

	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
)

// reportRead sets or clears the problem that the Node cannot be read.
func reportRead(p Proxy, err error) {
	p.SetChangingProblem("node read", kubeapi.Explain("read the Node, so its labels stay as last seen", err))
}

// reportPatch sets or clears the problem that the Node cannot be patched, unless the caller gave up.
// The summary's patches must not report here: the summary counts problems, so each would cause the next.
func reportPatch(ctx context.Context, p Proxy, err error) {
	const task = "patch the Node's status, so its labels and annotations stay as they are " +
		"and the scheduler learns counts from the kubelet, up to 10 s late"
	if ctx.Err() == nil {
		p.SetChangingProblem("node patch", kubeapi.Explain(task, err))
	}
}
