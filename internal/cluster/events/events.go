// Package events raises Events for the controller and for make-room. An Event's name follows from what it
// says, so a new leader that raises it again makes no second one.
package events

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/share-proxy/share-proxy/internal/lib/escape"
)

// Event is something to tell an object's owner.
type Event struct {
	About   corev1.ObjectReference
	Warning bool
	Reason  string
	Message string
	// Key tells it from the object's other Events of that reason. If it is empty, the message does.
	Key string
}

// name is the same for two Events only if they tell the same thing.
func (e Event) name() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s", e.About.UID, e.Reason, cmp.Or(e.Key, e.Message)))
	return fmt.Sprintf("%s.%.8x", strings.TrimRight(fmt.Sprintf("%.200s", e.About.Name), ".-"), sum)
}

// Recorder may be used by several goroutines, each with scopes of its own.
type Recorder struct {
	client    corev1client.EventsGetter
	component string
	mu        sync.Mutex
	// raised has the names of the Events that still hold, by scope.
	raised map[string]sets.Set[string]
}

// NewRecorder takes the name that the Events give as their source.
func NewRecorder(client corev1client.EventsGetter, component string) *Recorder {
	return &Recorder{client: client, component: component, raised: map[string]sets.Set[string]{}}
}

// Raise returns once the API server has the Event, or its namespace is being deleted.
func (r *Recorder) Raise(ctx context.Context, e Event) error { return r.create(ctx, e, nil) }

// Check has the API server judge the Event, and not keep it. A quota on Events can refuse it, for example.
func (r *Recorder) Check(ctx context.Context, e Event) error {
	return r.create(ctx, e, []string{metav1.DryRunAll})
}

func (r *Recorder) create(ctx context.Context, e Event, dryRun []string) error {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: cmp.Or(e.About.Namespace, metav1.NamespaceDefault), Name: e.name()},
		InvolvedObject: e.About,
		Type:           corev1.EventTypeNormal,
		Reason:         e.Reason,
		Message:        escape.Plain(e.Message),
		Source:         corev1.EventSource{Component: r.component},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	if e.Warning {
		event.Type = corev1.EventTypeWarning
	}
	_, err := r.client.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{DryRun: dryRun})
	if err == nil || apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return fmt.Errorf("raise the Event %s on %s: %w", e.Reason, e.About.Name, err)
}

// RaiseNew takes all the Events that hold now in a scope, which is any text, and raises those that did not at the last call.
func (r *Recorder) RaiseNew(ctx context.Context, scope string, all []Event) error {
	return r.RaiseSome(ctx, scope, all, len(all))
}

// RaiseSome is [Recorder.RaiseNew] with a bound on its calls to the API server. It leaves the other Events for its next call.
func (r *Recorder) RaiseSome(ctx context.Context, scope string, all []Event, calls int) (err error) {
	r.mu.Lock()
	before := r.raised[scope]
	r.mu.Unlock()
	raised := sets.New[string]()
	for _, e := range all {
		name := e.name()
		switch {
		case before.Has(name):
			raised.Insert(name)
		case calls > 0:
			calls--
			failure := r.Raise(ctx, e)
			if failure == nil || apierrors.IsForbidden(failure) { // one that is refused would be refused again
				raised.Insert(name)
			}
			err = errors.Join(err, failure)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.raised[scope] = raised
	if len(raised) == 0 {
		delete(r.raised, scope)
	}
	return err
}
