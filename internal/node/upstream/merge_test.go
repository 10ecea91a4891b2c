package upstream

import (
	"strings"
	"testing"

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
