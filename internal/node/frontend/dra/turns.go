package dra

import "sync"

// claimTurns lets one call at a time work on a claim. Pods that share a claim prepare it at once.
type claimTurns struct {
	// busy has, by UID, a channel that is closed at the end of the present turn.
	busy sync.Map
}

// take waits for the claim's turn, and returns the function that ends it.
func (t *claimTurns) take(uid string) (done func()) {
	mine := make(chan struct{})
	for {
		other, taken := t.busy.LoadOrStore(uid, mine)
		if !taken {
			return func() {
				t.busy.Delete(uid)
				close(mine)
			}
		}
		<-other.(chan struct{})
	}
}
