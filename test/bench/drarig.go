//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	resourceapi "k8s.io/api/resource/v1"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1"
	draapi "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/share-proxy/share-proxy/internal/api"
)

// draProxy is the binary under test as a DRA driver. Once the rig is ready, it has a client for claims.
func draProxy(r *rig) error {
	var flags []string
	for _, name := range []string{"state-dir", "dra-registry-dir", "dra-plugin-dir", "cdi-dir"} {
		dir := filepath.Join(r.dir, name)
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		flags = append(flags, "--"+name, dir)
	}
	r.awaitReady = func() error {
		if err := r.connectDriver(); err != nil {
			return r.explain(err)
		}
		return nil
	}
	return r.startProxy("dra", flags...)
}

func (r *rig) connectDriver() error {
	driver, err := r.registerDriver()
	if err != nil {
		return fmt.Errorf("register the DRA driver: %w", err)
	}
	devices, err := r.awaitDevices()
	if err != nil {
		return err
	}
	r.claims = &claimClient{driver: draapi.NewDRAPluginClient(driver), api: r.api.resources, cdiDir: filepath.Join(r.dir, "cdi-dir"), free: devices}
	return r.watchHealth(healthapi.NewDRAResourceHealthClient(driver))
}

// connect waits for a socket, and returns a connection that ends with the rig.
func (r *rig) connect(socket string) (*grpc.ClientConn, error) {
	if err := r.awaitFile(socket); err != nil {
		return nil, err
	}
	conn, err := dial(socket)
	if err != nil {
		return nil, err
	}
	r.cleanups = append(r.cleanups, func() { _ = conn.Close() })
	// The kubelet connects before it has anything to ask, and the driver offers nothing until then.
	conn.Connect()
	return conn, nil
}

// registerDriver does what the kubelet does on finding a socket in its registry directory.
func (r *rig) registerDriver() (*grpc.ClientConn, error) {
	conn, err := r.connect(filepath.Join(r.dir, "dra-registry-dir", api.Driver+"-reg.sock"))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	registrar := registerapi.NewRegistrationClient(conn)
	info, err := registrar.GetInfo(ctx, &registerapi.InfoRequest{}, grpc.WaitForReady(true))
	if err != nil {
		return nil, err
	}
	if info.Type != registerapi.DRAPlugin || info.Name != api.Driver || !slices.Contains(info.SupportedVersions, draapi.DRAPluginService) {
		return nil, fmt.Errorf("it says %v, want the driver %s with %s", info, api.Driver, draapi.DRAPluginService)
	}
	if _, err := registrar.NotifyRegistrationStatus(ctx, &registerapi.RegistrationStatus{PluginRegistered: true}); err != nil {
		return nil, err
	}
	return r.connect(info.Endpoint)
}

// awaitDevices waits until the slices have one device without a taint for each of the rig's IDs.
func (r *rig) awaitDevices() ([]device, error) {
	for deadline := time.After(patience); ; {
		published, created := r.api.resources.currentSlices()
		devices := usableDevices(published)
		if len(devices) == r.ids {
			return devices, nil
		}
		select {
		case <-created:
		case <-deadline:
			return nil, fmt.Errorf("the slices have %d usable devices, want %d", len(devices), r.ids)
		case <-r.ctx.Done():
			return nil, context.Cause(r.ctx)
		}
	}
}

func usableDevices(published []resourceapi.ResourceSlice) (devices []device) {
	for _, slice := range published {
		for _, d := range slice.Spec.Devices {
			if card := d.Attributes["id"].StringValue; card != nil && len(d.Taints) == 0 {
				devices = append(devices, device{name: d.Name, card: *card})
			}
		}
	}
	return devices
}

// watchHealth keeps the kubelet's stream of health reports open, because the proxy has work to do for it.
// The rig ends if the stream does.
func (r *rig) watchHealth(driver healthapi.DRAResourceHealthClient) error {
	stream, err := driver.NodeWatchResources(r.ctx, &healthapi.NodeWatchResourcesRequest{})
	if err != nil {
		return fmt.Errorf("watch the devices' health: %w", err)
	}
	var reading sync.WaitGroup
	r.cleanups = append(r.cleanups, reading.Wait)
	reading.Go(func() {
		for {
			report, err := stream.Recv()
			if err == nil {
				err = checkHealth(report, r.ids)
			}
			if err != nil {
				r.cancel(fmt.Errorf("watch the devices' health: %w\n%s", err, r.proxy.Tail()))
				return
			}
		}
	})
	return nil
}

func checkHealth(report *healthapi.NodeWatchResourcesResponse, want int) error {
	var healthy int
	for _, d := range report.Devices {
		if d.Health == healthapi.HealthStatus_HEALTHY {
			healthy++
		}
	}
	if healthy != want {
		return fmt.Errorf("%d are healthy, want %d", healthy, want)
	}
	return nil
}
