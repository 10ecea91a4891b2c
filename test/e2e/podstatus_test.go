package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// giveRole gives a user one of the stock roles in the namespace default.
func giveRole(t *testing.T, n *cluster.Node, user, role string) {
	t.Helper()
	n.Run("kubectl", "create", "rolebinding", user, "--clusterrole", role, "--user", user)
	t.Cleanup(func() { n.Run("kubectl", "delete", "rolebinding", user) })
}

// awaitAnnotation waits until a pod has an annotation of its own that is as wanted.
func awaitAnnotation(n *cluster.Node, pod cluster.Pod, wanted func(podstatus.Pod) bool) (got podstatus.Pod) {
	n.Await("the annotation of "+pod.Metadata.Name, func() (err error) {
		text := n.Refresh(pod).Metadata.Annotations[podstatus.Annotation]
		got, err = podstatus.Parse(text, pod.Metadata.UID)
		if err == nil && !wanted(got) {
			err = fmt.Errorf("it is %s", text)
		}
		return err
	})
	return got
}

func anyAnnotation(podstatus.Pod) bool { return true }

func isIdle(p podstatus.Pod) bool {
	_, idle := p.IdleSince()
	return idle
}

// restore creates a pod from another's YAML, as a backup tool does.
func restore(t *testing.T, n *cluster.Node, from cluster.Pod, name string, edit func(spec cluster.Object)) (pod cluster.Pod) {
	t.Helper()
	var object struct{ Metadata, Spec cluster.Object }
	if err := n.API.Get("/api/v1/namespaces/default/pods/"+from.Metadata.Name, &object); err != nil {
		t.Fatal(err)
	}
	object.Metadata["name"] = name
	delete(object.Metadata, "resourceVersion")
	edit(object.Spec)
	text, err := json.Marshal(cluster.Object{"apiVersion": "v1", "kind": "Pod", "metadata": object.Metadata, "spec": object.Spec})
	if err != nil {
		t.Fatal(err)
	}
	created := n.Run("kubectl", "create", "--as", "owner", "--output", "json", "--filename", tempFile(t, "pod.json", string(text)))
	if err := json.Unmarshal([]byte(created), &pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestOnlyItsNodesProxyWritesAPodsAnnotationAndNothingElseOfThePod(t *testing.T) {
	n := sharingNode(t, cluster.Proxy{Components: []string{"pod-status"}})
	giveRole(t, n, "owner", "edit")
	pod := n.Start(shared)
	awaitAnnotation(n, pod, anyAnnotation)
	elsewhere := restore(t, n, pod, "elsewhere", func(spec cluster.Object) { spec["nodeName"] = "other" })
	unbound := restore(t, n, pod, "unbound", func(spec cluster.Object) {
		delete(spec, "nodeName")
		spec["schedulerName"] = "none"
	})
	metadata := func(field string, value any) cluster.Object {
		return cluster.Object{"metadata": cluster.Object{field: value}}
	}
	ours := metadata("annotations", cluster.Object{podstatus.Annotation: "{}"})

	lab.Subtest(t, "the proxy's token", func(t *testing.T) {
		proxy := n.API.As(n.Run("kubectl", "create", "token", "share-proxy", "--namespace", cluster.ProxyNamespace,
			"--bound-object-kind", "Pod", "--bound-object-name", n.AwaitProxy().Metadata.Name))
		patch := func(pod cluster.Pod, subresource string, change cluster.Object) error {
			_, err := proxy.Do(http.MethodPatch, "/api/v1/namespaces/default/pods/"+pod.Metadata.Name+subresource+"?dryRun=All", change)
			return err
		}
		if err := patch(pod, "/status", ours); err != nil {
			t.Fatalf("the token cannot do the proxy's own work: %v", err)
		}
		for name, err := range map[string]error{
			"annotate a pod of another node": patch(elsewhere, "/status", ours),
			"annotate a pod without a node":  patch(unbound, "/status", ours),
			"patch the pod itself":           patch(pod, "", ours),
			"add another annotation":         patch(pod, "/status", metadata("annotations", cluster.Object{"example.com/note": "a"})),
			"add a label":                    patch(pod, "/status", metadata("labels", cluster.Object{"app": "a"})),
			"add a finalizer":                patch(pod, "/status", metadata("finalizers", []string{"example.com/a"})),
			"fail the pod":                   patch(pod, "/status", cluster.Object{"status": cluster.Object{"phase": "Failed"}}),
			"remove its conditions":          patch(pod, "/status", cluster.Object{"status": cluster.Object{"conditions": nil}}),
		} {
			if !denied(err) {
				t.Errorf("%s: got %v, want it denied", name, err)
			}
		}
	})

	lab.Subtest(t, "the pod's owner", func(t *testing.T) {
		giveRole(t, n, "namespace-admin", "cluster-admin")
		n.Run("kubectl", "annotate", "--as", "owner", "pod", pod.Metadata.Name, "example.com/note=a")
		for _, flags := range [][]string{{"--as", "owner"}, {"--as", "namespace-admin", "--subresource", "status"}} {
			for _, value := range []string{`"{}"`, "null"} {
				change := fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, podstatus.Annotation, value)
				command := append([]string{"kubectl", "patch", "pod", pod.Metadata.Name, "--type", "merge", "--patch", change}, flags...)
				out, err := n.Command(command...).CombinedOutput()
				if err == nil || !strings.Contains(string(out), "only share-proxy may change") {
					t.Errorf("%v: %v, %s", command, err, out)
				}
			}
		}
	})

	lab.Subtest(t, "a restored pod", func(t *testing.T) {
		withoutGPU := n.AwaitRunning(restore(t, n, pod, "without-gpu", func(spec cluster.Object) {
			delete(spec["containers"].([]any)[0].(cluster.Object), "resources")
		}))
		if withoutGPU.Metadata.Annotations[podstatus.Annotation] == "" {
			t.Fatal("the restored pod lacks the copy")
		}
		n.Plugin().As("owner").Expect("top without-gpu --output json", `"cause": "copied"`, `"cards": []`)
		awaitAnnotation(n, restore(t, n, pod, "with-gpu", func(cluster.Object) {}), anyAnnotation)
	})
	expectNoProblem(t, n)
}

const quartersOnEachFrontEnd = `version: v1
rules:
- {from: nvidia.com/gpu, nodes: "` + withoutDRALabel + `", offer: &quarters [{name: nvidia.com/sharedgpu, replicas: 4, memoryLimit: 200%, overuse: reclaim}]}
- {from: nvidia.com/gpu, via: dra, offer: *quarters}
`

var cardSecondsLine = regexp.MustCompile(`share_proxy_namespace_card_seconds_total\{namespace="default"\} (.*)`)

func cardSeconds(n *cluster.Node) (seconds float64) {
	if m := cardSecondsLine.FindStringSubmatch(n.ProxyMetrics()); m != nil {
		seconds, _ = strconv.ParseFloat(m[1], 64)
	}
	return seconds
}

// One test has both, since each needs pods that run for a minute.
func TestAUserSeesHerPodsUseAndHerNamespaceIsBilled(t *testing.T) {
	needDRA(t)
	nodes := lab.Nodes(t, cardsOf(16), cardsOf(16))
	first := nodes[0]
	first.Label(withoutDRALabel, "true")
	first.ApplyManifestsOf(quartersOnEachFrontEnd)
	nodes.Install(cluster.Proxy{Config: quartersOnEachFrontEnd, Components: []string{"dra", "usage", "overuse", "pod-metrics", "pod-status"}})
	first.AwaitAllocatable(cluster.Counts{sharedGPU: 4})
	nodes[1].AwaitOpen(cluster.Counts{sharedGPU: 4})
	giveRole(t, first, "viewer", "view")
	viewer := first.Plugin().As("viewer")

	// On each node, one pod works on a loan, and one has used more than it does now.
	createdAt := time.Now()
	pods := map[*cluster.Node][]cluster.Pod{}
	for _, n := range nodes {
		pods[n] = n.StartMany(4, shared.On(n))
	}
	runningAt := time.Now()
	for _, n := range nodes {
		card := n.Cards()[0].UUID
		n.UseGPU(card, fakenvml.Process{PID: n.Spawn(pods[n][0]).PID, MiB: 6144, Busy: 50})
		resting := runOnGPU(n, pods[n][1], card, 3072)
		awaitRows(n, rowOf(pods[n][1], "3072 MiB of 4096"))
		n.UseGPU(card, fakenvml.Process{PID: resting.PID, MiB: 1024})
	}
	for _, n := range nodes {
		awaitAnnotation(n, pods[n][0], func(p podstatus.Pod) bool { return p.Cards[0].Active && p.Cards[0].LoanMiB > 0 })
		awaitAnnotation(n, pods[n][1], isIdle)
	}
	shown := spaces.ReplaceAllString(viewer.Expect("top"), " ")
	for _, n := range nodes {
		for _, row := range []string{
			pods[n][0].Metadata.Name + ` 0.25 4Gi 6Gi 6Gi \S+ 150% 8Gi \(kill\) active 2Gi on loan`,
			pods[n][1].Metadata.Name + ` 0.25 4Gi 1Gi 3Gi \S+ 25% 8Gi \(kill\) \d+[sm]`,
		} {
			if !regexp.MustCompile(`(?m)^` + row).MatchString(shown) {
				t.Errorf("top has no row like %s", row)
			}
		}
	}
	viewer.Expect("top --output csv", "share,bookedMiB,usedMiB,peakMiB,loanMiB,overMiB", ",0.25,4096,6144,6144,2048,0,")
	viewer.Expect("top --output yaml", "  loanMiB: 2048\n", `  activity: "idle"`)
	viewer.ExpectFailure("top --all-namespaces", "forbidden")
	viewer.ExpectFailure("top --namespace "+cluster.ProxyNamespace, "forbidden")

	// One proxy is killed, and the other replaced. Neither may still call a pod idle, or forget its peak.
	if err := first.KillContainer(cluster.ProxyContainer); err != nil {
		t.Fatal(err)
	}
	nodes[1].Delete(nodes[1].AwaitProxy())
	revision := summary.ConfigRevision([]byte(quartersOnEachFrontEnd))
	for _, n := range nodes {
		got := awaitAnnotation(n, pods[n][1], func(p podstatus.Pod) bool {
			s, err := summary.Parse(n.State().Annotations[summary.Annotation])
			return err == nil && s.StartedAt.After(runningAt) && p.ProxyStartedAt.Equal(s.StartedAt) && s.ConfigRevision == revision
		})
		if peak := got.Cards[0].PeakMiB; peak == nil || *peak != 3072 || isIdle(got) {
			t.Errorf("the new proxy of %s wrote %+v", n.Name, got)
		}
	}

	// The pods end before the counters are read, so that one which has lost time cannot catch up.
	least := time.Since(runningAt).Seconds()
	first.DeleteWorkloads()
	most := time.Since(createdAt).Seconds()
	for _, n := range nodes {
		var got float64
		n.Await("the card-seconds of "+n.Name, func() error {
			got = cardSeconds(n)
			if got < least {
				return fmt.Errorf("they are %.1f, and the pods ran for over %.1f s", got, least)
			}
			return nil
		})
		t.Logf("%s counted %.1f card-seconds, for four quarters that it had for %.1f to %.1f s", n.Name, got, least, most)
		if got > most {
			t.Error("that is too much")
		}
	}
}
