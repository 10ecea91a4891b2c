package fakekubelet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Pod is the part of a pod's spec that the device manager looks at.
type Pod struct {
	// Name must be unique among live pods, whatever their namespaces.
	Name string
	// Namespace defaults to "default".
	Namespace      string
	InitContainers []Container
	Containers     []Container
	// NUMA is the Topology Manager's hint for every container: the nodes whose
	// devices come first. Empty stands for the policy "none".
	NUMA []int64
}

// Container is one container's request.
type Container struct {
	// Name must be unique in the pod. It defaults to "init-N" or "main-N", with N from 0.
	Name string
	// Limits gives the number of IDs wanted of each resource.
	Limits map[string]int
	// Sidecar marks an init container that keeps running, and so keeps its IDs.
	Sidecar bool
}

// NewPod returns a pod whose only container, "main", asks for count of resource.
func NewPod(name, resource string, count int) Pod {
	return Pod{Name: name, Containers: []Container{{Name: "main", Limits: map[string]int{resource: count}}}}
}

// Kind tells how long a container runs.
type Kind string

// The kinds of container.
const (
	Init    Kind = "init"    // has finished, and passed its IDs on to later containers
	Sidecar Kind = "sidecar" // an init container that keeps running
	App     Kind = "app"
)

type pod struct {
	name, namespace, uid string
	numa                 []int64
	containers           []container // in the order of admission
	admitting            bool
}

type container struct {
	name   string
	kind   Kind
	limits map[string]int
}

// newPod refuses what the API server would, and shares no memory with spec.
func newPod(spec Pod) (*pod, error) {
	if spec.Name == "" {
		return nil, errors.New("a pod needs a name")
	}
	p := &pod{name: spec.Name, namespace: cmp.Or(spec.Namespace, "default"), numa: slices.Clone(spec.NUMA)}
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		kind, name := Init, cmp.Or(c.Name, fmt.Sprint("init-", i))
		if n := i - len(spec.InitContainers); n >= 0 {
			kind, name = App, cmp.Or(c.Name, fmt.Sprint("main-", n))
		} else if c.Sidecar {
			kind = Sidecar
		}
		if _, err := p.container(name); err == nil {
			return nil, fmt.Errorf("pod %s has two containers named %s", p.name, name)
		}
		if c.Sidecar && kind == App {
			return nil, fmt.Errorf("pod %s: sidecar %s belongs in InitContainers", p.name, name)
		}
		for resource, count := range c.Limits {
			if count < 0 {
				return nil, fmt.Errorf("pod %s: container %s asks for %d of %s", p.name, name, count, resource)
			}
		}
		p.containers = append(p.containers, container{name: name, kind: kind, limits: maps.Clone(c.Limits)})
	}
	return p, nil
}

func (p *pod) container(name string) (container, error) {
	for _, c := range p.containers {
		if c.name == name {
			return c, nil
		}
	}
	return container{}, fmt.Errorf("pod %s has no container named %s", p.name, name)
}

func (k *Kubelet) livePod(name string) (*pod, error) {
	if p := k.pods[name]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("no live pod is named %s", name)
}

// Delete ends a pod, even while the kubelet is stopped. No plugin is told, and
// its IDs are freed only by the next allocation or PodResources List.
func (k *Kubelet) Delete(name string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.finished[name] != nil {
		delete(k.finished, name)
		k.notify()
		return nil
	}
	p, err := k.livePod(name)
	if err == nil {
		k.end(p)
	}
	return err
}

// Finish ends a pod as Delete does, but the pod goes on existing, as a Job's does.
func (k *Kubelet) Finish(name string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	p, err := k.livePod(name)
	if err == nil {
		k.finished[name] = p
		k.end(p)
	}
	return err
}

func (k *Kubelet) end(p *pod) {
	if k.pods[p.name] == p {
		delete(k.pods, p.name)
		k.notify()
	}
}
