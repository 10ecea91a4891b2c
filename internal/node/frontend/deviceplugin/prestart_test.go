package deviceplugin

import (
	"testing"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

func TestALimitThatNobodyWouldSetIsNotGranted(t *testing.T) {
	for _, tc := range []struct {
		limit             string
		preStart, refused bool
	}{
		{"v1:100:dmem", false, true},
		{"v1:100:dmem", true, false},
		{"v1:100:nvidia", false, false},
		{"", false, false},
	} {
		s := &pluginServer{options: &pluginapi.DevicePluginOptions{PreStartRequired: tc.preStart}}
		refusal := s.checkPreStart(replicas.Grant{Env: map[string]string{api.EnvLimit: tc.limit}})
		if (refusal != nil) != tc.refused {
			t.Errorf("%+v: got %v", tc, refusal)
		}
	}
}

func TestANameStaysRegisteredWhenItsLastLimitGoes(t *testing.T) {
	s := &pluginServer{options: &pluginapi.DevicePluginOptions{PreStartRequired: true}, setsLimits: true}
	if s.needsOtherOptions(core.Listing{}) {
		t.Error("it registers again")
	}
}
