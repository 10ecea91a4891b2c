package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// t4AndA100 lets a rule that chooses T4s leave one card alone.
var t4AndA100 = []fakenvml.Card{twoCards[0], fakenvml.NewCard(1, "NVIDIA A100-SXM4-40GB", 40<<10)}

var yamlBlock = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")

// recipe returns the YAML blocks under a heading of docs/tasks/recipes.md. It checks their count, so that none goes untested.
func recipe(t *testing.T, heading string, count int) (blocks []string) {
	t.Helper()
	page, err := os.ReadFile(shipped("docs/tasks/recipes.md"))
	testkit.Must(t, err)
	_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	for _, m := range yamlBlock.FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, m[1])
	}
	if len(blocks) != count {
		t.Fatalf("the recipe %q has %d YAML blocks, want %d", heading, len(blocks), count)
	}
	return blocks
}

// decodeRecipe refuses a block with a misspelt key.
func decodeRecipe[T any](t *testing.T, block string) *T {
	t.Helper()
	object := new(T)
	testkit.Must(t, yaml.UnmarshalStrict([]byte(block), object))
	return object
}

func applyRecipe(t *testing.T, n *cluster.Node, object any) {
	t.Helper()
	text, err := json.Marshal(object)
	testkit.Must(t, err)
	n.Run("kubectl", "apply", "-f", tempFile(t, "recipe.json", string(text)))
}

// swapForBusybox makes the pod's container run the script, and then idle.
func swapForBusybox(pod *corev1.PodSpec, script string) {
	pod.Containers[0].Image = cluster.BusyboxImage
	pod.Containers[0].Command = []string{"sh", "-c", "trap 'exit 0' TERM; " + script + "; sleep 3600 & wait"}
}

// countOutputs runs the script in each pod, and counts how many print each text.
func countOutputs(n *cluster.Node, pods []cluster.Pod, script string) map[string]int {
	outputs := map[string]int{}
	for _, pod := range pods {
		outputs[n.Run("kubectl", "exec", pod.Metadata.Name, "--", "sh", "-c", script)]++
	}
	return outputs
}

// awaitPodsThat waits until count of the app's pods are as wanted, and returns those.
func awaitPodsThat(n *cluster.Node, app string, count int, wanted func(cluster.Pod) bool) (pods []cluster.Pod) {
	n.Await("the pods of "+app, func() error {
		all := n.PodsOf(app)
		if pods = cluster.Filter(all, wanted); len(pods) != count {
			return fmt.Errorf("%d of %v are as wanted, want %d", len(pods), all, count)
		}
		return nil
	})
	return pods
}

// The recipes share one install. Each brings its own config, and leaves no pod to the next.
func TestRecipesForNVIDIA(t *testing.T) {
	n := lab.Node(t, t4AndA100...)
	n.Install(cluster.Proxy{})
	for _, check := range []func(*testing.T, *cluster.Node){checkJupyterHubRecipe, checkModelServerRecipe, checkChartRecipe, checkQuotaRecipe} {
		n.Delete(n.Pods()...)
		check(t, n)
	}
}

func checkJupyterHubRecipe(t *testing.T, n *cluster.Node) {
	blocks := recipe(t, "JupyterHub profiles", 2)
	n.Configure(blocks[0])
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 4, gpu: 1})

	values := decodeRecipe[struct {
		Singleuser struct {
			ProfileList []struct {
				Name     string `json:"display_name"`
				Default  bool
				Override struct {
					Limits map[string]string `json:"extra_resource_limits"`
				} `json:"kubespawner_override"`
			}
		}
	}](t, blocks[1])
	cards := map[string][]string{}
	for _, profile := range values.Singleuser.ProfileList {
		notebook, room := cluster.Workload{Limits: cluster.Counts{}}, 1
		for name, text := range profile.Override.Limits {
			count, err := strconv.Atoi(text)
			testkit.Must(t, err)
			notebook.Limits[name], room = count, n.State().Allocatable[name]/count
		}
		for _, pod := range n.StartMany(room, notebook) {
			cards[profile.Name] = append(cards[profile.Name], n.Devices(pod, cluster.MainContainer)...)
		}
		if len(notebook.Limits) > 0 {
			expectNoRoom(t, n, notebook)
		}
	}
	want := map[string][]string{"CPU only": nil, "Shared GPU": {card0, card0, card0, card0}, "Whole GPU": {card1}}
	if !maps.EqualFunc(cards, want, slices.Equal) {
		t.Errorf("the notebooks of each profile got %v, want %v", cards, want)
	}
}

func checkModelServerRecipe(t *testing.T, n *cluster.Node) {
	blocks := recipe(t, "A model server", 2)
	n.Configure(blocks[0])
	n.AwaitAllocatable(cluster.Counts{"nvidia.com/gpu-7gb": 2})
	server := decodeRecipe[appsv1.Deployment](t, blocks[1])
	swapForBusybox(&server.Spec.Template.Spec, "mkdir /www; touch /www/health; httpd -p 8000 -h /www")
	deployment := "deployment/" + server.Name

	// A short deadline makes the controller say when it has given up.
	byDefault := server.DeepCopy()
	byDefault.Spec.Strategy, byDefault.Spec.ProgressDeadlineSeconds = appsv1.DeploymentStrategy{}, new(int32(2))
	applyRecipe(t, n, byDefault)
	old := awaitPodsThat(n, server.Name, 2, cluster.Pod.Ready)
	n.Run("kubectl", "rollout", "restart", deployment)
	awaitPodsThat(n, server.Name, 1, cluster.Pod.Unschedulable)
	n.Run("kubectl", "wait", "--for", "condition=Progressing=false", deployment)
	n.ExpectUndisturbed(old...)

	awaitReplaced := func(old []cluster.Pod) (pods []cluster.Pod) {
		isOld := func(p cluster.Pod) bool {
			return slices.ContainsFunc(old, func(o cluster.Pod) bool { return o.Metadata.UID == p.Metadata.UID })
		}
		n.Await("the rollout", func() error {
			pods = n.PodsOf(server.Name)
			ready := len(cluster.Filter(pods, cluster.Pod.Ready))
			if ready == 0 {
				t.Fatalf("no server is ready during the rollout: %v", pods)
			}
			if ready != 2 || len(pods) != 2 || slices.ContainsFunc(pods, isOld) {
				return fmt.Errorf("the pods are %v", pods)
			}
			return nil
		})
		return pods
	}
	// The page's strategy frees the stuck rollout, and then carries one from start to end.
	applyRecipe(t, n, server)
	pods := awaitReplaced(old)
	n.Run("kubectl", "rollout", "restart", deployment)
	pods = awaitReplaced(pods)

	got, want := countOutputs(n, pods, "echo $NVIDIA_VISIBLE_DEVICES $GPU_MEMORY_FRACTION"), map[string]int{card0 + " 0.3906": 2}
	if !maps.Equal(got, want) {
		t.Errorf("servers with each card and fraction = %v, want %v", got, want)
	}
	n.Run("kubectl", "delete", deployment)
	awaitPodsThat(n, server.Name, 0, func(cluster.Pod) bool { return true })
}

func TestTheRecipesModelServerFitsItsBookingWithItsContext(t *testing.T) {
	const slice, sliceMiB, contextMiB = "nvidia.com/gpu-7gb", 7168, 600
	t4 := fakenvml.NewCard(0, "Tesla T4", 15360)
	t4.ReservedMiB = 393
	config := strings.Replace(recipe(t, "A model server", 2)[0], "    env:", "    overuse: kill\n    env:", 1)
	underBothFrontEnds(t, config, t4, func(t *testing.T, n *cluster.Node, proxy cluster.Proxy) {
		n.Install(proxy)
		pods := n.StartMany(2, booking(1, slice))
		fraction, err := strconv.ParseFloat(n.Env(pods[0], cluster.MainContainer)["GPU_MEMORY_FRACTION"], 64)
		testkit.Must(t, err)
		usedMiB := int64(fraction*float64(t4.TotalMiB)) + contextMiB
		server := runOnGPU(n, pods[0], card0, usedMiB)

		// This one fills its whole booking, as it would be told to without memoryOverhead.
		n.AwaitEnd(runOnGPU(n, pods[1], card0, sliceMiB+contextMiB))
		awaitRows(n, rowOf(pods[0], fmt.Sprintf("%d MiB of %d", usedMiB, sliceMiB)))
		if err := n.Alive(server); err != nil || usedMiB > sliceMiB {
			t.Errorf("the server uses %d MiB of %d: %v", usedMiB, sliceMiB, err)
		}
	})
}

func checkChartRecipe(t *testing.T, n *cluster.Node) {
	const wholeGPU = "nvidia.com/wholegpu"
	n.Configure(recipe(t, "A chart that hard-codes its GPU name", 1)[0])
	n.AwaitAllocatable(cluster.Counts{gpu: 2, wholeGPU: 0})

	n.Label("pool", "shared")
	n.AwaitAllocatable(cluster.Counts{gpu: 4, wholeGPU: 1})
	expectSpread(t, n, n.StartMany(4, cluster.Asking(1, gpu)), map[string]int{card0: 4})
	expectNoRoom(t, n, cluster.Asking(1, gpu))
	expectDevices(t, n, n.Start(cluster.Asking(1, wholeGPU)), card1)
}

func TestRecipeForTranscoding(t *testing.T) {
	job := decodeRecipe[batchv1.Job](t, recipe(t, "Transcoding on Intel", 1)[0])
	swapForBusybox(&job.Spec.Template.Spec, "true")
	n := lab.Node(t)
	spec := n.AddIntelCards(intelCards[1:], "intel")
	// As on a real node, only root and the render group may open the render nodes.
	n.Run("sh", "-c", "chgrp 109 /dev/dri/renderD* && chmod 660 /dev/dri/renderD*")
	n.Install(cluster.Proxy{Manifests: overlayDir + "intel", WithoutNVIDIA: true, Spec: spec})
	n.AwaitAllocatable(cluster.Counts{"gpu.intel.com/sharedgpu": 8})

	const open = `for node in /dev/dri/renderD*; do (: <>$node && echo opened $node) 2>&1 || true; done`
	applyRecipe(t, n, job)
	got := countOutputs(n, awaitPodsThat(n, job.Name, 4, cluster.Pod.Running), open)
	if want := map[string]int{"opened /dev/dri/renderD128": 2, "opened /dev/dri/renderD129": 2}; !maps.Equal(got, want) {
		t.Errorf("pods with each result = %v, want %v", got, want)
	}

	job.Name, job.Spec.Parallelism = "no-group", nil
	job.Spec.Template.Labels["app"], job.Spec.Template.Spec.SecurityContext.SupplementalGroups = job.Name, nil
	applyRecipe(t, n, job)
	want := "Permission denied"
	if lab.HasDRA() { // Only that cluster's runtime has CDI.
		want = "1000:1000\nopened"
	}
	got = countOutputs(n, awaitPodsThat(n, job.Name, 1, cluster.Pod.Running), "stat -c %u:%g /dev/dri/renderD*; "+open)
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("without the group the result is %v, want %q", got, want)
	}
}

// quotaRecipe returns a recipe's quota, and deletes it at the end of the test, which the harness does not.
func quotaRecipe(t *testing.T, n *cluster.Node, heading string) *corev1.ResourceQuota {
	t.Helper()
	quota := decodeRecipe[corev1.ResourceQuota](t, recipe(t, heading, 1)[0])
	t.Cleanup(func() { n.Run("kubectl", "delete", "--ignore-not-found", "resourcequota", quota.Name) })
	return quota
}

// quotaLine returns the amount of one line, which the quota must have.
func quotaLine(t *testing.T, quota *corev1.ResourceQuota, line string) int {
	t.Helper()
	amount, ok := quota.Spec.Hard[corev1.ResourceName(line)]
	if !ok {
		t.Fatalf("the recipe's quota lacks %s", line)
	}
	return int(amount.Value())
}

// dryRunPod asks whether the API server would admit a pod with this limit.
func dryRunPod(n *cluster.Node, name string, count int) error {
	container := cluster.Object{"name": "main", "image": "none", "resources": cluster.Object{"limits": cluster.Counts{name: count}}}
	_, err := n.API.Do(http.MethodPost, "/api/v1/namespaces/default/pods?dryRun=All", cluster.Object{
		"metadata": cluster.Object{"name": "asker"}, "spec": cluster.Object{"containers": []cluster.Object{container}},
	})
	return err
}

// dryRunClaim is [dryRunPod] for a claim on the name's class. Of a memory offer it asks for 40 GiB each.
func dryRunClaim(n *cluster.Node, name string, count int) error {
	request := cluster.Object{"deviceClassName": cluster.ClassName(name), "count": count}
	if name == gpuMemory {
		request["capacity"] = cluster.Object{"requests": cluster.Object{"memory": "40Gi"}}
	}
	_, err := n.API.Do(http.MethodPost, cluster.ResourceAPI+"/namespaces/default/resourceclaims?dryRun=All", cluster.Object{
		"metadata": cluster.Object{"name": "asker"},
		"spec":     cluster.Object{"devices": cluster.Object{"requests": []cluster.Object{{"name": "gpu", "exactly": request}}}},
	})
	return err
}

// awaitQuotaLeft waits until the quota admits a request for what is left of the name, and refuses one more.
func awaitQuotaLeft(n *cluster.Node, dryRun func(*cluster.Node, string, int) error, name string, left int) {
	n.Await(fmt.Sprintf("the quota to leave %d of %s", left, name), func() error {
		if err := dryRun(n, name, left+1); !strings.Contains(fmt.Sprint(err), "exceeded quota") {
			return fmt.Errorf("one more should exceed it, got: %w", err)
		}
		if left == 0 {
			return nil
		}
		return dryRun(n, name, left)
	})
}

func checkQuotaRecipe(t *testing.T, n *cluster.Node) {
	config, err := os.ReadFile(shipped("config/examples/whole-shared-memory.yaml"))
	testkit.Must(t, err)
	n.Configure(string(config))
	n.AwaitAllocatable(cluster.Counts{gpu: 2, sharedGPU: 8, gpuMemory: 40, "nvidia.com/wholegpu": 0})
	quota := quotaRecipe(t, n, "Quotas")

	oneName := quota.DeepCopy()
	maps.DeleteFunc(oneName.Spec.Hard, func(line corev1.ResourceName, _ resource.Quantity) bool { return line != "requests."+gpu })
	applyRecipe(t, n, oneName)
	awaitQuotaLeft(n, dryRunPod, gpu, 1)
	owner := n.Start(whole)
	awaitQuotaLeft(n, dryRunPod, gpu, 0)
	bypass := n.Start(cluster.Asking(4, sharedGPU))
	expectDevices(t, n, bypass, otherCard(n.Card(owner)))
	n.Delete(owner, bypass)

	applyRecipe(t, n, quota)
	for name, count := range n.State().Allocatable {
		if count > 0 {
			awaitQuotaLeft(n, dryRunPod, name, quotaLine(t, quota, "requests."+name))
		}
	}
}

func TestRecipeForQuotasUnderDRA(t *testing.T) {
	needDRA(t)
	n := lab.Node(t, t4AndA100...)
	n.Install(cluster.Proxy{Manifests: overlayDir + "dra"})
	n.AwaitOpen(cluster.Counts{gpu: 2, gpuMemory: 2})

	// The quota for the device plugin API covers claims too, but not those for memory.
	applyRecipe(t, n, quotaRecipe(t, n, "Quotas"))
	awaitQuotaLeft(n, dryRunClaim, gpu, 1)
	if err := dryRunClaim(n, gpuMemory, 2); err != nil {
		t.Errorf("the page says that a line for the name does not limit claims for memory, but: %v", err)
	}

	quota := quotaRecipe(t, n, "Quotas under DRA")
	applyRecipe(t, n, quota)
	_, published := n.Published()
	for name := range published {
		line := cluster.ClassName(name) + ".deviceclass.resource.k8s.io/devices"
		if name != gpuMemory {
			line = "requests." + name
			awaitQuotaLeft(n, dryRunPod, name, quotaLine(t, quota, line))
		}
		awaitQuotaLeft(n, dryRunClaim, name, quotaLine(t, quota, line))
	}

	// A pod that asks by name counts once, although the scheduler makes a claim for it.
	n.Start(whole)
	awaitQuotaLeft(n, dryRunPod, gpu, 0)
	awaitQuotaLeft(n, dryRunClaim, gpu, 0)

	// Kubernetes gives each class a second resource name. Such a pod is admitted, but its claim is not.
	waiting := n.Create(cluster.Asking(1, "deviceclass.resource.kubernetes.io/"+cluster.ClassName(gpu)))
	n.AwaitPodEvent(waiting, "FailedScheduling", "exceeded quota")
	n.Run("kubectl", "delete", "resourcequota", quota.Name)
	n.AwaitRunning(waiting)
}
