package admission

import (
	"context"
	"net"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/unixrpc"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// fickleKubelet accepts a registration, and hangs up before it has asked for the devices.
type fickleKubelet struct {
	pluginapi.UnimplementedRegistrationServer
	dir      string
	accepted wait.Bell
}

func (k fickleKubelet) Register(ctx context.Context, req *pluginapi.RegisterRequest) (*pluginapi.Empty, error) {
	conn, err := unixrpc.Dial(ctx, filepath.Join(k.dir, req.Endpoint))
	if err != nil {
		return nil, err
	}
	defer k.accepted.Ring()
	defer func() { _ = conn.Close() }()
	_, err = pluginapi.NewDevicePluginClient(conn).GetDevicePluginOptions(ctx, &pluginapi.Empty{})
	return &pluginapi.Empty{}, err
}

func TestAKubeletThatHangsUpBeforeItsStreamIsNotWaitedFor(t *testing.T) {
	r := newRig(t)
	r.opts.KubeletDir = testkit.Dir(t)
	listener, err := net.Listen("unix", filepath.Join(r.opts.KubeletDir, api.KubeletSocket))
	r.must(err)
	server, kubelet := grpc.NewServer(), fickleKubelet{dir: r.opts.KubeletDir, accepted: wait.NewBell()}
	pluginapi.RegisterRegistrationServer(server, kubelet)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	r.sharing(shareFour)
	for i := range 2 {
		select {
		case <-kubelet.accepted:
		case <-time.After(10 * time.Second):
			t.Fatalf("registration %d did not come", i+1)
		}
	}
}
