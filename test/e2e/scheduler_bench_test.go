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

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	"github.com/share-proxy/share-proxy/test/e2e/search"
)

const (
	simulatedNodes = 500
	simulatedCards = 8
	// plainCount is on the simulated Nodes, as a device plugin's name would be.
	plainCount = "example.com/plain"
	// plainDriver is a DRA driver that does not share cards. Its class maps plainCard to its devices.
	plainDriver = "gpu.example.com"
	plainCard   = "example.com/gpu"
)

// BenchmarkSchedulingOn500Nodes times the real scheduler on nodes that are only API objects, with 8 cards of
// 80 GiB each. The scheduler keeps its default of 50 API requests a second, and a DRA pod takes six.
// Each case sets up its own nodes, so it can run alone.
//
//	go test -run '^$' -bench Scheduling/placing -benchtime 1x -timeout 30m
//	go test -run '^$' -bench Scheduling/refusing -benchtime 1x -timeout 30m
func BenchmarkSchedulingOn500Nodes(b *testing.B) {
	needDRA(b)
	b.Run("placing", func(b *testing.B) {
		b.Run("counts", func(b *testing.B) { timePlacing(b, nodesWithCounts(b), plainCount) })
		b.Run("plain-dra", func(b *testing.B) { timePlacing(b, nodesWithPlainDriver(b), plainCard) })
		b.Run("share-proxy", func(b *testing.B) { timePlacing(b, nodesWithProxy(b), sharedGPU) })
	})

	// These are admitted, and just fail on every one of the empty nodes. Other pods wait meanwhile.
	b.Run("refusing", func(b *testing.B) {
		n := nodesWithProxy(b)
		warmUp(b, n, sharedGPU)
		b.Run("9 cards", func(b *testing.B) { timeRefusal(b, n, limit(gpu, 9)) })
		b.Run("3 times 3 cards", func(b *testing.B) { timeRefusal(b, n, slices.Repeat([]cluster.Object{limit(gpu, 3)}, 3)...) })
		b.Run("a replica and 8 cards", func(b *testing.B) { timeRefusal(b, n, limit(sharedGPU, 1), limit(gpu, 8)) })
	})
}

// timePlacing reports how fast pods that ask for one of the resource are bound, and what each costs the control plane.
func timePlacing(b *testing.B, n *cluster.Node, resource string) {
	const pods = 400
	warmUp(b, n, resource)
	costs := map[string]float64{}
	for b.Loop() {
		b.StopTimer()
		before := costsSoFar(b, n)
		b.StartTimer()
		place(b, n, resource, pods)
		b.StopTimer()
		for unit, after := range costsSoFar(b, n) {
			costs[unit] += after - before[unit]
		}
		removePods(b, n.API)
		b.StartTimer()
	}
	placed := float64(pods * b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(placed/b.Elapsed().Seconds(), "pods/s")
	for unit, cost := range costs {
		b.ReportMetric(cost/placed, unit+"/pod")
	}
}

// place creates pods that ask for one of the resource, and waits until all are bound.
func place(b *testing.B, n *cluster.Node, resource string, pods int) {
	eachAtOnce(b, pods, func(i int) error { return submit(n.API, i, podAsking(limit(resource, 1))) })
	awaitPods(b, n.API, "?limit=1&fieldSelector=spec.nodeName=", func(unplaced []cluster.Pod) bool { return len(unplaced) == 0 })
}

// warmUp places one pod, which gives the scheduler time to read the new nodes and compile the class's selector.
func warmUp(b *testing.B, n *cluster.Node, resource string) {
	place(b, n, resource, 1)
	removePods(b, n.API)
}

// costsSoFar reads, by unit, figures that other work on the machine disturbs less than it does the time.
// The writes are those to pods and claims, and include the pod's creation.
func costsSoFar(b *testing.B, n *cluster.Node) map[string]float64 {
	const writes = `apiserver_request_total\{.*resource="(?:pods|resourceclaims)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*`
	return map[string]float64{
		"scheduler-cpu-ms": float64(n.CPUTime("kube-scheduler").Milliseconds()),
		"apiserver-cpu-ms": float64(n.CPUTime("kube-apiserver").Milliseconds()),
		"writes":           sumOf(b, string(n.Send(http.MethodGet, "/metrics", nil)), writes),
	}
}

// timeRefusal reports how long the scheduler takes to refuse a pod with a container for each of the limits.
func timeRefusal(b *testing.B, n *cluster.Node, limits ...cluster.Object) {
	for b.Loop() {
		err := submit(n.API, 0, podAsking(limits...))
		if err != nil {
			b.Fatal(err)
		}
		var pod cluster.Pod
		awaitPods(b, n.API, "", func(pods []cluster.Pod) bool {
			pod = pods[0]
			return len(pod.Status.Conditions) > 0
		})
		b.StopTimer()
		if pod.Status.Conditions[0].Reason != "Unschedulable" {
			b.Errorf("the pod should be unschedulable: %v", pod)
		}
		removePods(b, n.API)
		b.StartTimer()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/pod")
}

// nodesWithCounts simulates nodes without DRA.
func nodesWithCounts(b *testing.B) *cluster.Node {
	n := lab.Node(b)
	simulateNodes(b, n.API, func(string) []*resourceapi.ResourceSlice { return nil })
	return n
}

// nodesWithPlainDriver simulates the least that DRA can cost: one device for each card, no counters and no policies.
func nodesWithPlainDriver(b *testing.B) *cluster.Node {
	n := lab.Node(b)
	n.Send(http.MethodPost, cluster.ResourceAPI+"/deviceclasses", cluster.Object{
		"metadata": cluster.Object{"name": plainDriver},
		"spec": cluster.Object{
			"extendedResourceName": plainCard,
			"selectors":            []cluster.Object{{"cel": cluster.Object{"expression": fmt.Sprintf("device.driver == %q", plainDriver)}}},
		},
	})
	simulateNodes(b, n.API, plainSlices)
	return n
}

func plainSlices(node string) []*resourceapi.ResourceSlice {
	slice := &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec: resourceapi.ResourceSliceSpec{
			Driver:   plainDriver,
			NodeName: &node,
			Pool:     resourceapi.ResourcePool{Name: node, Generation: 1, ResourceSliceCount: 1},
		},
	}
	for i := range simulatedCards {
		slice.Spec.Devices = append(slice.Spec.Devices, resourceapi.Device{
			Name: fmt.Sprint("gpu-", i),
			Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{
				"index": {IntValue: new(int64(i))},
				"model": {StringValue: new("NVIDIA H100")},
				"uuid":  {StringValue: new(fmt.Sprintf("GPU-%08d-0000-4000-8000-000000000000", i))},
			},
		})
	}
	return []*resourceapi.ResourceSlice{slice}
}

// nodesWithProxy simulates nodes under the dra overlay's config, with its classes and policies.
func nodesWithProxy(b *testing.B) *cluster.Node {
	text, err := os.ReadFile(shipped(overlayDir + "dra/config.yaml"))
	if err != nil {
		b.Fatal(err)
	}
	cfg, err := config.Parse(text)
	if err != nil {
		b.Fatal(err)
	}
	n := lab.Node(b)
	n.ApplyManifestsOf(string(text), "--largest-card=80Gi")
	simulateNodes(b, n.API, func(node string) []*resourceapi.ResourceSlice {
		return search.Slices(cfg, node, simulatedCards, 80<<10)
	})
	return n
}

// simulateNodes creates the Nodes and their slices, until the benchmark ends.
func simulateNodes(b *testing.B, api cluster.API, slicesOf func(node string) []*resourceapi.ResourceSlice) {
	const nodesPath, slicesPath = "/api/v1/nodes", cluster.ResourceAPI + "/resourceslices"
	nameOf := func(i int) string { return fmt.Sprintf("simulated-%03d", i) }
	room := cluster.Object{"cpu": 64, "memory": "512Gi", "pods": 110, plainCount: 32}
	eachAtOnce(b, simulatedNodes, func(i int) error {
		_, err := api.Do(http.MethodPost, nodesPath, cluster.Object{
			"metadata": cluster.Object{"name": nameOf(i)},
			"status":   cluster.Object{"capacity": room, "allocatable": room},
		})
		for _, slice := range slicesOf(nameOf(i)) {
			object, badSlice := runtime.DefaultUnstructuredConverter.ToUnstructured(slice)
			_, refused := api.Do(http.MethodPost, slicesPath, object)
			err = errors.Join(err, badSlice, refused)
		}
		return err
	})
	b.Cleanup(func() {
		removePods(b, api)
		// One request for all the slices would time out on a busy machine.
		eachAtOnce(b, simulatedNodes, func(i int) error {
			_, err := api.Do(http.MethodDelete, nodesPath+"/"+nameOf(i), nil)
			for _, slice := range slicesOf(nameOf(i)) {
				_, refused := api.Do(http.MethodDelete, slicesPath+"/"+slice.Name, nil)
				err = errors.Join(err, refused)
			}
			return err
		})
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
