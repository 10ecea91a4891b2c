// Package kubeapi has what the proxy's clients of the API server share.
package kubeapi

import (
	"fmt"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// CallTimeout is the deadline of a request that is not a watch.
const CallTimeout = 10 * time.Second

// Denied reports whether trying again soon is pointless. Admission policies deny as invalid.
func Denied(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err)
}

// Backoff is jittered, so that thousands of nodes do not return to an API server in step.
// The zero value is ready to use.
type Backoff time.Duration

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	d := min(max(2*time.Duration(*b), 200*time.Millisecond), 30*time.Second)
	*b = Backoff(d)
	return d/2 + rand.N(d/2)
}

// After returns the pause after a request that failed with err.
func (b *Backoff) After(err error) time.Duration {
	if Denied(err) {
		return time.Minute
	}
	return b.Next()
}

// Explain adds the likely fix to the error of a task, which is worded to follow "cannot". It returns nil for nil.
func Explain(task string, err error) error {
	if err == nil {
		return nil
	}
	fix := "check that the API server can be reached from this pod"
	if Denied(err) {
		fix = "apply the RBAC rules that ship with the manifests, and run under their service account"
	} else if apierrors.IsNotFound(err) {
		fix = "set --node-name from the pod's spec.nodeName"
	}
	return fmt.Errorf("cannot %s: %w; %s", task, err, fix)
}
