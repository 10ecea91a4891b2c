package main

import (
	"errors"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/input/facts"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const byProduct = `{from: nvidia.com/gpu, devices: {product: Tesla T4}, offer: [{replicas: 2}]}`

func TestAPodThatNeedsNVMLExitsForItOnlyOnce(t *testing.T) {
	if _, err := facts.ReadNVML(""); !errors.Is(err, facts.ErrNoLibrary) {
		t.Skip("needs a build with cgo, on a machine without NVIDIA's library")
	}
	h := newHost(t)
	h.env = []string{"KUBERNETES_SERVICE_HOST=api", "NVIDIA_VISIBLE_DEVICES=all"}
	h.write("config.yaml", configOf(byProduct))
	first := h.command("run", "--config", "config.yaml")
	first.Stderr = h.log
	testkit.Must(t, first.Start())
	h.log.Await(t, "waiting for vendors")
	vendor := h.startVendor(fakevendor.Options{}, "GPU-a")
	h.log.Await(t, "exiting, so that the kubelet makes a new one")
	if _ = first.Wait(); first.ProcessState.ExitCode() != 1 {
		t.Errorf("the proxy ended with %v", first.ProcessState)
	}

	vendor.Kill()
	h.run(byProduct)
	h.startVendor(fakevendor.Options{}, "GPU-a")
	h.log.Await(t, "is not in share-proxy's container")
	h.stop()
}

func TestWaitingForTheToolkit(t *testing.T) {
	h := newHost(t)
	for _, ready := range []bool{false, true} {
		log, cmd := testkit.NewLog(t), h.command("wait-for-toolkit", "--ready-file", filepath.Join(h.dir, "ready"))
		cmd.Stderr = log
		testkit.Must(t, cmd.Start())
		if log.Await(t, "waiting for"); ready {
			h.write("ready", "")
		} else {
			testkit.Must(t, cmd.Process.Signal(syscall.SIGTERM))
		}
		if err := cmd.Wait(); (err == nil) != ready {
			t.Errorf("ready %v: it ended with %v", ready, err)
		}
	}
}
