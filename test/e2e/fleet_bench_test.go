package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

const fleetNodes = 5000

// BenchmarkFleetStatus times kubectl share-proxy on Nodes that are only API objects, against the
// real API server. Each has 8 cards under 3 names, the proxy's other keys, 60 more labels and 30 images.
//
//	go test -run '^$' -bench FleetStatus -benchtime 3x -timeout 30m
func BenchmarkFleetStatus(b *testing.B) {
	n := lab.Node(b)
	plugin := n.Plugin().Binary
	// The node controller would patch every Node that has no kubelet, beside the measurement.
	signalControllers := func(signal string) {
		n.Run("sh", "-c", `kill -"$0" "$(cat "$1")"`, signal, lab.State+"/kube-controller-manager.pid")
	}
	signalControllers("STOP")
	b.Cleanup(func() {
		eachAtOnce(b, fleetNodes, func(i int) error {
			_, err := n.API.Do(http.MethodDelete, "/api/v1/nodes/"+fleetName(i), nil)
			return err
		})
		signalControllers("CONT")
	})
	eachAtOnce(b, fleetNodes, func(i int) error {
		node, err := fleetNode(i)
		if err == nil {
			_, err = n.API.Do(http.MethodPost, "/api/v1/nodes", node)
		}
		return err
	})
	pod := podAsking(limit(gpuMemory, 50))
	if err := submit(n.API, 0, withSpec(pod, "schedulerName", "none")); err != nil {
		b.Fatal(err)
	}

	for _, tc := range []struct {
		command, each string
		count         int
	}{
		{"version", "kubectl share-proxy", 1}, // the floor of the method
		{"status", " current ", 3 * fleetNodes},
		{"status -o wide", " current ", 24 * fleetNodes},
		{"status -o json", `"summary": "current"`, fleetNodes},
		{"why pod-0", fmt.Sprintf("[fragmented], on %d nodes", fleetNodes), 1},
	} {
		b.Run(tc.command, func(b *testing.B) {
			var peakKiB int64
			for b.Loop() {
				b.StopTimer()
				forgetOwnPeak(b)
				b.StartTimer()
				cmd := lab.Command(append([]string{plugin}, strings.Fields(tc.command)...)...)
				out, err := cmd.Output()
				if count := bytes.Count(out, []byte(tc.each)); err != nil || count != tc.count {
					b.Fatalf("%q is printed %d times, want %d: %v", tc.each, count, tc.count, err)
				}
				peakKiB = max(peakKiB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/op")
			b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
		})
	}
}

// forgetOwnPeak matters because a new program's peak memory starts at that of its parent.
func forgetOwnPeak(b *testing.B) {
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		b.Fatal(err)
	}
}

func fleetName(i int) string { return fmt.Sprintf("fleet-%04d", i) }

func fleetNode(i int) (cluster.Object, error) {
	const product = "NVIDIA A100-SXM4-80GB"
	labels, annotations := map[string]string{prefix + "sharing": "true"}, map[string]string{}
	for l := range 60 {
		labels[fmt.Sprint("feature.node.example/cpu-cpuid.feature-", l)] = "true"
	}
	s := summary.Node{Version: summary.Version, Proxy: "v1.0.0"}
	for c := range 8 {
		id, used := fmt.Sprintf("GPU-%08x-%04x-4000-8000-000000000000", i*2654435761%(1<<32), c), 40+(i+c)%30
		s.Cards = append(s.Cards, summary.Card{
			ID: id, Index: &c, PCIAddress: fmt.Sprintf("0000:%02x:00.0", c+1), Product: product, MemoryMiB: 80 << 10,
			Offers: []summary.Offer{
				{Name: gpu, Kind: "exclusive", Slots: 1}, {Name: sharedGPU, Kind: "replicas", Slots: 4},
				{Name: gpuMemory, Kind: "memory", UnitMiB: 1024, Slots: 80, Used: used, Free: 80 - used},
			},
		})
		for key, value := range map[string]string{
			"name": product, "uuid": id, "memory.total": "81920", "memory.used": strconv.Itoa(used << 10), "memory.free": strconv.Itoa((80 - used) << 10),
		} {
			annotations[fmt.Sprintf("%sdevices.%d.%s", prefix, c, key)] = value
		}
	}
	text, err := json.Marshal(s)
	annotations[summary.Annotation] = string(text)
	var images []cluster.Object
	for m := range 30 {
		name := fmt.Sprint("registry.example/team/image-", m)
		images = append(images, cluster.Object{"names": []string{fmt.Sprintf("%s@sha256:%064x", name, i*30+m), name + ":v1"}, "sizeBytes": 1 << 30})
	}
	room := cluster.Object{"cpu": 64, "memory": "512Gi", "pods": 110, gpu: 8, sharedGPU: 32, gpuMemory: 640}
	return cluster.Object{
		"metadata": cluster.Object{"name": fleetName(i), "labels": labels, "annotations": annotations},
		"status": cluster.Object{
			"capacity": room, "allocatable": room, "images": images, "conditions": []cluster.Object{{"type": "Ready", "status": "True"}},
		},
	}, err
}
