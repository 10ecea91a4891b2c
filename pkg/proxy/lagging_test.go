package proxy

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/test/testkit"
)

// laggingKubelet is a stream whose lists go out only as the test takes them.
type laggingKubelet struct {
	grpc.ServerStream
	rig     *rig
	outlet  *outlet
	offered chan int // the length of each list
	taken   chan struct{}
}

func (k *laggingKubelet) Context() context.Context { return k.rig.Context() }

func (k *laggingKubelet) Send(list *pluginapi.ListAndWatchResponse) error {
	select {
	case k.offered <- len(list.Devices):
		select {
		case <-k.taken:
		case <-k.Context().Done():
		}
	case <-k.Context().Done():
	}
	return k.Context().Err()
}

func (k *laggingKubelet) allocate(id string) error {
	_, err := k.outlet.Allocate(testkit.Context(k.rig), &pluginapi.AllocateRequest{
		ContainerRequests: []*pluginapi.ContainerAllocateRequest{{DevicesIds: []string{id}}},
	})
	return err
}

// withdrawAndRestore lists four replicas and then two, and stops with the second list on its way
// and the config back at four.
func withdrawAndRestore(r *rig) *laggingKubelet {
	r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	k := &laggingKubelet{rig: r, outlet: newOutlet(r.proxy, sharedName), offered: make(chan int), taken: make(chan struct{})}
	go func() { _ = k.outlet.send(k, &stream{}) }()
	<-k.offered
	k.taken <- struct{}{}
	r.must(r.proxy.SetConfig(r.config(`{from: "*", offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}`)))
	<-k.offered
	r.must(r.proxy.SetConfig(r.config(shareFour)))
	return k
}

func TestAnIDIsNotGrantedWhileTheKubeletsLastListLacksIt(t *testing.T) {
	r := newRig(t)
	k := withdrawAndRestore(r)
	r.wantError(k.allocate("a::3"), "is not on offer")
	r.must(k.allocate("a::1"))
}

func TestAnIDThatHasJustComeBackIsGrantedOnlyWhenTheKubeletHasHadTimeToSeeIt(t *testing.T) {
	r := newRig(t)
	r.timing.settle = 200 * time.Millisecond
	k := withdrawAndRestore(r)
	k.taken <- struct{}{}
	<-k.offered
	sent := time.Now()
	k.taken <- struct{}{}
	r.must(k.allocate("a::3"))
	if took := time.Since(sent); took < r.timing.settle {
		t.Errorf("granted %v after its list was sent, want at least %v", took, r.timing.settle)
	}
}
