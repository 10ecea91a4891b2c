package dra

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

// startAwaiting returns a channel that gets the outcome of awaitRound, once that has returned or blocked.
func startAwaiting(ctx context.Context, q *writeQueue) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- q.awaitRound(ctx) }()
	synctest.Wait()
	return outcome
}

func TestOnlyTheRoundUnderWayIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newWriteQueue(nil)
		defer q.ShutDown()
		q.open()
		q.Add("node")
		if len(startAwaiting(t.Context(), q)) == 0 {
			t.Fatal("it waits for a round that has not begun")
		}

		q.Get()
		outcome := startAwaiting(t.Context(), q)
		if len(outcome) > 0 {
			t.Fatal("it returned during a round")
		}
		q.Add("node")
		q.Done("node")
		q.Get() // a controller that fails can go from one round to the next without end
		if err := <-outcome; err != nil {
			t.Errorf("after the round it gave %v", err)
		}
	})
}

func TestAWaitThatIsCutShortIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newWriteQueue(nil)
		defer q.ShutDown()
		q.open()
		q.Add("node")
		q.Get()
		ctx, cancel := context.WithCancel(t.Context())
		outcome := startAwaiting(ctx, q)
		cancel()
		if err := <-outcome; !errors.Is(err, context.Canceled) {
			t.Errorf("it gave %v", err)
		}
	})
}

func TestAControllerThatWasToldNothingGetsNoWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopping := make(chan struct{})
		q := newWriteQueue(stopping)
		defer q.ShutDown()
		q.Add("node")
		shutdown := make(chan bool)
		go func() {
			_, stopped := q.Get()
			shutdown <- stopped
		}()
		synctest.Wait()
		close(stopping)
		if !<-shutdown {
			t.Error("it got work")
		}
	})
}
