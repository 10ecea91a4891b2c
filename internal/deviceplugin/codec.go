package deviceplugin

import (
	"strings"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// codec is protobuf with one short cut. Every preference request carries all free IDs of a name, and
// a string for each is most of what an admission would cost. Here they are all parts of one string.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if req, ok := v.(*pluginapi.PreferredAllocationRequest); ok {
		var text strings.Builder
		text.Grow(data.Len())
		for _, buffer := range data {
			text.Write(buffer.ReadOnlyData())
		}
		if container := decodePreference(text.String()); container != nil {
			req.ContainerRequests = []*pluginapi.ContainerPreferredAllocationRequest{container}
			return nil
		}
	}
	return c.CodecV2.Unmarshal(data, v)
}

// The tags of PreferredAllocationRequest and of its one container.
const (
	tagContainer   = 1<<3 | byte(protowire.BytesType)
	tagAvailable   = 1<<3 | byte(protowire.BytesType)
	tagMustInclude = 2<<3 | byte(protowire.BytesType)
	tagSize        = 3<<3 | byte(protowire.VarintType)
)

// decodePreference reads a request as kubelets send it, and returns nil for anything else.
// It does not check IDs for valid UTF-8: one that is not matches no slot.
func decodePreference(s string) *pluginapi.ContainerPreferredAllocationRequest {
	tag, n, s, ok := cutHeader(s)
	if !ok || tag != tagContainer || n != len(s) {
		return nil
	}
	req := &pluginapi.ContainerPreferredAllocationRequest{}
	if _, length, _, ok := cutHeader(s); ok {
		// IDs are about equally long. The bound keeps an empty first one from claiming much memory.
		req.AvailableDeviceIDs = make([]string, 0, len(s)/max(length, 16)+1)
	}
	for s != "" {
		switch tag, n, s, ok = cutHeader(s); {
		case ok && tag == tagSize:
			req.AllocationSize = int32(n)
			continue
		case !ok || n > len(s):
			return nil
		case tag == tagAvailable:
			req.AvailableDeviceIDs = append(req.AvailableDeviceIDs, s[:n])
		case tag == tagMustInclude:
			req.MustIncludeDeviceIDs = append(req.MustIncludeDeviceIDs, s[:n])
		default:
			return nil
		}
		s = s[n:]
	}
	return req
}

// cutHeader reads a tag of one byte and a varint of at most four.
func cutHeader(s string) (tag byte, n int, rest string, ok bool) {
	for i := 1; i < len(s) && i <= 4; i++ {
		if n |= int(s[i]&0x7f) << (7 * (i - 1)); s[i] < 0x80 {
			return s[0], n, s[i+1:], true
		}
	}
	return 0, 0, "", false
}
