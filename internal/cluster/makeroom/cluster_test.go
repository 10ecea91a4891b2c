package makeroom

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// fakeCluster serves a world to the real executor, without a network. At each look, its scheduler and kubelets do what is due.
type fakeCluster struct {
	*rt.World
	t  *testing.T
	mu sync.Mutex
	// writes has those that were kept, as "nodes/a" or "pods/small/eviction". Rehearsed has the dry runs.
	writes, rehearsed []string
	// refuse, if set, may turn down a write. Written, if set, is called after each, also after a dry run.
	refuse  func(write string, dryRun bool) *apierrors.StatusError
	written func(write string)
	// halted stops the scheduler.
	halted bool
}

func (c *fakeCluster) pod(name string) *rt.Pod {
	if i := slices.IndexFunc(c.Pods, func(p *rt.Pod) bool { return p.Name == name }); i >= 0 {
		return c.Pods[i]
	}
	return nil
}

// advance ends each grace period after a second, and binds the newest pods first, as a replacement would have it.
func (c *fakeCluster) advance() {
	c.Now = time.Now()
	for _, p := range slices.Backward(slices.Clone(c.Pods)) {
		switch {
		case p.DeletionTimestamp != nil && time.Until(p.DeletionTimestamp.Time) <= 29*time.Second:
			c.Remove(p)
		case p.Spec.NodeName == "" && len(p.Spec.SchedulingGates) == 0 && !c.halted && len(c.Feasible(p)) > 0:
			c.Bind(p, c.Feasible(p)[0])
		}
	}
}

func (c *fakeCluster) Snapshot(...inventory.Kind) *inventory.Cluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	return c.Inventory()
}

// List returns every kind, of which the executor reads only the one that it has asked for.
func (c *fakeCluster) List(ctx context.Context, scope inventory.Scope, _ ...inventory.Kind) (*inventory.Cluster, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	selector := fields.ParseSelectorOrDie(scope.Fields)
	found := &inventory.Cluster{}
	c.Each(func(object runtime.Object) {
		has := fields.Set{metav1.ObjectNameField: object.(metav1.Object).GetName()}
		if pod, isPod := object.(*corev1.Pod); isPod {
			has["spec.nodeName"] = pod.Spec.NodeName
		}
		if selector.Matches(has) {
			found.Add(object)
		}
	})
	return found, ctx.Err()
}

func (c *fakeCluster) AwaitNode(ctx context.Context, _, _ string) error { return ctx.Err() }

func (c *fakeCluster) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return c.executor().Core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (c *fakeCluster) Watch(context.Context) (*reserving.Executor, func(), error) {
	return c.executor(), func() {}, nil
}

func (c *fakeCluster) executor() *reserving.Executor {
	core, err := corev1client.NewForConfigAndClient(&rest.Config{Host: "http://api.invalid", QPS: -1}, &http.Client{Transport: c})
	testkit.Must(c.t, err)
	return &reserving.Executor{Core: core, Inventory: c, Events: events.NewRecorder(core, "test")}
}

// RoundTrip loses the answer if the caller has been killed meanwhile.
func (c *fakeCluster) RoundTrip(r *http.Request) (*http.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	answer, failure := c.serve(r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	if failure != nil {
		failure.ErrStatus.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
		answer = &failure.ErrStatus
		w.WriteHeader(int(failure.ErrStatus.Code))
	}
	testkit.Must(c.t, json.NewEncoder(w).Encode(answer))
	return w.Result(), nil
}

func (c *fakeCluster) serve(r *http.Request) (runtime.Object, *apierrors.StatusError) {
	path := strings.TrimPrefix(r.URL.Path, "/api/v1/")
	if strings.HasPrefix(path, "namespaces/") {
		path = strings.SplitN(path, "/", 3)[2]
	}
	kind, name, _ := strings.Cut(strings.TrimSuffix(path, "/eviction"), "/")
	var object runtime.Object = &corev1.Event{}
	switch {
	case kind == "nodes":
		object = c.Node(name).Node
	case kind == "pods" && c.pod(name) == nil:
		return nil, apierrors.NewNotFound(corev1.Resource(kind), name)
	case kind == "pods":
		object = c.pod(name).Pod
	}
	if r.Method == http.MethodGet {
		return object, nil
	}
	body, err := io.ReadAll(r.Body)
	testkit.Must(c.t, err)
	dryRun := r.URL.Query().Has("dryRun")
	evicts := strings.HasSuffix(path, "/eviction")
	if evicts {
		var eviction policyv1.Eviction
		testkit.Must(c.t, runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, &eviction))
		dryRun = len(eviction.DeleteOptions.DryRun) > 0
	}
	if c.refuse != nil {
		if failure := c.refuse(path, dryRun); failure != nil {
			return nil, failure
		}
	}
	version := object.(metav1.Object).GetResourceVersion()
	if r.Method == http.MethodPatch && !strings.Contains(string(body), fmt.Sprintf(`"resourceVersion":%q`, version)) {
		return nil, apierrors.NewConflict(corev1.Resource(kind), name, nil)
	}
	switch {
	case dryRun:
		c.rehearsed = append(c.rehearsed, path)
	case evicts && c.pod(name).DeletionTimestamp == nil:
		c.Terminate(c.pod(name))
		c.Replace(c.pod(name))
	case kind == "nodes":
		patch(c.t, c.Node(name).Node, body)
	case r.Method == http.MethodPatch:
		patch(c.t, c.pod(name).Pod, body)
	}
	if !dryRun && kind != "events" {
		c.writes = append(c.writes, path)
	}
	if c.written != nil {
		c.written(path)
	}
	return object, nil
}

func patch[T any, Object interface {
	*T
	metav1.Object
}](t *testing.T, object Object, body []byte) {
	text, err := json.Marshal(object)
	testkit.Must(t, err)
	text, err = strategicpatch.StrategicMergePatch(text, body, object)
	testkit.Must(t, err)
	*object = *new(T)
	object.SetAnnotations(map[string]string{})
	testkit.Must(t, json.Unmarshal(text, object))
	version, _ := strconv.Atoi(object.GetResourceVersion())
	object.SetResourceVersion(strconv.Itoa(version + 1))
}
