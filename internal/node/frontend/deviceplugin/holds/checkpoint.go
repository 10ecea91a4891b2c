package holds

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/node/core"
)

// checkpoint is the kubelet's record of its allocations, by pod UID. It is read-only.
// Unlike PodResources it has plain init containers, and it keeps dead pods until it is rewritten.
type checkpoint map[string][]allocation

// allocation is what one container got of one name. Its IDs are sorted.
type allocation struct {
	container string
	core.Allocation
}

func (a allocation) equal(b allocation) bool {
	return a.container == b.container && a.Name == b.Name && a.Card == b.Card && slices.Equal(a.IDs, b.IDs)
}

// errDamaged marks a checkpoint that the kubelet cannot read either.
var errDamaged = errors.New("the file is damaged")

func parseCheckpoint(data []byte) (checkpoint, error) {
	if !json.Valid(data) {
		return nil, errDamaged
	}
	var file struct {
		Data *struct {
			PodDeviceEntries []struct {
				PodUID, ContainerName, ResourceName string
				DeviceIDs                           map[string][]string // by NUMA node; an ID on several appears under each
				AllocResp                           []byte
			}
		}
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("not the format that this release knows: %w", err)
	}
	if file.Data == nil {
		return nil, fmt.Errorf("not the format that this release knows: it has no key %q", "Data")
	}
	pods := checkpoint{}
	for _, e := range file.Data.PodDeviceEntries {
		var ids []string
		for _, onNode := range e.DeviceIDs {
			ids = append(ids, onNode...)
		}
		if len(ids) == 0 {
			continue
		}
		slices.Sort(ids)
		// The stored reply has the variables that a proxy added, and so says what the IDs stand for.
		// If it cannot be read, the IDs are held all the same.
		var reply pluginapi.ContainerAllocateResponse
		_ = proto.Unmarshal(e.AllocResp, &reply)
		pods[e.PodUID] = append(pods[e.PodUID], allocation{
			container:  e.ContainerName,
			Allocation: core.NewAllocation(e.ResourceName, slices.Compact(ids), reply.Envs),
		})
	}
	return pods, nil
}
