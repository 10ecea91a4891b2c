// Package reservingtest serves a [roomtest.World] as the API server would, with its preconditions and dry runs.
// A test can make the watch lag, and can kill the client at any write.
package reservingtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving"
	"github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// API is for one goroutine.
type API struct {
	*roomtest.World
	// Calls has every request that could write, also those that failed or were dry runs.
	Calls []Write
	// Writes has those that took effect.
	Writes []Write
	Events []*corev1.Event
	// Before, if set, is called before each of Calls is served. Its error is the answer.
	Before func(Write) error
	// After, if set, is called after each of Writes. Its error replaces the answer.
	After func(Write) error
	// frozen is what the watch shows, while it lags.
	frozen []runtime.Object
}

// Write is one request.
type Write struct {
	Kind Kind
	// Name is that of the node or the pod. For an Event it is that of the object which it is about.
	Name   string
	DryRun bool
}

// Kind is what a request changes.
type Kind string

// The kinds.
const (
	NodePatch Kind = "node"
	PodPatch  Kind = "pod"
	Eviction  Kind = "eviction"
	Event     Kind = "event"
)

// New serves the world, which a test may go on changing.
func New(world *roomtest.World) *API { return &API{World: world} }

// Executor returns a new one, which remembers nothing of the others.
func (a *API) Executor() *reserving.Executor {
	core := &fake.FakeCoreV1{Fake: &clienttesting.Fake{}}
	core.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		object, err := a.serve(action)
		return true, object, err
	})
	return &reserving.Executor{Core: core, Inventory: a, Events: events.NewRecorder(core, "test")}
}

// Written returns the names in the writes of one kind, in their order.
func (a *API) Written(kind Kind) (names []string) {
	for _, w := range a.Writes {
		if w.Kind == kind {
			names = append(names, w.Name)
		}
	}
	return names
}

// Told returns the messages of the Events with that reason, on the object of that name.
func (a *API) Told(name, reason string) (messages []string) {
	for _, e := range a.Events {
		if e.InvolvedObject.Name == name && e.Reason == reason {
			messages = append(messages, e.Message)
		}
	}
	return messages
}

func (a *API) serve(action clienttesting.Action) (runtime.Object, error) {
	switch action := action.(type) {
	case clienttesting.GetActionImpl:
		if action.Resource.Resource == "nodes" {
			return find[*corev1.Node](a, "", action.Name)
		}
		return find[*corev1.Pod](a, action.Namespace, action.Name)
	case clienttesting.PatchActionImpl:
		if action.Resource.Resource == "nodes" {
			return a.patchNode(action)
		}
		return a.patchPod(action)
	case clienttesting.CreateActionImpl:
		if eviction, evicts := action.Object.(*policyv1.Eviction); evicts {
			return eviction, a.evict(eviction)
		}
		return action.Object, a.raise(action.Object.(*corev1.Event), len(action.CreateOptions.DryRun) > 0)
	}
	return nil, fmt.Errorf("unexpected request %v", action)
}

// write checks the request, and then makes the change unless it is a dry run.
func (a *API) write(w Write, check func() error, change func()) error {
	a.Calls = append(a.Calls, w)
	if a.Before != nil {
		if err := a.Before(w); err != nil {
			return err
		}
	}
	if err := check(); err != nil || w.DryRun {
		return err
	}
	change()
	a.Writes = append(a.Writes, w)
	if a.After != nil {
		return a.After(w)
	}
	return nil
}

func (a *API) patchNode(action clienttesting.PatchActionImpl) (runtime.Object, error) {
	patched := &corev1.Node{}
	w := Write{Kind: NodePatch, Name: action.Name, DryRun: len(action.PatchOptions.DryRun) > 0}
	return patched, a.write(w, func() error { return patch(a, action, patched) }, func() {
		node := a.Node(action.Name)
		node.Annotations = patched.Annotations
		node.Spec = patched.Spec
	})
}

func (a *API) patchPod(action clienttesting.PatchActionImpl) (runtime.Object, error) {
	patched := &corev1.Pod{}
	w := Write{Kind: PodPatch, Name: action.Name, DryRun: len(action.PatchOptions.DryRun) > 0}
	return patched, a.write(w, func() error { return patch(a, action, patched) }, func() {
		pod := a.Pod(patched.UID)
		pod.Spec.Tolerations = patched.Spec.Tolerations
		maps.Copy(pod.Annotations, patched.Annotations)
	})
}

func (a *API) evict(eviction *policyv1.Eviction) error {
	var pod *corev1.Pod
	check := func() (err error) {
		pod, err = find[*corev1.Pod](a, eviction.Namespace, eviction.Name)
		if err != nil {
			return err
		}
		asked := eviction.DeleteOptions.Preconditions
		if *asked.UID != pod.UID || (asked.ResourceVersion != nil && *asked.ResourceVersion != pod.ResourceVersion) {
			return conflict(pod.Name)
		}
		return nil
	}
	w := Write{Kind: Eviction, Name: eviction.Name, DryRun: len(eviction.DeleteOptions.DryRun) > 0}
	return a.write(w, check, func() { a.evicted(a.Pod(pod.UID)) })
}

func (a *API) raise(event *corev1.Event, dryRun bool) error {
	check := func() error {
		if slices.ContainsFunc(a.Events, func(e *corev1.Event) bool { return e.Namespace == event.Namespace && e.Name == event.Name }) {
			return apierrors.NewAlreadyExists(corev1.Resource("events"), event.Name)
		}
		return nil
	}
	return a.write(Write{Kind: Event, Name: event.InvolvedObject.Name, DryRun: dryRun}, check, func() { a.Events = append(a.Events, event) })
}

type object interface {
	runtime.Object
	metav1.Object
	Marshal() ([]byte, error)
}

// current returns all the objects. Their versions follow from their contents, so that each change by a test shows.
func (a *API) current() []runtime.Object {
	all := a.Objects()
	for _, o := range all {
		content, _ := o.(object).Marshal() // the API's types have nothing that can fail
		o.(object).SetResourceVersion(fmt.Sprint(crc32.ChecksumIEEE(content)))
	}
	return all
}

func find[T object](a *API, namespace, name string) (none T, _ error) {
	for _, o := range a.current() {
		if found, is := o.(T); is && found.GetNamespace() == namespace && found.GetName() == name {
			return found, nil
		}
	}
	return none, apierrors.NewNotFound(corev1.Resource("objects"), name)
}

// patch puts the result in patched.
func patch[T object](a *API, action clienttesting.PatchActionImpl, patched T) error {
	before, err := find[T](a, action.Namespace, action.Name)
	if err != nil {
		return err
	}
	text, _ := json.Marshal(before) // the API's types have nothing that can fail
	text, err = strategicpatch.StrategicMergePatch(text, action.Patch, before)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, patched); err != nil {
		return err
	}
	if patched.GetResourceVersion() != before.GetResourceVersion() {
		return conflict(action.Name)
	}
	return nil
}

func conflict(name string) error {
	return apierrors.NewConflict(corev1.Resource("objects"), name, errors.New("the object has been modified"))
}
