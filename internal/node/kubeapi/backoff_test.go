package kubeapi

import (
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestPausesDoubleUpToHalfAMinuteAndADenialTakesAMinute(t *testing.T) {
	backoff := NewBackoff()
	limit := 200 * time.Millisecond
	for range 20 {
		if got := PauseAfter(errors.New("connection refused"), backoff); got < limit/2 || got > limit {
			t.Fatalf("paused for %v, want %v to %v", got, limit/2, limit)
		}
		if got := PauseAfter(apierrors.NewUnauthorized("no"), backoff); got != time.Minute {
			t.Fatalf("paused for %v after a denial, want a minute", got)
		}
		limit = min(2*limit, 30*time.Second)
	}
}
