package proxy

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestMerge(t *testing.T) {
	visible := func(value string) string { return `envs {key: "NVIDIA_VISIBLE_DEVICES" value: "` + value + `"}` }
	const kfd, x = `devices {container_path: "/dev/kfd"}`, `envs {key: "X" value: "1"}`
	for name, tc := range map[string]struct {
		a, b        string
		env         map[string]string
		want, clash string
	}{
		"device lists are joined":   {a: visible("a,b"), b: visible("c"), want: visible("a,b,c")},
		"a constant stays single":   {a: visible("void"), b: visible("void"), want: visible("void")},
		"equal entries are united":  {a: x + kfd, b: x + kfd + `devices {container_path: "/dev/dri"}`, want: x + kfd + `devices {container_path: "/dev/dri"}`},
		"CDI devices are all kept":  {a: `cdi_devices {name: "a"}`, b: `cdi_devices {name: "b"}`, want: `cdi_devices {name: "a"} cdi_devices {name: "b"}`},
		"the offer's env is added":  {env: map[string]string{"X": "1"}, want: x},
		"but replaces no variable":  {a: x, env: map[string]string{"X": "2"}, clash: "the vendor's plugin also sets the variable X"},
		"variables may not clash":   {a: x, b: `envs {key: "X" value: "2"}`, clash: "the variable X"},
		"annotations may not clash": {a: `annotations {key: "k" value: "1"}`, b: `annotations {key: "k" value: "2"}`, clash: "the annotation k"},
		"mounts may not clash":      {a: `mounts {container_path: "/m"}`, b: `mounts {container_path: "/m" read_only: true}`, clash: "the mount /m"},
		"nodes may not clash":       {a: kfd, b: `devices {container_path: "/dev/kfd" host_path: "/x"}`, clash: "the device node /dev/kfd"},
	} {
		t.Run(name, func(t *testing.T) {
			reply := func(text string) *pluginapi.AllocateResponse {
				r := &pluginapi.AllocateResponse{}
				testkit.Must(t, prototext.Unmarshal([]byte("container_responses {"+text+"}"), r))
				return r
			}
			a, b := reply(tc.a), reply(tc.b)
			got, err := merge([]*pluginapi.AllocateResponse{a, b}, tc.env)
			if tc.clash != "" && (err == nil || !strings.Contains(err.Error(), tc.clash)) || tc.clash == "" && !proto.Equal(got, reply(tc.want)) {
				t.Errorf("got %v, %v", got, err)
			}
			if !proto.Equal(a, reply(tc.a)) || !proto.Equal(b, reply(tc.b)) {
				t.Error("a kept reply was changed")
			}
		})
	}
}

func TestARequestsIDsAreNotOverwrittenWhileInUse(t *testing.T) {
	c := newCodec()
	decode := func(id string) (*pluginapi.PreferredAllocationRequest, []string) {
		req := &pluginapi.PreferredAllocationRequest{}
		data, err := c.Marshal(&pluginapi.PreferredAllocationRequest{
			ContainerRequests: []*pluginapi.ContainerPreferredAllocationRequest{{AvailableDeviceIDs: []string{id}}},
		})
		testkit.Must(t, errors.Join(err, c.Unmarshal(data, req)))
		return req, req.ContainerRequests[0].AvailableDeviceIDs
	}
	first, a := decode("a")
	second, _ := decode("b")
	c.release(second)
	decode("c")
	kept := keep([]string{a[0]})
	c.release(first)
	if _, d := decode("d"); kept[0] != "a" || d[0] != "d" {
		t.Errorf("got %v and %v", kept, d)
	}
}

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
