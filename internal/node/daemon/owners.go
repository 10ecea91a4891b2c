package daemon

import (
	"context"
	"sync"

	"github.com/share-proxy/share-proxy/internal/node/report/billing"
	"github.com/share-proxy/share-proxy/internal/node/report/podwriter"
)

// reportToOwners starts the tasks that tell of each pod and each namespace, as far as the flags ask for them.
func (d *daemon) reportToOwners(ctx context.Context, tasks *sync.WaitGroup) {
	if d.PodStatus {
		d.podWriter = &podwriter.Writer{API: d.client.CoreV1(), Proxy: d.proxy, Pods: d.pods, Monitor: d.usage, StartedAt: d.startedAt}
		tasks.Go(func() { d.podWriter.Run(ctx) })
	}
	if d.PodMetrics {
		counters, err := billing.Open(d.StateDir)
		d.warnOfDamage(err)
		d.metrics.ShowBilling(counters.Totals)
		tasks.Go(func() { counters.Run(ctx, d.proxy, d.Admission.Pods, d.usage) })
	}
}
