package scale

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// quiet is how long the controller is watched once it has read the cluster.
const quiet = 20 * time.Second

// BenchmarkController has one pod wait for which there is no plan, so that the planner keeps running.
// The controller inherits GOMEMLIMIT.
func BenchmarkController(b *testing.B) {
	program := filepath.Join(b.TempDir(), "controller")
	if out, err := exec.Command("go", "build", "-tags", "grpcnotrace", "-o", program, "../../cmd/share-proxy-controller").CombinedOutput(); err != nil {
		b.Fatalf("build the controller: %v\n%s", err, out)
	}
	for _, frontEnd := range []rt.FrontEnd{rt.Plugin, rt.DRA} {
		for _, nodes := range []int{500, 5000} {
			b.Run(fmt.Sprintf("%s/%d nodes", frontEnd, nodes), func(b *testing.B) {
				for b.Loop() {
					measure(b, program, clusterOf(b, frontEnd, nodes))
				}
			})
		}
	}
}

// clusterOf gives each node 60 labels, and each pod 5 labels and the usual 2 tolerations.
func clusterOf(b *testing.B, frontEnd rt.FrontEnd, nodes int) *apiServer {
	w := rt.Crowded(rand.New(rand.NewPCG(1, 1)), time.Now(), frontEnd, nodes)
	w.Pending("no-plan", rt.Cards(9), rt.Priority(10))
	server := newAPIServer()
	w.Each(func(object runtime.Object) {
		switch o := object.(type) {
		case *corev1.Node:
			addLabels(o.Labels, 60)
		case *corev1.Pod:
			addLabels(o.Labels, 5)
			for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
				toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))}
				o.Spec.Tolerations = append(o.Spec.Tolerations, toleration)
			}
		}
		if err := server.add(object); err != nil {
			b.Fatal(err)
		}
	})
	return server
}

func addLabels(labels map[string]string, count int) {
	for i := range count {
		labels[fmt.Sprint("feature.example.com/label-", i)] = "some-value"
	}
}

func measure(b *testing.B, program string, cluster *apiServer) {
	server := httptest.NewServer(cluster)
	defer server.Close()
	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	text := "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '" + server.URL + "'}}]}"
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
	metrics := freeAddress()
	controller := exec.Command(program, "--lease-namespace=default", "--metrics-address="+metrics, "--probes-address=0")
	controller.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig)
	if testing.Verbose() {
		controller.Stderr = os.Stderr
	}
	if err := controller.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() {
		_ = controller.Process.Kill()
		_ = controller.Wait()
	}()
	for deadline := time.Now().Add(5 * time.Minute); passes(metrics) == 0; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatal("the controller has made no pass; -v shows its log")
		}
	}
	writesBefore := cluster.writes.Load()
	cpuBefore, _ := usageOf(b, controller.Process.Pid)
	time.Sleep(quiet)
	cpu, peakMiB := usageOf(b, controller.Process.Pid)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peakMiB, "peak-MiB")
	b.ReportMetric(cpuBefore, "start-CPU-s")
	b.ReportMetric(100*(cpu-cpuBefore)/quiet.Seconds(), "%core")
	b.ReportMetric(float64(cluster.writes.Load()-writesBefore), "writes")
}

func freeAddress() string {
	server := httptest.NewServer(nil)
	defer server.Close()
	return server.Listener.Addr().String()
}

var passCount = regexp.MustCompile(`controller_runtime_reconcile_total\{controller="room",result="requeue_after"\} (\d+)`)

// passes returns 0 until the controller serves its metrics.
func passes(address string) int {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return 0
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	match := passCount.FindSubmatch(text)
	if match == nil {
		return 0
	}
	count, _ := strconv.Atoi(string(match[1]))
	return count
}

func usageOf(b *testing.B, pid int) (cpuSeconds, peakMiB float64) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		b.Fatal(err)
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	if statErr != nil || statusErr != nil {
		b.Fatal(statErr, statusErr)
	}
	return stat.CPUTime(), float64(status.VmHWM) / (1 << 20)
}
