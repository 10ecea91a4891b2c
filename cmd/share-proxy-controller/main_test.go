package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

// asProgram makes the test binary run main. A process can start the controller only once.
const asProgram = "RUN_AS_SHARE_PROXY_CONTROLLER"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// program prepares the controller to run outside a cluster, against that API server.
func program(t *testing.T, apiServer http.HandlerFunc, args ...string) *exec.Cmd {
	t.Helper()
	server := httptest.NewServer(apiServer)
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	testkit.Must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil,
		"{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}", server.URL), 0o600))
	self, err := os.Executable()
	testkit.Must(t, err)
	cmd := exec.CommandContext(testkit.Context(t), self, args...)
	cmd.Env = []string{asProgram + "=1", "KUBECONFIG=" + kubeconfig, "GORACE=atexit_sleep_ms=0"}
	return cmd
}

func forbidAll(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "no role", http.StatusForbidden)
}

// emptyCluster has no objects, and gives nobody the Lease.
func emptyCluster(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch query := r.URL.Query(); {
	case strings.Contains(r.URL.Path, "/leases") || query.Has("sendInitialEvents"):
		forbidAll(w, r)
	case query.Has("watch"):
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	default:
		_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": "1"}, "items": []}`)
	}
}

func TestAMistakeEndsTheControllerWithItsCause(t *testing.T) {
	for args, want := range map[string]string{
		"--wait=-1s":                    "--wait is -1s; use 0 or more",
		"--wait=30":                     `missing unit in duration "30"`,
		"--max-evictions-per-hour=-1":   "--max-evictions-per-hour is -1; use 0 or more",
		"--max-evictions-per-hour=many": `invalid argument "many" for "--max-evictions-per-hour"`,
		"--dryrun":                      "unknown flag: --dryrun",
		"--dry-run false":               `unknown command "false"`,
		"--metrics-address=9411":        `--metrics-address is "9411"; use HOST:PORT, :PORT, or 0`,
		"--probes-address=":             `--probes-address is ""; use HOST:PORT, :PORT, or 0`,
		"--lease-namespace=":            "outside a pod, give --lease-namespace",
		"--lease-namespace=GPUs\x1b[2J": `--lease-namespace is "GPUs\x1b[2J"; use the name of a namespace`,
		"":                              "list pods: ",
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			cmd := program(t, forbidAll, strings.Fields("--lease-namespace=a "+args)...)
			out, _ := cmd.CombinedOutput()
			if code := cmd.ProcessState.ExitCode(); code != 1 || !strings.Contains(string(out), want) {
				t.Errorf("got the exit code %d and %q, want 1 and %q", code, out, want)
			}
		})
	}
}
