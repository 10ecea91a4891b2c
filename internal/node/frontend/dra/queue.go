package dra

import (
	"context"
	"sync/atomic"

	"k8s.io/client-go/util/workqueue"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// writeQueue is the work queue of upstream's ResourceSlice controller, which has no other way to show when it writes.
// The controller's one worker calls Get, reads the devices that it was last told of, writes them, and calls Done.
// That is a round.
type writeQueue struct {
	workqueue.TypedRateLimitingInterface[string]
	// opened is closed once the controller has been told of the devices, and stopping when it is to stop.
	opened   chan struct{}
	stopping <-chan struct{}
	// inRound is set from Get to Done.
	inRound atomic.Bool
	// roundEnded is for awaitRound, and wrote for the publisher's loop, which must not miss a round while it is busy.
	roundEnded wait.Broadcast
	wrote      wait.Bell
}

func newWriteQueue(stopping <-chan struct{}) *writeQueue {
	return &writeQueue{
		TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]()),
		opened:                     make(chan struct{}),
		stopping:                   stopping,
		wrote:                      wait.NewBell(),
	}
}

// open lets the controller work. Until it has been told of the devices, it would delete the slices of the proxy before.
func (q *writeQueue) open() { close(q.opened) }

// Get starts a round.
func (q *writeQueue) Get() (pool string, shutdown bool) {
	select {
	case <-q.opened:
	case <-q.stopping:
		return "", true
	}
	pool, shutdown = q.TypedRateLimitingInterface.Get()
	q.inRound.Store(!shutdown)
	return pool, shutdown
}

// Done ends a round.
func (q *writeQueue) Done(pool string) {
	q.inRound.Store(false)
	q.TypedRateLimitingInterface.Done(pool)
	q.roundEnded.Notify()
	q.wrote.Ring()
}

// awaitRound waits for the end of the round that is under way, if there is one. Call it after
// the controller's Update: no later round can then write older devices.
func (q *writeQueue) awaitRound(ctx context.Context) error {
	ended := q.roundEnded.Next()
	if !q.inRound.Load() {
		return nil
	}
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
