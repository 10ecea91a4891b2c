package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/status"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	gpu       = "nvidia.com/gpu"
	shared    = "nvidia.com/sharedgpu"
	shareFour = `{from: nvidia.com/gpu, offer: [{name: nvidia.com/sharedgpu, replicas: 4}]}`
)

// TestMain lets the test binary stand in for the real one, so that signals and exit codes are real.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_SHARE_PROXY") != "" {
		main()
	}
	os.Exit(m.Run())
}

// host is a fake node. Its commands find their directories through variables, as in a pod.
type host struct {
	*testing.T
	dir     string
	kubelet *fakekubelet.Kubelet
	log     *testkit.Log
	proxy   *exec.Cmd
	env     []string // more variables for every command
}

func newHost(t *testing.T) *host {
	t.Parallel()
	h := &host{T: t, dir: testkit.Dir(t), log: testkit.NewLog(t)}
	var err error
	h.kubelet, err = fakekubelet.Start(h.dir, fakekubelet.Options{})
	testkit.Must(t, err)
	t.Cleanup(h.kubelet.Stop)
	return h
}

func (h *host) vendorDir() string { return filepath.Join(h.dir, "vendor") }

func (h *host) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(testkit.Context(h), os.Args[0], args...)
	cmd.Dir, cmd.Env = h.dir, []string{
		"RUN_AS_SHARE_PROXY=1", "GORACE=atexit_sleep_ms=0", "SHARE_PROXY_HTTP_ADDRESS=127.0.0.1:0", "SHARE_PROXY_VENDOR_DIR=" + h.vendorDir(),
		"SHARE_PROXY_KUBELET_DIR=" + h.kubelet.PluginDir(), "SHARE_PROXY_POD_RESOURCES_SOCKET=" + h.kubelet.PodResourcesSocket(),
	}
	cmd.Env = append(cmd.Env, h.env...)
	return cmd
}

// cli runs a command to its end, and checks its exit code and the texts in its output.
func (h *host) cli(stdin string, args []string, code int, texts ...string) string {
	h.Helper()
	cmd := h.command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		testkit.Must(h, err)
	}
	if got := cmd.ProcessState.ExitCode(); got != code {
		h.Errorf("%q exited with %d, want %d:\n%s", args, got, code, out)
	}
	for _, text := range texts {
		if !bytes.Contains(out, []byte(text)) {
			h.Errorf("%q did not say %q:\n%s", args, text, out)
		}
	}
	return string(out)
}

func configOf(rules string) string { return "{version: v1, rules: [" + rules + "]}" }

func (h *host) write(name, text string) {
	h.Helper()
	testkit.Must(h, os.WriteFile(filepath.Join(h.dir, name), []byte(text), 0o600))
}

// run starts the proxy on config.yaml, or without rules on the default config, and waits until it serves.
func (h *host) run(rules string, args ...string) {
	h.Helper()
	if rules != "" {
		h.write("config.yaml", configOf(rules))
		args = append(args, "--config", "config.yaml")
	}
	proxy := h.command(append([]string{"run"}, args...)...)
	h.proxy, h.log = proxy, testkit.NewLog(h)
	proxy.Stderr, proxy.Cancel = h.log, func() error { return proxy.Process.Signal(syscall.SIGTERM) }
	testkit.Must(h, proxy.Start())
	h.Cleanup(func() {
		if _ = proxy.Wait(); !proxy.ProcessState.Success() {
			h.Errorf("the proxy ended with %v", proxy.ProcessState)
		}
	})
	h.log.Await(h, "waiting for vendors")
	h.get("/startupz", http.StatusOK)
}

func (h *host) stop() {
	h.Helper()
	testkit.Must(h, h.proxy.Process.Signal(syscall.SIGTERM))
	testkit.Must(h, h.proxy.Wait())
}

func (h *host) startVendor(opts fakevendor.Options, ids ...string) *fakevendor.Plugin {
	h.Helper()
	if opts.Dir == "" {
		opts.Dir = h.vendorDir()
	}
	opts.Resources = map[string][]fakevendor.Device{gpu: fakevendor.Devices(ids...)}
	vendor, err := fakevendor.Start(opts)
	testkit.Must(h, err)
	h.Cleanup(vendor.Kill)
	return vendor
}

func (h *host) await(name string, healthy int) {
	h.Helper()
	testkit.Must(h, h.kubelet.Wait(testkit.Context(h), func(s fakekubelet.State) bool { return len(s.Resources[name].Healthy) == healthy }))
}

func (h *host) admit(pod, name string, count int) error {
	_, err := h.kubelet.Admit(testkit.Context(h), fakekubelet.NewPod(pod, name, count))
	return err
}

// awaitPodNames waits until a whole read of the holds has been applied.
func (h *host) awaitPodNames() {
	h.Helper()
	reads := h.kubelet.State().ListAnswers
	testkit.Must(h, h.kubelet.Wait(testkit.Context(h), func(s fakekubelet.State) bool { return s.ListAnswers >= reads+2 }))
}

var address = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func (h *host) get(path string, code int) string {
	h.Helper()
	resp, err := http.Get("http://" + address.FindString(h.log.Await(h, "starting")) + path)
	testkit.Must(h, err)
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != code {
		h.Fatalf("GET %s: %s %s (%v), want %d", path, resp.Status, body, err, code)
	}
	return string(body)
}

func (h *host) status() (report status.Report) {
	h.Helper()
	testkit.Must(h, json.Unmarshal([]byte(h.cli("", []string{"status", "-o", "json"}, 0)), &report))
	return report
}
