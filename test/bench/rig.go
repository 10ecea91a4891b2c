//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/share-proxy/share-proxy/test/bench/launch"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

const patience = 30 * time.Second

// rig is one kubelet with one arrangement of plugins under it.
type rig struct {
	lab     *lab
	dir     string
	ids     int
	kubelet *fakekubelet.Kubelet
	// binary is the share-proxy that a step starts.
	binary string
	// offerKeys are added to its offer. WrapProxy, if set, changes its command.
	offerKeys string
	wrapProxy func(*exec.Cmd)
	// proxy and api are set only where share-proxy runs.
	proxy *launch.Process
	api   *apiServer
	// claims is set only where it runs as a DRA driver.
	claims *claimClient
	// awaitReady returns once pods can get all the IDs.
	awaitReady func() error

	// ctx ends when any of the rig's processes does, so that nothing waits for a dead one.
	ctx       context.Context
	cancel    context.CancelCauseFunc
	processes []*launch.Process
	cleanups  []func()
}

// newRig takes the steps, and returns once that many healthy IDs are on offer.
func (l *lab) newRig(ctx context.Context, ids int, steps ...func(*rig) error) (_ *rig, err error) {
	r := &rig{lab: l, ids: ids, binary: l.proxy}
	r.awaitReady = func() error { return r.awaitHealthy(ids) }
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	if r.dir, err = os.MkdirTemp(l.dir, ""); err != nil {
		return nil, err
	}
	if err := os.Mkdir(r.vendorDir(), 0o700); err != nil {
		return nil, err
	}
	if r.kubelet, err = fakekubelet.Start(r.dir, fakekubelet.Options{}); err != nil {
		return nil, err
	}
	r.cleanups = append(r.cleanups, r.kubelet.Stop)
	for _, step := range steps {
		if err := step(r); err != nil {
			return nil, err
		}
	}
	return r, r.awaitReady()
}

func (r *rig) close() {
	r.cancel(nil)
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func (r *rig) vendorDir() string { return filepath.Join(r.dir, "vendor") }

// vendorSocket is where NVIDIA's plugin serves, when it runs behind the proxy or the relay.
func (r *rig) vendorSocket() string { return filepath.Join(r.vendorDir(), "nvidia-gpu.sock") }

func (r *rig) start(name string, cmd *exec.Cmd) (*launch.Process, error) {
	p, err := launch.Start(cmd, filepath.Join(r.dir, name+".log"), r.cancel)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	r.processes, r.cleanups = append(r.processes, p), append(r.cleanups, p.Kill)
	return p, nil
}

// awaitHealthy waits until the kubelet has the whole list, with that many IDs healthy.
func (r *rig) awaitHealthy(count int) error {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	err := r.kubelet.Wait(ctx, func(s fakekubelet.State) bool {
		got := s.Resources[resource]
		return got.Connected && len(got.Healthy) == count && len(got.Unhealthy) == r.ids-count
	})
	if err != nil {
		return r.explain(fmt.Errorf("expected %d healthy IDs of %d: %w", count, r.ids, err))
	}
	return nil
}

// explain adds the logs to an error, unless the end of a process or of the run lies behind it.
func (r *rig) explain(err error) error {
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	for _, p := range r.processes {
		err = errors.Join(err, errors.New(p.Tail()))
	}
	return err
}

func (r *rig) awaitFile(path string) error {
	for begun := time.Now(); ; {
		_, err := os.Stat(path)
		if err == nil || time.Since(begun) > patience {
			return err
		}
		if err := r.sleep(5 * time.Millisecond); err != nil {
			return err
		}
	}
}

func (r *rig) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

// slicingNVIDIA is NVIDIA's plugin with its own time-slicing, straight under the kubelet.
func slicingNVIDIA(r *rig) error {
	config := filepath.Join(r.dir, "nvidia.yaml")
	text := fmt.Sprintf("version: v1\nsharing: {timeSlicing: {resources: [{name: %s, replicas: %d}]}}\n", resource, r.ids/cards)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return err
	}
	_, err := r.start("nvidia", r.lab.nvidiaCommand(r.kubelet.PluginDir(), "--config-file", config))
	return err
}

// plainNVIDIA is NVIDIA's plugin without sharing, behind the proxy.
func plainNVIDIA(r *rig) error {
	_, err := r.start("nvidia", r.lab.nvidiaCommand(r.vendorDir()))
	return err
}

// shareProxy is the binary under test as a device plugin.
func shareProxy(r *rig) error { return r.startProxy("device-plugin") }

// startProxy runs the binary under test, with the Node and Pod watches and metrics on.
func (r *rig) startProxy(via string, flags ...string) (err error) {
	r.api = startAPIServer(r.kubelet)
	r.cleanups = append(r.cleanups, r.api.close)
	config, kubeconfig := filepath.Join(r.dir, "config.yaml"), filepath.Join(r.dir, "kubeconfig")
	text := fmt.Sprintf("version: v1\nrules: [{from: %s, via: %s, offer: [{replicas: %d, %s}]}]\n", resource, via, r.ids/cards, r.offerKeys)
	if err := errors.Join(os.WriteFile(config, []byte(text), 0o600), os.WriteFile(kubeconfig, r.api.kubeconfig(), 0o600)); err != nil {
		return err
	}
	args := []string{
		"run", "--config", config,
		"--kubelet-dir", r.kubelet.PluginDir(), "--pod-resources-socket", r.kubelet.PodResourcesSocket(), "--vendor-dir", r.vendorDir(),
		"--node-name", nodeName, "--kubeconfig", kubeconfig, "--http-address", "127.0.0.1:0",
	}
	cmd := r.lab.command(r.binary, append(args, flags...)...)
	if r.wrapProxy != nil {
		r.wrapProxy(cmd)
	}
	r.proxy, err = r.start("share-proxy", cmd)
	if err != nil {
		return err
	}
	return r.awaitFile(filepath.Join(r.vendorDir(), "kubelet.sock"))
}

// bareRelay is the floor: this program again, as a relay in front of NVIDIA's plugin without sharing.
func bareRelay(r *rig) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// With no socket to register at, the plugin only serves.
	if _, err := r.start("nvidia", r.lab.nvidiaCommand(r.vendorDir(), "--kubelet-socket=")); err != nil {
		return err
	}
	vendor := r.vendorSocket()
	if err := r.awaitFile(vendor); err != nil {
		return err
	}
	_, err = r.start("relay", r.lab.command(self, relayCommand, vendor, r.kubelet.Socket(), strconv.Itoa(r.ids/cards)))
	return err
}
