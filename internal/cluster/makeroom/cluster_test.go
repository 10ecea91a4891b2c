package makeroom

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving/reservingtest"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// fakeCluster gives the command a fake API server. At each look, its scheduler and kubelets do what is due.
type fakeCluster struct {
	*reservingtest.API
	t *testing.T
	// looked, if set, is called after each look at the watch, and may change what that shows.
	looked func(*inventory.Cluster)
	// halted stops the scheduler.
	halted bool
	// stalled is set once the watch has stopped for good.
	stalled bool
}

func (c *fakeCluster) pod(name string) *rt.Pod {
	if i := slices.IndexFunc(c.Pods, func(p *rt.Pod) bool { return p.Name == name }); i >= 0 {
		return c.Pods[i]
	}
	return nil
}

// writes returns those that were kept, except Events, as "node/a" or "eviction/one".
func (c *fakeCluster) writes() (names []string) {
	for _, w := range c.Writes {
		if w.Kind != reservingtest.Event {
			names = append(names, nameOf(w))
		}
	}
	return names
}

func nameOf(w reservingtest.Write) string { return fmt.Sprint(w.Kind, "/", w.Name) }

// afterWrite calls do once, when that many of [fakeCluster.writes] have been made.
func (c *fakeCluster) afterWrite(count int, do func()) {
	c.After = func(reservingtest.Write) error {
		if len(c.writes()) == count {
			c.After = nil
			do()
		}
		return nil
	}
}

// advance ends each grace period after a second, and binds the newest pods first, as a replacement would have it.
func (c *fakeCluster) advance() {
	c.Now = time.Now()
	for _, p := range slices.Backward(slices.Clone(c.Pods)) {
		switch {
		case p.DeletionTimestamp != nil && time.Until(p.DeletionTimestamp.Time) <= 29*time.Second:
			c.Remove(p)
		case p.Spec.NodeName == "" && len(p.Spec.SchedulingGates) == 0 && !c.halted && len(c.Feasible(p)) > 0:
			c.Bind(p, c.Feasible(p)[0])
		}
	}
}

func (c *fakeCluster) Snapshot(...inventory.Kind) *inventory.Cluster {
	c.advance()
	cluster := c.API.Snapshot()
	if c.looked != nil {
		c.looked(cluster)
	}
	return cluster
}

func (c *fakeCluster) stall() {
	c.FreezeWatch()
	c.stalled = true
}

func (c *fakeCluster) AwaitNode(ctx context.Context, _, _ string) error {
	if c.stalled {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (c *fakeCluster) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return c.Executor().Core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (c *fakeCluster) Watch(context.Context) (*reserving.Executor, func(), error) {
	executor := c.Executor()
	executor.Inventory = c
	return executor, func() {}, nil
}
