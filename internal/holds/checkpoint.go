package holds

import (
	"encoding/json"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/proto"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/util/names"
)

// CheckpointFile is the kubelet's record of its allocations, in its device plugin directory.
const CheckpointFile = "kubelet_internal_checkpoint"

func parseCheckpoint(data []byte) (map[Key]Stored, error) {
	var file struct {
		Data struct {
			PodDeviceEntries []struct {
				PodUID       string
				ResourceName string
				DeviceIDs    map[string][]string // by NUMA node; an ID on several appears under each
				AllocResp    []byte
			}
		}
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("not the format that this release knows: %w", err)
	}
	stored := map[Key]Stored{}
	for _, e := range file.Data.PodDeviceEntries {
		ids := map[string]bool{}
		for _, onNode := range e.DeviceIDs {
			for _, id := range onNode {
				ids[id] = true
			}
		}
		// The stored reply has the variables that a proxy added, and so says what the IDs stand for.
		// An unreadable one is like anybody else's: the IDs are held all the same.
		var reply pluginapi.ContainerAllocateResponse
		_ = proto.Unmarshal(e.AllocResp, &reply)
		mib, _ := strconv.ParseInt(reply.Envs[names.EnvMemoryMiB], 10, 64)
		for id := range ids {
			stored[Key{e.ResourceName, id}] = Stored{
				PodUID:  e.PodUID,
				Granted: reply.Envs[names.EnvResource] == e.ResourceName,
				UnitMiB: mib / int64(len(ids)),
			}
		}
	}
	return stored, nil
}
