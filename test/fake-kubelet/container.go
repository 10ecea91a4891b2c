package fakekubelet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// ErrContainerStart marks a container that could not start. Its pod stays live.
var ErrContainerStart = errors.New("CreateContainerConfigError")

// Started is what a container was started with. The caller owns it.
type Started struct {
	Name string
	// IDs holds the container's sorted IDs, by resource.
	IDs map[string][]string
	// Reply is what the runtime gets: the replies of all resources, merged.
	// Where two clash, one is lost, and which one can differ at each start.
	Reply *pluginapi.ContainerAllocateResponse
	// Replies holds each resource's reply as it arrived, unknown fields too.
	Replies map[string]*pluginapi.ContainerAllocateResponse
}

// RestartContainer starts a container of a live pod again, from the stored
// replies. Health is not checked and Allocate is not called. A plugin that asked
// for PreStartContainer gets the old IDs, listed or not. The start fails if that
// plugin is gone, or if one of the container's names is no longer registered.
//
// Only a container of which the kubelet has no record, as after
// [Kubelet.LoseCheckpoint], is allocated anew.
func (k *Kubelet) RestartContainer(ctx context.Context, pod, container string) (Started, error) {
	k.mu.Lock()
	p, err := k.livePod(pod)
	k.mu.Unlock()
	if err != nil {
		return Started{}, err
	}
	c, err := p.container(container)
	if err != nil {
		return Started{}, err
	}
	if k.lacksRecord(p, c) {
		err := k.inTurn(ctx, func() error { return k.allocateContainer(ctx, p, c, false, nil) })
		if err != nil {
			return Started{}, fmt.Errorf("%w: pod %s, container %s: %w", ErrContainerStart, p.name, c.name, err)
		}
	}
	return k.startContainer(ctx, p, c)
}

// lacksRecord reports whether a container asks for a listed resource, and has no IDs of it.
func (k *Kubelet) lacksRecord(p *pod, c container) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, count := range c.limits {
		if count > 0 && k.listOf(name) != nil && k.books.held(p.uid, c.name, name) == nil {
			return true
		}
	}
	return false
}

func (k *Kubelet) startContainer(ctx context.Context, p *pod, c container) (Started, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.run == nil {
		return Started{}, fmt.Errorf("%w: pod %s, container %s: %w", ErrContainerStart, p.name, c.name, ErrStopped)
	}
	started := Started{
		Name:    c.name,
		IDs:     map[string][]string{},
		Reply:   &pluginapi.ContainerAllocateResponse{},
		Replies: map[string]*pluginapi.ContainerAllocateResponse{},
	}
	for _, a := range shuffled(k.rng, k.books.of(p.uid, c.name)) {
		if err := k.preStart(ctx, a); err != nil {
			return Started{}, fmt.Errorf("%w: pod %s, container %s: %w", ErrContainerStart, p.name, c.name, err)
		}
		started.IDs[a.resource] = slices.Clone(a.ids)
		started.Replies[a.resource] = proto.CloneOf(a.reply)
		merge(started.Reply, proto.CloneOf(a.reply))
	}
	return started, nil
}

func (k *Kubelet) preStart(ctx context.Context, a *allocation) error {
	// The real kubelet looks for the endpoint before it looks at the option.
	plugin := k.resources[a.resource].plugin
	if plugin == nil {
		return fmt.Errorf("%s is not registered", a.resource)
	}
	if !plugin.options.GetPreStartRequired() {
		return nil
	}
	if plugin.closed {
		return fmt.Errorf("%s needs PreStartContainer, and its plugin is gone", a.resource)
	}
	ctx, cancel := context.WithTimeout(ctx, pluginapi.KubeletPreStartContainerRPCTimeoutInSecs*time.Second)
	defer cancel()
	message := &pluginapi.PreStartContainerRequest{DevicesIds: shuffled(k.rng, slices.Clone(a.ids))}
	var err error
	k.unlocked(func() { _, err = plugin.api.PreStartContainer(ctx, message) })
	if err != nil {
		return fmt.Errorf("call PreStartContainer for %s: %w", a.resource, err)
	}
	return nil
}

// merge adds src to dst. The first value for a key wins; values are never joined.
func merge(dst, src *pluginapi.ContainerAllocateResponse) {
	dst.Envs = addMissing(dst.Envs, src.Envs)
	dst.Annotations = addMissing(dst.Annotations, src.Annotations)
	dst.Mounts = appendMissing(dst.Mounts, src.Mounts, (*pluginapi.Mount).GetContainerPath)
	dst.Devices = appendMissing(dst.Devices, src.Devices, (*pluginapi.DeviceSpec).GetContainerPath)
	dst.CdiDevices = appendMissing(dst.CdiDevices, src.CdiDevices, (*pluginapi.CDIDevice).GetName)
}

func addMissing(dst, src map[string]string) map[string]string {
	if dst == nil {
		return src
	}
	for key, value := range src {
		if _, ok := dst[key]; !ok {
			dst[key] = value
		}
	}
	return dst
}

func appendMissing[T any](dst, src []T, key func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(append(dst, src...), func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}
