package deviceplugin

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheAdmittableCountRisesOnlyToWhatTheKubeletHasHadForTheWholeDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, begun := admittable{delay: time.Second}, time.Now()
		for _, healthy := range []int{8, 2, 6} {
			a.lower(healthy)
			a.noteSent(healthy)
		}
		for i, want := range []int{2, 6} {
			<-a.due
			if got := a.raise(); got != want || time.Since(begun) != time.Duration(i+1)*time.Second {
				t.Errorf("got %d after %v, want %d", got, time.Since(begun), want)
			}
		}
		if got := a.lower(1); got != 1 || a.due != nil {
			t.Errorf("got %d, want 1 at once and no timer", got)
		}
	})
}
