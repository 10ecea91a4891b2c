package upstream

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/api"
)

// merge joins vendors' replies for one container, and adds env. It leaves its arguments alone.
// The kubelet would resolve a clash at random, so merge returns an error that names it.
func merge(replies []*pluginapi.AllocateResponse, env map[string]string) (*pluginapi.AllocateResponse, error) {
	all := proto.CloneOf(replies[0])
	all.ContainerResponses = all.ContainerResponses[:1]
	into := all.ContainerResponses[0]
	for _, reply := range replies[1:] {
		if err := mergeContainer(into, reply.ContainerResponses[0]); err != nil {
			return nil, fmt.Errorf("the replies for its devices disagree on %w; ask for one device, "+
				"or offer these under different names", err)
		}
		KeepUnknown(all, reply)
	}
	var err error
	into.Envs, err = mergeMap(into.Envs, env, "the variable")
	if err != nil {
		return nil, fmt.Errorf("the vendor's plugin also sets %w; remove it from the offer's env", err)
	}
	return all, nil
}

func mergeContainer(into, from *pluginapi.ContainerAllocateResponse) (err error) {
	envs := from.Envs
	if have, ok := into.Envs[api.EnvVisibleDevices]; ok && envs[api.EnvVisibleDevices] != "" {
		// Under other device list strategies the value is a constant, which must stay single.
		list := strings.FieldsFunc(have, func(r rune) bool { return r == ',' })
		for id := range strings.SplitSeq(envs[api.EnvVisibleDevices], ",") {
			if !slices.Contains(list, id) {
				list = append(list, id)
			}
		}
		into.Envs[api.EnvVisibleDevices] = strings.Join(list, ",")
		envs = maps.Clone(envs)
		delete(envs, api.EnvVisibleDevices)
	}
	into.Envs, err = mergeMap(into.Envs, envs, "the variable")
	if err != nil {
		return err
	}
	into.Annotations, err = mergeMap(into.Annotations, from.Annotations, "the annotation")
	if err != nil {
		return err
	}
	into.Mounts, err = mergeList(into.Mounts, from.Mounts, "the mount", (*pluginapi.Mount).GetContainerPath)
	if err != nil {
		return err
	}
	into.Devices, err = mergeList(into.Devices, from.Devices, "the device node", (*pluginapi.DeviceSpec).GetContainerPath)
	if err != nil {
		return err
	}
	into.CdiDevices, err = mergeList(into.CdiDevices, from.CdiDevices, "the CDI device", (*pluginapi.CDIDevice).GetName)
	KeepUnknown(into, from)
	return err
}

func mergeMap(into, from map[string]string, what string) (map[string]string, error) {
	if len(into) == 0 {
		return maps.Clone(from), nil
	}
	clash := ""
	for key, value := range from {
		if have, ok := into[key]; ok && have != value && (clash == "" || key < clash) {
			clash = key // the first by name, so that the message is always the same
		}
		into[key] = value
	}
	if clash != "" {
		return nil, fmt.Errorf("%s %s", what, clash)
	}
	return into, nil
}

func mergeList[T proto.Message](into, from []T, what string, key func(T) string) ([]T, error) {
	had := len(into)
	for _, item := range from {
		i := slices.IndexFunc(into[:had], func(have T) bool { return key(have) == key(item) })
		if i < 0 {
			into = append(into, item)
		} else if !proto.Equal(into[i], item) {
			return nil, fmt.Errorf("%s %s", what, key(item))
		}
	}
	return into, nil
}

// KeepUnknown carries over the fields of a newer API. Protobuf defines joining them as appending.
func KeepUnknown(into, from proto.Message) {
	have := into.ProtoReflect().GetUnknown()
	more := from.ProtoReflect().GetUnknown()
	if len(more) > 0 && !bytes.Equal(have, more) {
		into.ProtoReflect().SetUnknown(slices.Concat(have, more))
	}
}
