// Package search measures how long the scheduler's allocator searches one node before it refuses a request,
// and tests the limits that the generated policies draw from that. It needs no cluster.
//
//	go test ./search -run '^$' -bench . -benchtime 1x
package search

import (
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Slices returns what the proxy publishes for a node of NVIDIA cards that are all alike and healthy.
func Slices(cfg *config.Config, node string, cards int, sizeMiB int64) (all []*resourceapi.ResourceSlice) {
	var devices []rename.Device
	for i := range cards {
		devices = append(devices, rename.Device{
			Resource: "nvidia.com/gpu",
			ID:       fmt.Sprintf("GPU-%08d-0000-4000-8000-000000000000", i),
			Facts:    rename.Facts{Index: &i, Product: "NVIDIA H100", MemoryMiB: sizeMiB, PCIModel: "10de:2330"},
		})
	}
	var entries []pool.Entry
	for _, d := range pool.Offered(rename.Assign(cfg.Rules, map[string]string{}, devices)) {
		entries = append(entries, pool.Entry{Device: d})
	}
	parts := dra.Slices(entries)
	for i, part := range parts {
		all = append(all, &resourceapi.ResourceSlice{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%03d", node, i)},
			Spec: resourceapi.ResourceSliceSpec{
				Driver:         api.Driver,
				NodeName:       &node,
				SharedCounters: part.SharedCounters,
				Devices:        part.Devices,
				Pool:           resourceapi.ResourcePool{Name: node, Generation: 1, ResourceSliceCount: int64(len(parts))},
			},
		})
	}
	return all
}
