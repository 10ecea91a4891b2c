package fakekubelet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// ErrRejected marks a failed admission: the pod is gone and is not tried again.
// A plugin's gRPC status stays in the chain, so status.Code finds it.
var ErrRejected = errors.New("UnexpectedAdmissionError")

// Admitted is a pod that passed admission. Containers are in the order of its spec.
type Admitted struct {
	UID            string
	InitContainers []Started
	Containers     []Started
}

// Admit allocates a pod's devices and then starts its containers. Admissions
// run one at a time, and only ctx bounds the calls to plugins.
//
// As on a real node, a resource that no plugin has ever listed is skipped, and
// the pod starts without it. After [ErrContainerStart] the pod is still live
// and keeps its IDs; after any other error it is not.
func (k *Kubelet) Admit(ctx context.Context, spec Pod) (Admitted, error) {
	p, err := newPod(spec)
	if err != nil {
		return Admitted{}, err
	}
	err = k.inTurn(ctx, func() error {
		if k.pods[p.name] != nil || k.finished[p.name] != nil {
			return fmt.Errorf("pod %s already exists", p.name)
		}
		k.podsCreated++
		p.uid = fmt.Sprintf("00000000-0000-4000-8000-%012d", k.podsCreated)
		k.pods[p.name] = p
		return k.admit(ctx, p, func(container) bool { return false })
	})
	if err != nil {
		return Admitted{}, err
	}

	admitted := Admitted{UID: p.uid}
	for _, c := range p.containers {
		started, err := k.startContainer(ctx, p, c)
		if err != nil {
			return admitted, err
		}
		if c.kind == App {
			admitted.Containers = append(admitted.Containers, started)
		} else {
			admitted.InitContainers = append(admitted.InitContainers, started)
		}
	}
	return admitted, nil
}

// Readmit puts a live pod through the admission that follows a kubelet restart,
// at the moment the test chooses. Running containers pass whatever is listed.
// Plain init containers, and those named in notRunning (in crash back-off, say,
// or all of them after a reboot), need their IDs listed and healthy. If they are
// not, the pod is killed and the error is [ErrRejected].
func (k *Kubelet) Readmit(ctx context.Context, name string, notRunning ...string) error {
	return k.inTurn(ctx, func() error {
		p, err := k.livePod(name)
		if err != nil {
			return err
		}
		for _, name := range notRunning {
			if _, err := p.container(name); err != nil {
				return err
			}
		}
		return k.admit(ctx, p, func(c container) bool {
			return c.kind != Init && !slices.Contains(notRunning, c.name)
		})
	})
}

// inTurn runs f with k.mu held, once no other admission is in progress.
func (k *Kubelet) inTurn(ctx context.Context, f func() error) error {
	select {
	case k.admission <- struct{}{}:
		defer func() { <-k.admission }()
	case <-ctx.Done():
		return fmt.Errorf("wait for an earlier admission: %w", ctx.Err())
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.run == nil {
		return ErrStopped
	}
	return f()
}

// admit serves p's containers in order, and ends p if one cannot be served.
func (k *Kubelet) admit(ctx context.Context, p *pod, running func(container) bool) error {
	p.admitting, k.lastAdmitted = true, p.uid
	if k.podResources.justStarted { // a kubelet knows every pod that it admits
		k.podResources.knownPods = append(k.podResources.knownPods, p.name)
	}
	k.notify()
	defer func() {
		p.admitting = false
		k.notify()
	}()

	reusable := map[string][]string{}
	for _, c := range p.containers {
		err := k.allocateContainer(ctx, p, c, running(c), reusable)
		if k.run == nil {
			err = ErrStopped
		} else if err == nil && k.pods[p.name] != p {
			err = errors.New("the pod was deleted")
		}
		if err != nil {
			k.end(p)
			return fmt.Errorf("%w: pod %s, container %s: %w", ErrRejected, p.name, c.name, err)
		}
		for _, a := range k.books.of(p.uid, c.name) {
			if c.kind == Init {
				reusable[a.resource] = sortedSet(slices.Concat(reusable[a.resource], a.ids))
			} else {
				reusable[a.resource] = slices.DeleteFunc(reusable[a.resource], func(id string) bool { return inSorted(a.ids, id) })
			}
		}
	}
	return nil
}

func (k *Kubelet) allocateContainer(ctx context.Context, p *pod, c container, running bool, reusable map[string][]string) error {
	var collected, allocated bool
	for _, name := range shuffled(k.rng, slices.Sorted(maps.Keys(c.limits))) {
		if k.listOf(name) == nil && k.books.inUse[name] == nil {
			continue
		}
		if !collected {
			k.collect()
			collected = true
		}
		req := request{pod: p, container: c.name, resource: name, size: c.limits[name], running: running}
		ids, err := k.choose(ctx, req, reusable[name])
		if err == nil && len(ids) > 0 {
			allocated = true
			err = k.allocate(ctx, req, ids)
		}
		if err != nil {
			return fmt.Errorf("allocate %d of %s: %w", req.size, name, err)
		}
	}
	if !allocated {
		return nil
	}
	return k.writeCheckpoint()
}

// allocate asks the plugin for ids, and records its reply.
func (k *Kubelet) allocate(ctx context.Context, req request, ids []string) error {
	var response *pluginapi.AllocateResponse
	plugin, err := k.connectedPlugin(req.resource)
	if err == nil {
		message := &pluginapi.AllocateRequest{ContainerRequests: []*pluginapi.ContainerAllocateRequest{
			{DevicesIds: shuffled(k.rng, slices.Clone(ids))},
		}}
		k.unlocked(func() { response, err = plugin.api.Allocate(ctx, message) })
	}
	if k.run == nil {
		return ErrStopped
	}
	if err != nil {
		k.books.rebuild()
		return err
	}
	if len(response.ContainerResponses) == 0 {
		// With no rebuild on this path, ids stay in use though nobody has them.
		return errors.New("the plugin's reply holds no container response")
	}

	list := k.listOf(req.resource)
	if err := k.requireListed(req, list, ids, "when Allocate returned"); err != nil {
		k.books.rebuild()
		return err
	}
	a := &allocation{
		container: req.container,
		resource:  req.resource,
		ids:       sortedSet(ids),
		byNUMA:    map[int64][]string{},
		reply:     response.ContainerResponses[0],
	}
	for _, id := range a.ids {
		for _, node := range list.nodes(id) {
			a.byNUMA[node] = append(a.byNUMA[node], id)
		}
	}
	if a.checkpointEntry, err = encodeEntry(req.pod.uid, a); err != nil {
		return err
	}
	k.books.record(req.pod.uid, a)
	k.notify()
	return nil
}

// listOf returns nil for a name that has not been listed, or has expired.
func (k *Kubelet) listOf(name string) *deviceList {
	if res := k.resources[name]; res != nil {
		return res.list
	}
	return nil
}
