package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

const topNamespaces = 100

var topPods = flag.Int("top-pods", 50_000, "how many pods BenchmarkTop lists; at least 100")

// BenchmarkTop times kubectl share-proxy top -A on pods that are only API objects, against the real API server.
// All run and have the annotation, and one in 50 has 8 cards. Each has 8 labels, 10 variables, a probe, two volumes and a status.
//
//	go test -run '^$' -bench 'Top$' -benchtime 3x -timeout 60m
func BenchmarkTop(b *testing.B) {
	n := lab.Node(b)
	plugin := n.Plugin().Binary
	// The controllers would delete pods whose node does not exist, and the scheduler would keep a copy of each.
	signalControllers := func(signal string) {
		for _, program := range []string{"kube-controller-manager", "kube-scheduler"} {
			n.Run("sh", "-c", `kill -"$0" "$(cat "$1")"`, signal, lab.State+"/"+program+".pid")
		}
	}
	signalControllers("STOP")
	b.Cleanup(func() {
		defer signalControllers("CONT")
		eachAtOnce(b, *topPods, func(i int) error {
			_, err := n.API.Do(http.MethodDelete, topNamespacePath(i)+"/pods/"+topPodName(i)+"?gracePeriodSeconds=0", nil)
			return err
		})
		for i := range topNamespaces {
			n.Send(http.MethodDelete, topNamespacePath(i), nil)
		}
	})
	for i := range topNamespaces {
		n.Send(http.MethodPost, "/api/v1/namespaces", cluster.Object{"metadata": cluster.Object{"name": topNamespace(i)}})
		n.Send(http.MethodPost, topNamespacePath(i)+"/serviceaccounts", cluster.Object{"metadata": cluster.Object{"name": "default"}})
	}
	eachAtOnce(b, *topPods, func(i int) error { return addTopPod(n.API, i) })
	b.Logf("a pod has %d bytes of JSON", len(n.Send(http.MethodGet, topNamespacePath(1)+"/pods/"+topPodName(1), nil)))

	var cards int
	for i := range *topPods {
		cards += topCards(i)
	}
	for _, tc := range []struct {
		flags, each string
		count       int
	}{
		{"-o text", "] 75%", *topPods},
		{"-o wide", "] 75%", cards},
		{"-o json", `"writtenAt"`, *topPods},
		{"-o yaml", "writtenAt:", *topPods},
		{"-o csv", `"driver"`, cards},
		{"--by namespace", "] 75%", topNamespaces},
	} {
		b.Run(tc.flags, func(b *testing.B) {
			var peakKiB int64
			for b.Loop() {
				b.StopTimer()
				forgetOwnPeak(b)
				b.StartTimer()
				cmd := lab.Command(append([]string{plugin, "top", "-A"}, strings.Fields(tc.flags)...)...)
				out, err := cmd.Output()
				if count := bytes.Count(out, []byte(tc.each)); err != nil || count != tc.count {
					b.Fatalf("%q is printed %d times, want %d: %v", tc.each, count, tc.count, err)
				}
				peakKiB = max(peakKiB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(*topPods), "pods")
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/op")
			b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
		})
	}
}

func topNamespace(i int) string     { return fmt.Sprintf("team-%02d", i%topNamespaces) }
func topNamespacePath(i int) string { return "/api/v1/namespaces/" + topNamespace(i) }
func topPodName(i int) string       { return fmt.Sprintf("inference-7d9c5b6f48-%05d", i) }

func topCards(i int) int {
	if i%50 == 0 {
		return 8
	}
	return 1
}

// addTopPod takes two calls, since the annotation has the pod's UID.
func addTopPod(api cluster.API, i int) error {
	reply, err := api.Do(http.MethodPost, topNamespacePath(i)+"/pods", topPod(i))
	if err != nil {
		return err
	}
	var pod cluster.Pod
	if err := json.Unmarshal(reply, &pod); err != nil {
		return err
	}
	now := time.Now().UTC().Truncate(time.Second)
	written := podstatus.Pod{Version: podstatus.Version, UID: pod.Metadata.UID, ProxyStartedAt: now, WrittenAt: now}
	for c := range topCards(i) {
		written.Cards = append(written.Cards, podstatus.Card{
			ID: fmt.Sprintf("GPU-%08x-%04x-4000-8000-000000000000", i*2654435761%(1<<32), c), Product: "NVIDIA A100-SXM4-80GB",
			Resource: sharedGPU, Share: 0.25, BookedMiB: new(int64(20480)), LimitMiB: 20480, LimitHeldBy: status.HeldByDriver,
			UsedMiB: new(int64(15360)), PeakMiB: new(int64(16000 + i%4000)), IdleSince: new(now.Add(-time.Duration(i) * time.Second)),
		})
	}
	text, err := json.Marshal(written)
	if err != nil {
		return err
	}
	_, err = api.Do(http.MethodPatch, topNamespacePath(i)+"/pods/"+topPodName(i)+"/status", cluster.Object{
		"metadata": cluster.Object{"annotations": cluster.Object{podstatus.Annotation: string(text)}},
		"status":   topPodStatus(i, now),
	})
	return err
}

const topImage = "registry.example/team/inference:v1.2.3"

func topPod(i int) cluster.Object {
	labels := map[string]string{}
	for l := range 8 {
		labels[fmt.Sprint("app.example.com/label-", l)] = "inference"
	}
	var env []cluster.Object
	for e := range 10 {
		env = append(env, cluster.Object{"name": fmt.Sprint("MODEL_SETTING_", e), "value": fmt.Sprint("/models/inference/", i)})
	}
	return cluster.Object{
		"metadata": cluster.Object{"name": topPodName(i), "labels": labels},
		"spec": cluster.Object{
			"nodeName":    fleetName(i % fleetNodes),
			"tolerations": []cluster.Object{{"key": gpu, "operator": "Exists", "effect": "NoSchedule"}},
			"volumes":     []cluster.Object{{"name": "cache", "emptyDir": cluster.Object{}}}, // the API server adds the token's
			"containers": []cluster.Object{{
				"name": "main", "image": topImage, "args": []string{"serve", "--port=8000"}, "env": env,
				"ports":          []cluster.Object{{"name": "http", "containerPort": 8000}},
				"readinessProbe": cluster.Object{"httpGet": cluster.Object{"path": "/health", "port": "http"}},
				"resources":      cluster.Object{"limits": cluster.Object{"cpu": 4, "memory": "16Gi", sharedGPU: topCards(i)}},
				"volumeMounts":   []cluster.Object{{"name": "cache", "mountPath": "/cache"}},
			}},
		},
	}
}

func topPodStatus(i int, now time.Time) cluster.Object {
	var conditions []cluster.Object
	for _, kind := range []string{"PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"} {
		conditions = append(conditions, cluster.Object{"type": kind, "status": "True", "lastTransitionTime": now})
	}
	return cluster.Object{
		"phase": "Running", "startTime": now, "conditions": conditions, "hostIP": "192.0.2.1", "podIP": "198.51.100.1",
		"containerStatuses": []cluster.Object{{
			"name": "main", "ready": true, "started": true, "state": cluster.Object{"running": cluster.Object{"startedAt": now}},
			"image": topImage, "imageID": fmt.Sprintf("%s@sha256:%064x", topImage, 1), "containerID": fmt.Sprintf("containerd://%064x", i),
		}},
	}
}
