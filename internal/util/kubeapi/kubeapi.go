// Package kubeapi has what the proxy's clients of the API server share.
package kubeapi

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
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

// Failures remembers which tasks are failing, and logs when one starts to and when it works again.
type Failures struct {
	Log *slog.Logger

	mu     sync.Mutex
	byTask map[string]string
}

// Note records the outcome of a task, which is worded to follow "cannot".
func (f *Failures) Note(task string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before, failing := f.byTask[task]
	if err == nil {
		if failing {
			f.Log.Info("resolved", "problem", before)
		}
		delete(f.byTask, task)
		return
	}
	fix := "check that the API server can be reached from this pod"
	if Denied(err) {
		fix = "apply the RBAC rules that ship with the manifests, and run under their service account"
	} else if apierrors.IsNotFound(err) {
		fix = "set --node-name from the pod's spec.nodeName"
	}
	if f.byTask == nil {
		f.byTask = map[string]string{}
	}
	if f.byTask[task] = fmt.Sprintf("cannot %s: %v; %s", task, err, fix); !failing {
		f.Log.Warn("needs attention", "problem", f.byTask[task])
	}
}

// Problems describes the tasks that are failing.
func (f *Failures) Problems() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Values(f.byTask))
}
