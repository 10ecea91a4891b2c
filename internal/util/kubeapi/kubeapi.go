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
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// CallTimeout is the deadline of a request that is not a watch.
const CallTimeout = 10 * time.Second

// NewClient returns a client of the core API group. An empty kubeconfig means the pod's service account.
func NewClient(kubeconfig, userAgent string) (corev1client.CoreV1Interface, error) {
	cfg, err := rest.InClusterConfig()
	if kubeconfig != "" {
		rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
		cfg, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	}
	if err != nil {
		return nil, fmt.Errorf("--node-name needs the API server, but there are no credentials for it: %w; "+
			"mount a service account token or give --kubeconfig, or use --node-label in place of --node-name", err)
	}
	// Each caller makes one request at a time and backs off. The client's own limit of 5 a second
	// would hold back a count that the scheduler needs at once.
	cfg.UserAgent, cfg.QPS = userAgent, -1
	client, err := corev1client.NewForConfig(cfg)
	if err != nil {
		return nil, fmt.Errorf("use the credentials for the API server: %w", err)
	}
	return client, nil
}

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
