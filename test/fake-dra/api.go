package fakedra

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	fakediscovery "k8s.io/client-go/discovery/fake"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttest "k8s.io/client-go/testing"
)

// Client returns a client of the API server. It serves only the requests that a driver has reason to make.
func (c *Cluster) Client() kubernetes.Interface {
	client := &fake.Clientset{}
	client.AddReactor("*", "*", func(a clienttest.Action) (bool, runtime.Object, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := c.admit(a); err != nil {
			return true, nil, err
		}
		if stall := c.defects.Stall; stall != nil && a.GetVerb() != "get" && a.GetVerb() != "list" {
			c.mu.Unlock()
			client.Unlock() // which would hold back the client's other requests too
			<-stall
			client.Lock()
			c.mu.Lock()
		}
		o, err := c.serve(a)
		if o != nil {
			o = o.DeepCopyObject()
		}
		return true, o, err
	})
	client.AddWatchReactor("*", func(a clienttest.Action) (bool, watch.Interface, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := c.admit(a); err != nil {
			return true, nil, err
		}
		since, _ := strconv.Atoi(a.(clienttest.WatchAction).GetWatchRestrictions().ResourceVersion) // none is from the start
		events := make(chan watch.Event)
		w := watch.NewProxyWatcher(events)
		go c.stream(a.GetResource().Resource, since, events, w.StopChan())
		return true, w, nil
	})
	return clientset{Clientset: client, cluster: c}
}

// clientset adds the API server's version to the fake one.
type clientset struct {
	*fake.Clientset
	cluster *Cluster
}

func (c clientset) Discovery() discovery.DiscoveryInterfaces {
	c.cluster.mu.Lock()
	defer c.cluster.mu.Unlock()
	info := &version.Info{GitVersion: cmp.Or(c.cluster.defects.Version, "v1.37.1")}
	return &fakediscovery.FakeDiscovery{Fake: &clienttest.Fake{}, FakedServerVersion: info}
}

// admit logs a request, and fails it if a defect applies.
func (c *Cluster) admit(a clienttest.Action) error {
	resource := a.GetResource().GroupResource()
	call := Call{Verb: a.GetVerb(), Resource: resource.Resource}
	forbidden := call == c.defects.Forbidden
	call.DryRun = isDryRun(a)
	c.calls = append(c.calls, call)
	c.notify()
	switch {
	case c.defects.Down:
		return errors.New("connection refused")
	case c.defects.Old && resource.Group == resourceapi.GroupName, a.GetResource().Version != "v1":
		return apierrors.NewNotFound(resource, "")
	case forbidden:
		return apierrors.NewForbidden(resource, "", fmt.Errorf("no permission to %s", call.Verb))
	}
	return nil
}

func isDryRun(a clienttest.Action) bool {
	switch a := a.(type) {
	case clienttest.CreateActionImpl:
		return len(a.CreateOptions.DryRun) > 0
	case clienttest.UpdateActionImpl:
		return len(a.UpdateOptions.DryRun) > 0
	case clienttest.DeleteActionImpl:
		return len(a.DeleteOptions.DryRun) > 0
	}
	return false
}

func (c *Cluster) serve(a clienttest.Action) (runtime.Object, error) {
	now, resource := metav1.ListMeta{ResourceVersion: strconv.Itoa(len(c.events))}, a.GetResource().GroupResource()
	switch a.GetVerb() + " " + resource.Resource {
	case "get nodes":
		if c.nodeUID == "" {
			return nil, apierrors.NewNotFound(resource, Node)
		}
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: Node, UID: c.nodeUID}}, nil
	case "list pods":
		list := &corev1.PodList{ListMeta: now}
		if node, _ := a.(clienttest.ListAction).GetListRestrictions().Fields.RequiresExactMatch("status.nominatedNodeName"); node == Node {
			if c.binding {
				list.Items = []corev1.Pod{{Status: corev1.PodStatus{NominatedNodeName: Node}}}
			}
			return list, nil
		}
		for _, claim := range c.claims {
			list.Items = append(list.Items, claim.pod())
		}
		return list, nil
	case "get resourceclaims":
		name := a.(clienttest.GetAction).GetName()
		if claim, ok := c.claims[name]; ok && a.GetNamespace() == Namespace {
			return claim.object(), nil
		}
		return nil, apierrors.NewNotFound(resource, name)
	case "list deviceclasses":
		list := &resourceapi.DeviceClassList{ListMeta: now}
		for _, class := range c.classes {
			list.Items = append(list.Items, *class)
		}
		return list, nil
	case "list resourceslices":
		list := &resourceapi.ResourceSliceList{ListMeta: now}
		for _, slice := range c.slices {
			list.Items = append(list.Items, *slice)
		}
		return list, nil
	case "create resourceslices":
		slice := c.accept(a.(clienttest.CreateAction).GetObject())
		c.created++
		slice.Name, slice.UID = fmt.Sprint(slice.GenerateName, c.created), types.UID(fmt.Sprint("slice-", c.created))
		if !isDryRun(a) {
			c.storeSlice(watch.Added, slice)
			c.collectGarbage()
		}
		return slice, nil
	case "update resourceslices":
		slice := c.accept(a.(clienttest.UpdateAction).GetObject())
		if err := c.checkVersion(a, slice.Name, &slice.ResourceVersion); err != nil {
			return nil, err
		} else if !isDryRun(a) {
			c.storeSlice(watch.Modified, slice)
		}
		return slice, nil
	case "delete resourceslices":
		del := a.(clienttest.DeleteAction)
		err := c.checkVersion(a, del.GetName(), cmp.Or(del.GetDeleteOptions().Preconditions, &metav1.Preconditions{}).ResourceVersion)
		if err == nil && !isDryRun(a) {
			c.deleteSlice(del.GetName())
		}
		return nil, err
	}
	return nil, apierrors.NewMethodNotSupported(resource, a.GetVerb())
}

// accept returns a slice as it would be stored.
func (c *Cluster) accept(o runtime.Object) *resourceapi.ResourceSlice {
	slice := o.(*resourceapi.ResourceSlice).DeepCopy()
	if c.defects.DropsFields {
		for i := range slice.Spec.Devices {
			slice.Spec.Devices[i].Taints = nil
		}
	}
	return slice
}

// checkVersion fails a write to a slice that has gone or changed since the writer read it.
func (c *Cluster) checkVersion(a clienttest.Action, name string, read *string) error {
	if stored := c.slices[name]; stored == nil {
		return apierrors.NewNotFound(a.GetResource().GroupResource(), name)
	} else if read != nil && stored.ResourceVersion != *read {
		return apierrors.NewConflict(a.GetResource().GroupResource(), name, errors.New("it has changed"))
	}
	return nil
}

func (c *Cluster) storeSlice(change watch.EventType, slice *resourceapi.ResourceSlice) {
	c.slices[slice.Name] = slice
	c.record("resourceslices", change, slice)
	c.notePool()
}

func (c *Cluster) deleteSlice(name string) {
	last := c.slices[name].DeepCopy()
	delete(c.slices, name)
	c.record("resourceslices", watch.Deleted, last)
	c.notePool()
}

// stream sends a resource's events after the first few, until the client stops its watch.
func (c *Cluster) stream(resource string, sent int, out chan<- watch.Event, stop <-chan struct{}) {
	for {
		c.mu.Lock()
		events, changed := c.events[sent:], c.changed
		c.mu.Unlock()
		for _, e := range events {
			if sent++; e.resource != resource {
				continue
			}
			select {
			case out <- *e.DeepCopy():
			case <-stop:
				return
			}
		}
		select {
		case <-changed:
		case <-stop:
			return
		}
	}
}
