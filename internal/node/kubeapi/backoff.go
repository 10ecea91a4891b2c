package kubeapi

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// NewBackoff returns the back-off for requests to the API server. Step gives the next pause: 100 to
// 200 ms at first, doubling up to 15 to 30 s. The jitter keeps thousands of nodes from returning all
// at once. To start over, make a new one.
func NewBackoff() *wait.Backoff {
	return &wait.Backoff{
		Duration: 100 * time.Millisecond,
		Factor:   2,
		Jitter:   1,
		Steps:    math.MaxInt,
		Cap:      15 * time.Second,
	}
}

// PauseAfter returns the pause after a request that failed with err: a minute if it was denied,
// and otherwise the next step of backoff.
func PauseAfter(err error, backoff *wait.Backoff) time.Duration {
	if Denied(err) {
		return time.Minute
	}
	return backoff.Step()
}
