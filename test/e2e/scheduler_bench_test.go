package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	"github.com/share-proxy/share-proxy/test/e2e/search"
)

const (
	simulatedNodes = 500
	// plainCount is on the simulated Nodes, as a device plugin's name would be.
	plainCount = "example.com/plain"
)

// BenchmarkSchedulingOn500Nodes times the real scheduler on nodes that are only API objects. Each has
// 8 cards of 80 GiB under the dra overlay's config, with its policies. The scheduler keeps its
// default of 50 API requests a second, and a DRA pod takes several.
//
//	go test -run '^$' -bench Scheduling -benchtime 1x -timeout 30m
func BenchmarkSchedulingOn500Nodes(b *testing.B) {
	needDRA(b)
	n := lab.Node(b)
	text, err := os.ReadFile(shipped(overlayDir + "dra/config.yaml"))
	if err != nil {
		b.Fatal(err)
	}
	n.ApplyManifestsOf(string(text), "--largest-card=80Gi")
	simulateNodes(b, n.API, text)

	for _, tc := range []struct{ name, resource string }{{"plain counts", plainCount}, {"DRA", sharedGPU}} {
		b.Run(tc.name, func(b *testing.B) {
			const pods = 400
			for b.Loop() {
				eachAtOnce(b, pods, func(i int) error { return submit(n.API, i, podAsking(limit(tc.resource, 1))) })
				awaitPods(b, n.API, "?limit=1&fieldSelector=spec.nodeName=", func(unplaced []cluster.Pod) bool { return len(unplaced) == 0 })
				b.StopTimer()
				removePods(b, n.API)
				b.StartTimer()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(pods*b.N)/b.Elapsed().Seconds(), "pods/s")
		})
	}

	// These are admitted, and just fail on every one of the empty nodes. Other pods wait meanwhile.
	for _, tc := range []struct {
		name   string
		limits []cluster.Object
	}{
		{"refusing 9 cards", []cluster.Object{limit(gpu, 9)}},
		{"refusing 3 times 3 cards", slices.Repeat([]cluster.Object{limit(gpu, 3)}, 3)},
		{"refusing a replica and 8 cards", []cluster.Object{limit(sharedGPU, 1), limit(gpu, 8)}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			for b.Loop() {
				if err := submit(n.API, 0, podAsking(tc.limits...)); err != nil {
					b.Fatal(err)
				}
				awaitPods(b, n.API, "", func(pods []cluster.Pod) bool { return len(pods[0].Status.Conditions) > 0 })
				b.StopTimer()
				if pod := n.Pods()[0]; pod.Status.Conditions[0].Reason != "Unschedulable" {
					b.Errorf("the pod should be unschedulable: %v", pod)
				}
				removePods(b, n.API)
				b.StartTimer()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/pod")
		})
	}
}

// simulateNodes creates the Nodes and their slices, until the benchmark ends.
func simulateNodes(b *testing.B, api cluster.API, configText []byte) {
	cfg, err := config.Parse(configText)
	if err != nil {
		b.Fatal(err)
	}
	const selector = "?labelSelector=simulated"
	labels := map[string]string{"simulated": "true"}
	b.Cleanup(func() {
		removePods(b, api)
		for _, path := range []string{cluster.ResourceAPI + "/resourceslices", "/api/v1/nodes"} {
			if _, err := api.Do(http.MethodDelete, path+selector, nil); err != nil {
				b.Error(err)
			}
		}
	})
	eachAtOnce(b, simulatedNodes, func(i int) error {
		name, room := fmt.Sprintf("simulated-%03d", i), cluster.Object{"cpu": 64, "memory": "512Gi", "pods": 110, plainCount: 32}
		_, err := api.Do(http.MethodPost, "/api/v1/nodes", cluster.Object{
			"metadata": cluster.Object{"name": name, "labels": labels}, "status": cluster.Object{"capacity": room, "allocatable": room},
		})
		for _, slice := range search.Slices(cfg, name, 8, 80<<10) {
			slice.Labels = labels
			object, badSlice := runtime.DefaultUnstructuredConverter.ToUnstructured(slice)
			_, refused := api.Do(http.MethodPost, cluster.ResourceAPI+"/resourceslices", object)
			err = errors.Join(err, badSlice, refused)
		}
		return err
	})
}

// submit lets the pod tolerate every taint, since a Node without a kubelet is not ready.
func submit(api cluster.API, number int, pod cluster.Object) error {
	pod["metadata"] = cluster.Object{"name": fmt.Sprint("pod-", number)}
	_, err := api.Do(http.MethodPost, defaultPods, withSpec(pod, "tolerations", []cluster.Object{{"operator": "Exists"}}))
	return err
}

// awaitPods has more patience than Node.Await.
func awaitPods(b *testing.B, api cluster.API, query string, done func([]cluster.Pod) bool) {
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		var pods struct{ Items []cluster.Pod }
		if err := api.Get(defaultPods+query, &pods); err != nil || time.Since(start) > 10*time.Minute {
			b.Fatalf("gave up on %v: %v", pods.Items, err)
		}
		if done(pods.Items) {
			return
		}
	}
}

// removePods also frees and deletes their claims, which takes the controller minutes.
func removePods(b *testing.B, api cluster.API) {
	const path = cluster.ResourceAPI + "/namespaces/default/resourceclaims"
	_, podsErr := api.Do(http.MethodDelete, defaultPods+"?gracePeriodSeconds=0", nil)
	deleted, claimsErr := api.Do(http.MethodDelete, path, nil)
	var claims struct {
		Items []struct{ Metadata cluster.Metadata }
	}
	if err := errors.Join(podsErr, claimsErr, json.Unmarshal(deleted, &claims)); err != nil {
		b.Fatal(err)
	}
	eachAtOnce(b, len(claims.Items), func(i int) error {
		_, err := api.Do(http.MethodPatch, path+"/"+claims.Items[i].Metadata.Name, cluster.Object{"metadata": cluster.Object{"finalizers": nil}})
		if status, ok := errors.AsType[*cluster.StatusError](err); ok && status.Code == http.StatusNotFound {
			return nil
		}
		return err
	})
}

// eachAtOnce calls do for 0 to count-1, a few at a time.
func eachAtOnce(b *testing.B, count int, do func(int) error) {
	errs := make([]error, 8)
	var workers sync.WaitGroup
	for w := range errs {
		workers.Go(func() {
			for i := w; i < count && errs[w] == nil; i += len(errs) {
				errs[w] = do(i)
			}
		})
	}
	workers.Wait()
	if err := errors.Join(errs...); err != nil {
		b.Fatal(err)
	}
}
