package daemon

import (
	"context"
	"time"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

const (
	// drain is for the pods that were bound before the scheduler saw the count of 0.
	drain           = 500 * time.Millisecond
	withdrawTimeout = 2 * time.Second
)

// leave turns the scheduler away before the kubelet loses the proxy.
func (d *daemon) leave(ctx context.Context) {
	if d.agent == nil {
		return
	}
	withdrawn := d.withdraw(ctx)
	marking, cancel := context.WithTimeout(ctx, drain)
	defer cancel()
	d.agent.MarkStopped(marking, d.summarize)
	if withdrawn {
		wait.Sleep(ctx, drain)
		d.proxy.Close()
		d.withdraw(ctx) // the kubelet's own refresh may have come in between
	}
}

func (d *daemon) withdraw(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, withdrawTimeout)
	defer cancel()
	return d.agent.Withdraw(ctx, d.proxy)
}
