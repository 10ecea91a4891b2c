package fakedra

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// Kubelet is the kubelet's side of the DRA API, over real sockets. It remembers no claim, and makes a call
// about one only when asked: that goes to the driver that is there now, and fails at once if there is none.
type Kubelet struct {
	// The driver registers in RegistryDir, serves in PluginDir, and writes its specs to CDIDir.
	RegistryDir, PluginDir, CDIDir string

	// mu lets one verdict be sent at a time, as upstream's helper expects.
	mu      sync.Mutex
	refusal string
}

// NewKubelet makes its directories under root, whose path must be short enough for Unix sockets.
func NewKubelet(root string) (*Kubelet, error) {
	k := &Kubelet{RegistryDir: filepath.Join(root, "registry"), PluginDir: filepath.Join(root, "plugin"), CDIDir: filepath.Join(root, "cdi")}
	return k, errors.Join(os.Mkdir(k.RegistryDir, 0o750), os.Mkdir(k.PluginDir, 0o750), os.Mkdir(k.CDIDir, 0o750))
}

// Start registers each driver that appears, and stays connected to it, until stop is called.
func (k *Kubelet) Start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			_ = k.withDriver(ctx, func(conn *grpc.ClientConn) error { return k.register(ctx, conn) })
			time.Sleep(5 * time.Millisecond) // the real one looks once a second
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// register sends the verdict on a driver. If it is accepted, that returns when its connection has ended.
func (k *Kubelet) register(ctx context.Context, conn *grpc.ClientConn) error {
	// An empty call makes the connection.
	if _, err := drapb.NewDRAPluginClient(conn).NodeUnprepareResources(ctx, &drapb.NodeUnprepareResourcesRequest{}); err != nil {
		return err
	}
	if err := k.sendVerdict(ctx); err != nil {
		return err
	}
	conn.WaitForStateChange(ctx, connectivity.Ready)
	return nil
}

// Refuse tells the driver that it is not accepted, and each later one too until [Kubelet.StopRefusing].
func (k *Kubelet) Refuse(ctx context.Context, why string) {
	k.mu.Lock()
	k.refusal = why
	k.mu.Unlock()
	_ = k.sendVerdict(ctx) // a driver answers a refusal with an error
}

// StopRefusing accepts the next driver. One that was refused while it was connected hears nothing.
func (k *Kubelet) StopRefusing() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.refusal = ""
}

func (k *Kubelet) sendVerdict(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.withRegistrar(ctx, func(registrar registerapi.RegistrationClient, _ string) error {
		_, err := registrar.NotifyRegistrationStatus(ctx, &registerapi.RegistrationStatus{PluginRegistered: k.refusal == "", Error: k.refusal})
		return err
	})
}

// Outcome is what became of one claim.
type Outcome struct {
	// Containers has what the runtime would give each of the claim's containers.
	Containers []Container
	Err        error

	devices []*drapb.Device
}

// Prepare makes one call for all the claims, and returns their outcomes in the same order.
func (k *Kubelet) Prepare(ctx context.Context, claims ...Claim) []Outcome {
	var reply *drapb.NodePrepareResourcesResponse
	err := k.withDriver(ctx, func(conn *grpc.ClientConn) (err error) {
		reply, err = drapb.NewDRAPluginClient(conn).NodePrepareResources(ctx, &drapb.NodePrepareResourcesRequest{Claims: onWire(claims...)})
		return err
	})
	outcomes := make([]Outcome, len(claims))
	for i, claim := range claims {
		switch result := reply.GetClaims()[claim.UID]; {
		case err != nil:
			outcomes[i].Err = err
		case result == nil:
			outcomes[i].Err = errors.New("the reply lacks the claim")
		case result.Error != "":
			outcomes[i].Err = errors.New(result.Error)
		default:
			outcomes[i].devices = result.Devices
			outcomes[i].Containers, outcomes[i].Err = k.startContainers(claim, result.Devices)
		}
	}
	return outcomes
}

// Unprepare tells the driver that a claim's pod has ended.
func (k *Kubelet) Unprepare(ctx context.Context, claim Claim) error {
	return k.withDriver(ctx, func(conn *grpc.ClientConn) error {
		reply, err := drapb.NewDRAPluginClient(conn).NodeUnprepareResources(ctx, &drapb.NodeUnprepareResourcesRequest{Claims: onWire(claim)})
		if result := reply.GetClaims()[claim.UID]; err == nil && (result == nil || result.Error != "") {
			return fmt.Errorf("the claim was not unprepared: %s", result.GetError())
		}
		return err
	})
}

// WatchHealth passes each of the driver's reports on, until done returns true.
func (k *Kubelet) WatchHealth(ctx context.Context, done func([]*healthapi.DeviceHealth) bool) error {
	return k.withDriver(ctx, func(conn *grpc.ClientConn) error {
		stream, err := healthapi.NewDRAResourceHealthClient(conn).NodeWatchResources(ctx, &healthapi.NodeWatchResourcesRequest{})
		for err == nil {
			var report *healthapi.NodeWatchResourcesResponse
			if report, err = stream.Recv(); err == nil && done(report.Devices) {
				break
			}
		}
		return err
	})
}

func onWire(claims ...Claim) (all []*drapb.Claim) {
	for _, c := range claims {
		all = append(all, &drapb.Claim{Namespace: Namespace, Name: c.Name, Uid: c.UID})
	}
	return all
}

// withDriver calls use with a connection to the endpoint that the driver names.
func (k *Kubelet) withDriver(ctx context.Context, use func(*grpc.ClientConn) error) error {
	return k.withRegistrar(ctx, func(_ registerapi.RegistrationClient, endpoint string) error { return withConn(endpoint, use) })
}

func (k *Kubelet) withRegistrar(ctx context.Context, use func(registrar registerapi.RegistrationClient, endpoint string) error) error {
	sockets, _ := filepath.Glob(filepath.Join(k.RegistryDir, "*.sock"))
	if len(sockets) != 1 {
		return fmt.Errorf("%s has %d sockets, not 1", k.RegistryDir, len(sockets))
	}
	return withConn(sockets[0], func(conn *grpc.ClientConn) error {
		registrar := registerapi.NewRegistrationClient(conn)
		info, err := registrar.GetInfo(ctx, &registerapi.InfoRequest{})
		if err != nil {
			return err
		}
		if info.Type != registerapi.DRAPlugin || info.Name != Driver || !slices.Contains(info.SupportedVersions, drapb.DRAPluginService) {
			return fmt.Errorf("%v is not the DRA driver %s", info, Driver)
		}
		return use(registrar, info.Endpoint)
	})
}

func withConn(socket string, use func(*grpc.ClientConn) error) error {
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	return errors.Join(use(conn), conn.Close())
}
