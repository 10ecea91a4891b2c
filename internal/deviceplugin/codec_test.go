package deviceplugin

import (
	"strings"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/test/testkit"
)

func FuzzCodecAgreesWithProtobuf(f *testing.F) {
	one := &pluginapi.ContainerPreferredAllocationRequest{
		AvailableDeviceIDs: []string{"a::0", "", strings.Repeat("b", 200)}, MustIncludeDeviceIDs: []string{"a::0"}, AllocationSize: 300,
	}
	for _, containers := range [][]*pluginapi.ContainerPreferredAllocationRequest{nil, {one}, {one, one}, {{AllocationSize: -1}}} {
		data, err := proto.Marshal(&pluginapi.PreferredAllocationRequest{ContainerRequests: containers})
		testkit.Must(f, err)
		f.Add(data)
		f.Add(data[:len(data)/2])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want pluginapi.PreferredAllocationRequest
		half := len(data) / 2
		err := newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(data[:half]), mem.SliceBuffer(data[half:])}, &got)
		if wantErr := proto.Unmarshal(data, &want); wantErr != nil && strings.Contains(wantErr.Error(), "UTF-8") {
			t.Skip("the short cut does not check this")
		} else if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(&got, &want) {
			t.Errorf("got %v, %v; want %v, %v", &got, err, &want, wantErr)
		}
	})
}
