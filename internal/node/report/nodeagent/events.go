package nodeagent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
)

const (
	// maxQueuedEvents bounds the memory that an API outage can cost. Later Events are dropped.
	maxQueuedEvents = 256
	maxEventMessage = 1024
)

// Warn raises an Event on the Node. It never blocks; the log has the same news if the Event is lost.
func (a *Agent) Warn(reason, message string) {
	node := corev1.ObjectReference{
		APIVersion: "v1",
		Kind:       "Node",
		Name:       a.client.name,
		// The kubelet gives a Node's name as its UID, and kubectl describe looks for that.
		UID: types.UID(a.client.name),
	}
	a.events.add(node, reason, message)
}

// WarnPod is [Agent.Warn] for a pod, given as namespace/name. One whose name is not known gets no Event.
func (a *Agent) WarnPod(pod, uid, reason, message string) {
	namespace, name, known := strings.Cut(pod, "/")
	if !known {
		return
	}
	about := corev1.ObjectReference{
		APIVersion: "v1",
		Kind:       "Pod",
		Namespace:  namespace,
		Name:       name,
		UID:        types.UID(uid),
	}
	a.events.add(about, reason, message)
}

// eventSender creates one Event for each warning, in order. client-go's EventBroadcaster would not do:
// it merges repeats by a patch, which the RBAC does not allow, and gives up two minutes into an outage.
type eventSender struct {
	api   corev1client.EventsGetter
	host  string
	log   *slog.Logger
	queue workqueue.TypedInterface[*corev1.Event]

	mu sync.Mutex
	// failure says why the last try failed, if it did.
	failure error
}

func newEventSender(api corev1client.EventsGetter, host string, log *slog.Logger) *eventSender {
	return &eventSender{
		api:   api,
		host:  host,
		log:   log,
		queue: workqueue.NewTyped[*corev1.Event](),
	}
}

// add never blocks, and may be called before run.
func (s *eventSender) add(about corev1.ObjectReference, reason, message string) {
	if s.queue.Len() >= maxQueuedEvents {
		return
	}
	now := metav1.Now()
	s.queue.Add(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "share-proxy-",
			// Events about Nodes live in the default namespace.
			Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault),
		},
		InvolvedObject: about,
		Source:         corev1.EventSource{Component: "share-proxy", Host: s.host},
		Type:           corev1.EventTypeWarning,
		Reason:         reason,
		Message:        strings.ToValidUTF8(message[:min(len(message), maxEventMessage)], ""),
		Count:          1,
		FirstTimestamp: now,
		LastTimestamp:  now,
	})
}

// run sends the Events until ctx ends.
func (s *eventSender) run(ctx context.Context) {
	context.AfterFunc(ctx, s.queue.ShutDown)
	for ctx.Err() == nil {
		event, shutDown := s.queue.Get()
		if shutDown {
			return
		}
		s.send(ctx, event)
		s.queue.Done(event)
	}
}

// send tries until the Event is created or refused. The others wait, so an outage costs one request at a time.
func (s *eventSender) send(ctx context.Context, event *corev1.Event) {
	backoff := kubeapi.NewBackoff()
	for {
		err := s.create(ctx, event)
		if ctx.Err() != nil {
			return
		}
		s.noteOutcome(err)
		if !worthRetrying(err) {
			return
		}
		if !wait.Sleep(ctx, backoff.Step()) {
			return
		}
	}
}

func (s *eventSender) create(ctx context.Context, event *corev1.Event) error {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	_, err := s.api.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	return err
}

func worthRetrying(err error) bool {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := refusal.Status().Code
		return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests
	}
	return err != nil
}

// noteOutcome logs when Events start to fail, and when they work again. A lost Event is a note and not
// a problem: nothing would clear it until the next Event, and it harms no pod.
func (s *eventSender) noteOutcome(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.failure
	s.failure = kubeapi.Explain("create an Event", err)
	switch {
	case before == nil && s.failure != nil:
		s.log.Warn("needs attention", "problem", s.failure.Error())
	case before != nil && s.failure == nil:
		s.log.Info("resolved", "problem", before.Error())
	}
}

func (s *eventSender) notes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		return nil
	}
	return []string{s.failure.Error()}
}
