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
			time.Sleep(time.Millisecond)
		}
		for i, want := range []int{2, 2, 6} {
			<-a.due
			if got := a.raise(); got != want || time.Since(begun) != time.Second+time.Duration(i)*time.Millisecond {
				t.Errorf("got %d after %v, want %d", got, time.Since(begun), want)
			}
		}
		if got := a.lower(1); got != 1 || a.due != nil {
			t.Errorf("got %d, want 1 at once and no timer", got)
		}
	})
}
