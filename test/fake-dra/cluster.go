package fakedra

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Cluster is an API server and a scheduler. Its methods are safe for concurrent use.
type Cluster struct {
	mu      sync.Mutex
	changed chan struct{} // closed and replaced at each write

	slices  map[string]*resourceapi.ResourceSlice
	classes map[string]*resourceapi.DeviceClass
	claims  map[string]Claim
	// events has every write of a slice or a class. Their count is the resource version.
	events []event
	// views has the pool as the scheduler last saw it, and then each later state.
	views []view
	// created counts slices and claims, for their names and UIDs.
	created int
	binding bool
	// nodeUID is empty while there is no Node.
	nodeUID types.UID

	defects    Defects
	calls      []Call
	violations []error
}

type event struct {
	resource string
	watch.Event
}

// Call is a kind of request to the API server, such as {"list", "pods"}.
type Call struct {
	Verb, Resource string
	DryRun         bool
}

// Defects are what is wrong with the API server. The zero value is a sound one.
type Defects struct {
	// Down fails every new request. Open watches go on.
	Down bool
	// Old has no API group for DRA.
	Old bool
	// Version is the one that it reports, if not the newest.
	Version string
	// DropsFields stores devices without their taints, as a cluster with that feature gate off does.
	DropsFields bool
	// Forbidden is a verb and a resource for which the caller has no permission.
	Forbidden Call
	// Stall, if set, holds back each write of a slice until it is closed.
	Stall <-chan struct{}
}

// NewCluster returns a cluster without slices, classes or pods.
func NewCluster() *Cluster {
	return &Cluster{
		changed: make(chan struct{}), slices: map[string]*resourceapi.ResourceSlice{},
		classes: map[string]*resourceapi.DeviceClass{}, claims: map[string]Claim{}, views: []view{{}}, nodeUID: "uid-of-" + Node,
	}
}

// SetDefects replaces the API server's defects.
func (c *Cluster) SetDefects(d Defects) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.defects = d
}

// SetBinding says whether a pod is nominated for the node and not bound yet, as while it waits for a volume.
func (c *Cluster) SetBinding(waits bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.binding = waits
}

// SetClass stores a DeviceClass that maps an extended resource, or none if that is empty.
func (c *Cluster) SetClass(name, extendedResource string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	class, change := &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name}}, watch.Added
	if extendedResource != "" {
		class.Spec.ExtendedResourceName = &extendedResource
	}
	if c.classes[name] != nil {
		change = watch.Modified
	}
	c.classes[name] = class
	c.record("deviceclasses", change, class)
}

// WipeSlices deletes the node's slices, as a kubelet does when it starts.
func (c *Cluster) WipeSlices() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.slices)) {
		c.deleteSlice(name)
	}
}

// SetNode replaces the Node with one that has this UID, or deletes it if that is empty. As under the garbage
// collector, slices with another owner go, now and whenever one is created.
func (c *Cluster) SetNode(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodeUID = uid
	c.collectGarbage()
}

func (c *Cluster) collectGarbage() {
	for _, name := range slices.Sorted(maps.Keys(c.slices)) {
		if owner := metav1.GetControllerOf(c.slices[name]); owner != nil && owner.UID != c.nodeUID {
			c.deleteSlice(name)
		}
	}
}

// Calls returns the requests that clients have made, oldest first.
func (c *Cluster) Calls() []Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}

// Violations returns what a driver has published that would mislead or block a real scheduler.
func (c *Cluster) Violations() []error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.violations)
}

// Wait returns once done is true. It asks at once, and after each request or write.
func (c *Cluster) Wait(ctx context.Context, done func() bool) error {
	for {
		c.mu.Lock()
		changed := c.changed
		c.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type object interface {
	runtime.Object
	metav1.Object
}

// record gives an object its resource version, and tells the watches of it.
func (c *Cluster) record(resource string, change watch.EventType, o object) {
	o.SetResourceVersion(strconv.Itoa(len(c.events) + 1))
	c.events = append(c.events, event{resource, watch.Event{Type: change, Object: o}})
	c.notify()
}

func (c *Cluster) notify() {
	close(c.changed)
	c.changed = make(chan struct{})
}
