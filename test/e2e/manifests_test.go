package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

const defaultPods = "/api/v1/namespaces/default/pods"

// verdictCase is an object and a part of a message about it. With no message it must pass in silence.
type verdictCase struct {
	object            cluster.Object
	rejected, warning string
}

// judge submits the object in a dry run. It uses kubectl, which shows warnings.
func (tc verdictCase) judge() error {
	text, err := json.Marshal(tc.object)
	if err != nil {
		return err
	}
	kubectl := lab.Command("kubectl", "create", "--dry-run=server", "--validate=false", "-f", "-")
	kubectl.Stdin = strings.NewReader(string(text))
	out, err := kubectl.CombinedOutput()
	said := string(out)
	if (err != nil) != (tc.rejected != "") || !strings.Contains(said, tc.rejected+tc.warning) ||
		err == nil && strings.Count(said, "Warning:") != min(1, len(tc.warning)) {
		return fmt.Errorf("want the rejection %q and the warning %q, got: %s", tc.rejected, tc.warning, said)
	}
	return nil
}

// expectVerdicts first waits for the named cases, one for each policy, since policies take a moment to apply.
func expectVerdicts(t *testing.T, n *cluster.Node, cases map[string]verdictCase, first ...string) {
	t.Helper()
	for _, name := range first {
		n.Await(name, cases[name].judge)
	}
	for name, tc := range cases {
		if err := tc.judge(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// podAsking returns a pod whose containers c0, c1 … have these limits.
func podAsking(limits ...cluster.Object) cluster.Object {
	var containers []cluster.Object
	for i, l := range limits {
		containers = append(containers, containerAsking(fmt.Sprint("c", i), l))
	}
	return cluster.Object{"apiVersion": "v1", "kind": "Pod", "metadata": cluster.Object{"name": "asker"}, "spec": cluster.Object{"containers": containers}}
}

func containerAsking(name string, limits cluster.Object) cluster.Object {
	return cluster.Object{"name": name, "image": cluster.BusyboxImage, "resources": cluster.Object{"limits": limits}}
}

func sidecarAsking(limits cluster.Object) cluster.Object {
	c := containerAsking("s", limits)
	c["restartPolicy"] = "Always"
	return c
}

func withSpec(pod cluster.Object, key string, value any) cluster.Object {
	pod["spec"].(cluster.Object)[key] = value
	return pod
}

func withInits(pod cluster.Object, inits ...cluster.Object) cluster.Object {
	return withSpec(pod, "initContainers", inits)
}

func limit(name string, count any) cluster.Object { return cluster.Object{name: count} }

// addPriorities makes the priority classes "urgent", which preempts, and "patient", which does not.
func addPriorities(t *testing.T, n *cluster.Node) {
	const path = "/apis/scheduling.k8s.io/v1/priorityclasses"
	for name, policy := range map[string]string{"urgent": "PreemptLowerPriority", "patient": "Never"} {
		n.Send(http.MethodPost, path, cluster.Object{"metadata": cluster.Object{"name": name}, "value": 1000, "preemptionPolicy": policy})
		t.Cleanup(func() { n.Send(http.MethodDelete, path+"/"+name, nil) })
	}
}

func TestThePoliciesJudgePodsOfTheDevicePluginAPI(t *testing.T) {
	const slice, render = "nvidia.com/gpu-4gb", "example.com/render"
	n := lab.APIServer(t)
	addPriorities(t, n)
	n.ApplyManifestsOf(`
version: v1
rules:
- from: nvidia.com/gpu
  nodes: pool=mixed
  offer:
  - {name: nvidia.com/gpu, maxPerContainer: 1}
  - {name: nvidia.com/sharedgpu, replicas: 4, maxPerContainer: 2}
- {from: nvidia.com/gpu, nodes: pool=memory, offer: [{name: nvidia.com/gpu-memory, memoryUnit: 1Gi}]}
- {from: nvidia.com/gpu, nodes: pool=slices, offer: [{name: nvidia.com/gpu-4gb, replicaMemory: 4Gi}]}
- {from: example.com/render, offer: [{replicas: 4, maxPerContainer: 1}]}`, "--largest-card=15Gi")
	memory := func(count any) cluster.Object { return limit(gpuMemory, count) }
	urgent := func(pod cluster.Object) cluster.Object { return withSpec(pod, "priorityClassName", "urgent") }
	const tooMuch = "the pod asks for 16 of nvidia.com/gpu-memory, which must fit one card, and the largest has 15; ask for less"

	expectVerdicts(t, n, map[string]verdictCase{
		"no resources":               {object: podAsking(nil)},
		"other names":                {object: urgent(podAsking(cluster.Object{"cpu": "100m", "example.com/other": "10Gi"}))},
		"a count of 0":               {object: urgent(podAsking(memory(0)))},
		"at the limit":               {object: podAsking(limit(sharedGPU, 2), limit(sharedGPU, 2))},
		"a name that passes through": {object: podAsking(limit(gpu, 8))},
		"above the limit": {
			object:   podAsking(nil, limit(sharedGPU, 3)),
			rejected: "container c1 asks for 3 of nvidia.com/sharedgpu, and may have at most 2 (maxPerContainer); lower its limit",
		},
		"the vendor's name, all taken": {object: podAsking(limit(render, 2)), rejected: "container c0 asks for 2 of example.com/render"},
		"a count stored as 10k":        {object: podAsking(limit(sharedGPU, 10000)), rejected: "asks for 10000 of"},
		"an init container":            {object: withInits(podAsking(nil), containerAsking("i", limit(sharedGPU, 3))), rejected: "container i asks for 3"},

		"a whole card's memory":       {object: podAsking(memory(15))},
		"more than a card":            {object: podAsking(memory(16)), rejected: tooMuch},
		"a size for a count":          {object: podAsking(memory("10Gi")), rejected: "as a plain count of units of 1024 MiB"},
		"counts that overflow a sum":  {object: podAsking(memory("8e15"), memory("8e15")), rejected: "must fit one card"},
		"two containers together":     {object: podAsking(memory(8), memory(8)), rejected: tooMuch},
		"an init container's is free": {object: withInits(podAsking(memory(15)), containerAsking("i", memory(15)))},
		"a sidecar's is not":          {object: withInits(podAsking(memory(8)), sidecarAsking(memory(8))), rejected: tooMuch},
		"a sidecar and then an init":  {object: withInits(podAsking(nil), sidecarAsking(memory(8)), containerAsking("i", memory(8))), rejected: tooMuch},
		"an init and then a sidecar":  {object: withInits(podAsking(nil), containerAsking("i", memory(8)), sidecarAsking(memory(8)))},

		"two names of one card":     {object: podAsking(limit(gpu, 1), limit(sharedGPU, 1)), warning: "nvidia.com/gpu and nvidia.com/sharedgpu are offers of the same cards"},
		"names of different cards":  {object: podAsking(limit(render, 1), limit(sharedGPU, 1))},
		"priority on memory":        {object: urgent(podAsking(memory(4))), warning: "preempting for nvidia.com/gpu-memory can evict the wrong pods"},
		"priority on a mixed name":  {object: urgent(podAsking(limit(gpu, 1))), warning: "also offered under other names"},
		"priority on slices":        {object: urgent(podAsking(limit(slice, 1)))},
		"priority that only queues": {object: withSpec(podAsking(memory(4)), "priorityClassName", "patient")},
		"nodeName":                  {object: withSpec(podAsking(limit(sharedGPU, 1)), "nodeName", cluster.NodeName)},
	}, "more than a card", "priority on memory")
}

func TestThePolicyRejectsAPodThatSetsItsOwnMemoryLimit(t *testing.T) {
	const limitedDRA, memoryDRA = "nvidia.com/dra", "nvidia.com/dra-memory"
	config := offering("{}", memoryOffer, replicasOffer(4, "memoryLimit: 200%"))
	if lab.HasDRA() {
		config += "- {from: nvidia.com/other, via: dra, offer: [{name: " + limitedDRA + ", replicas: 4, memoryLimit: 100%}, " +
			"{name: " + memoryDRA + ", memoryUnit: 1Gi, memoryLimit: 100%}]}\n"
	}
	n := lab.APIServer(t)
	n.ApplyManifestsOf(config)
	own := cluster.Object{"name": api.EnvNVIDIALimit, "value": "99999"}
	setting := func(container cluster.Object, env ...cluster.Object) cluster.Object {
		container["env"] = env
		return container
	}
	podWith := func(limits cluster.Object, env ...cluster.Object) cluster.Object {
		return withSpec(podAsking(), "containers", []cluster.Object{setting(containerAsking("c0", limits), env...)})
	}
	one, home := limit(sharedGPU, 1), cluster.Object{"name": "HOME", "value": "/"}
	fromConfigMap := cluster.Object{"name": api.EnvNVIDIALimit, "valueFrom": cluster.Object{"configMapKeyRef": cluster.Object{"name": "a", "key": "b"}}}
	const setsLimit = "sets NVIDIA_GPU_MEMORY_LIMIT, and the pod asks for "

	cases := map[string]verdictCase{
		"no variables":           {object: podAsking(one)},
		"another variable":       {object: podWith(one, home)},
		"a name without a limit": {object: podWith(limit(gpuMemory, 1), own)},
		"a whole card":           {object: podWith(limit(gpu, 1), own)},
		"no card":                {object: podWith(nil, own)},
		"a count of 0":           {object: podWith(limit(sharedGPU, 0), own)},
		"the limit": {
			object:   podWith(one, home, own),
			rejected: "container c0 " + setsLimit + sharedGPU + ", whose memoryLimit decides that value; remove the variable",
		},
		"the request, even if empty": {object: podWith(one, cluster.Object{"name": api.EnvNVIDIARequest}), rejected: "sets NVIDIA_GPU_MEMORY_REQUEST"},
		"from a ConfigMap":           {object: podWith(one, fromConfigMap), rejected: setsLimit},
		"an init container":          {object: withInits(podAsking(nil), setting(containerAsking("i", one), own)), rejected: "container i " + setsLimit},
		"a sidecar":                  {object: withInits(podAsking(one), setting(sidecarAsking(nil), own)), rejected: "container s " + setsLimit},
	}
	if lab.HasDRA() {
		ofClass := "deviceclass.resource.kubernetes.io/" + api.ClassName(memoryDRA)
		claiming := withSpec(podWith(nil, own), "resourceClaims", []cluster.Object{{"name": "gpu", "resourceClaimName": "any"}})
		cases["a name through DRA"] = verdictCase{object: podWith(limit(limitedDRA, 1), own), rejected: setsLimit + limitedDRA}
		cases["a class's own name"] = verdictCase{object: podWith(limit(ofClass, 1), own), rejected: setsLimit + ofClass}
		cases["a claim, whose class is not seen"] = verdictCase{object: claiming}
	}
	expectVerdicts(t, n, cases, "the limit")
}

func TestPoliciesWithNothingToCheckReplaceThoseOfAnEarlierConfig(t *testing.T) {
	n, pod := lab.APIServer(t), podAsking(limit(sharedGPU, 2))
	n.ApplyManifestsOf(offering("{name: nvidia.com/sharedgpu, replicas: 4, maxPerContainer: 1}"))
	n.Await("the limit to apply", verdictCase{object: pod, rejected: "at most 1"}.judge)
	n.ApplyManifestsOf(offering("{name: nvidia.com/sharedgpu, replicas: 4}"))
	n.Await("the limit to go", verdictCase{object: pod}.judge)
}

// claimAsking returns a claim with one request for each list of alternatives.
func claimAsking(requests ...[]cluster.Object) cluster.Object {
	var all []cluster.Object
	for i, alternatives := range requests {
		request := cluster.Object{"name": fmt.Sprint("r", i), "exactly": alternatives[0]}
		if len(alternatives) > 1 {
			request = cluster.Object{"name": request["name"], "firstAvailable": alternatives}
			for j, a := range alternatives {
				a["name"] = fmt.Sprint("a", j)
			}
		}
		all = append(all, request)
	}
	return cluster.Object{
		"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": cluster.Object{"name": "asker"},
		"spec": cluster.Object{"devices": cluster.Object{"requests": all}},
	}
}

func templateOf(claim cluster.Object) cluster.Object {
	claim["kind"], claim["spec"] = "ResourceClaimTemplate", cluster.Object{"spec": claim["spec"]}
	return claim
}

func TestThePoliciesJudgePodsAndClaimsOfDRA(t *testing.T) {
	if !lab.HasDRA() {
		t.Skip("DRA needs Kubernetes 1.36")
	}
	const slice, many, capped, cappedMemory = "nvidia.com/gpu-2gb", "nvidia.com/many", "example.com/capped", "example.com/memory"
	n := lab.APIServer(t)
	addPriorities(t, n)
	n.ApplyManifestsOf(`
version: v1
rules:
- {from: nvidia.com/gpu, nodes: pool=many, via: dra, offer: [{name: nvidia.com/many, replicas: 16}]}
- from: nvidia.com/gpu
  via: dra
  offer:
  - {name: nvidia.com/gpu}
  - {name: nvidia.com/sharedgpu, replicas: 4, env: {FRACTION: "{memoryFraction}"}}
  - {name: nvidia.com/gpu-2gb, replicaMemory: 2Gi}
  - {name: nvidia.com/gpu-memory, memoryUnit: 1Gi}
- from: example.com/card
  via: dra
  offer:
  - {name: example.com/capped, replicas: 2, maxPerContainer: 1}
  - {name: example.com/memory, memoryUnit: 1Gi, maxPerContainer: 4}`, "--largest-card=15872Mi")
	type alternatives = []cluster.Object
	count := func(name string, count int) alternatives {
		return alternatives{{"deviceClassName": api.ClassName(name), "count": count}}
	}
	memory := func(name, size string) alternatives {
		return alternatives{{"deviceClassName": api.ClassName(name), "capacity": cluster.Object{"requests": cluster.Object{"memory": size}}}}
	}
	onOneNUMANode := func(claim cluster.Object) cluster.Object {
		claim["spec"].(cluster.Object)["devices"].(cluster.Object)["constraints"] = []cluster.Object{{"matchAttribute": "share-proxy.io/numaNode"}}
		return claim
	}
	setting := func(variable string) cluster.Object {
		c := containerAsking("c0", limit(sharedGPU, 1))
		c["env"] = []cluster.Object{{"name": variable, "value": "1"}}
		return withSpec(podAsking(), "containers", []cluster.Object{c})
	}
	schedulers := claimAsking(count(many, 30))
	schedulers["metadata"] = cluster.Object{"name": "asker", "annotations": cluster.Object{"resource.kubernetes.io/extended-resource-claim": "true"}}
	one, two := limit(many, 1), limit(many, 2)
	foreign := alternatives{{"deviceClassName": "nic.example.com", "count": 30}}
	const stall = "could stall the scheduler"

	expectVerdicts(t, n, map[string]verdictCase{
		"a plain pod":       {object: podAsking(limit(sharedGPU, 1))},
		"eight whole cards": {object: podAsking(limit(gpu, 8))},
		"memory as a count": {object: podAsking(limit(gpuMemory, 4)), rejected: "use a claim of the DeviceClass share-proxy.nvidia.com.gpu-memory"},
		"maxPerContainer":   {object: podAsking(limit(capped, 2)), rejected: "may have at most 1 (maxPerContainer)"},

		"8 replicas":                       {object: podAsking(limit(many, 8))},
		"25 replicas":                      {object: podAsking(limit(many, 25)), rejected: "the pod asks for 25 of nvidia.com/many in 1 container(s)"},
		"8 slices beside other replicas":   {object: podAsking(limit(slice, 8)), rejected: stall},
		"4 containers":                     {object: podAsking(one, one, one, one)},
		"12 containers":                    {object: podAsking(one, one, one, one, one, one, one, one, one, one, one, one), rejected: "12 containers ask for nvidia.com/many"},
		"5 containers of 2":                {object: podAsking(two, two, two, two, two), rejected: stall},
		"init containers share a request":  {object: withInits(podAsking(limit(many, 6)), containerAsking("i", limit(many, 6)), containerAsking("j", limit(many, 6)))},
		"one each of two names":            {object: podAsking(one, limit(gpu, 1))},
		"many choices before another name": {object: podAsking(limit(many, 4), limit(gpu, 1)), rejected: "so many of nvidia.com/gpu and nvidia.com/many at once"},

		"two names of one card": {object: podAsking(cluster.Object{gpu: 1, sharedGPU: 1}), warning: "are offers of the same cards"},
		"a priority":            {object: withSpec(podAsking(one), "priorityClassName", "urgent"), warning: "evicts no pod"},
		"nodeName":              {object: withSpec(podAsking(one), "nodeName", cluster.NodeName), rejected: "a pod with nodeName skips the scheduler"},
		"one of our variables":  {object: setting("FRACTION"), warning: "container c0 sets FRACTION"},
		"another variable":      {object: setting("HOME")},
		"a larger init":         {object: withInits(podAsking(one), containerAsking("i", two)), warning: "init container i asks for more"},
		"an init alone":         {object: withInits(podAsking(nil), containerAsking("i", two))},

		"a claim without requests":     {object: claimAsking()},
		"a template without requests":  {object: templateOf(claimAsking())},
		"a claim of another driver":    {object: claimAsking(foreign)},
		"the scheduler's own claim":    {object: schedulers},
		"a claim for a card's memory":  {object: claimAsking(memory(gpuMemory, "15Gi"))},
		"a claim for more":             {object: claimAsking(memory(gpuMemory, "15361Mi")), rejected: "request r0 asks for 15361 MiB of one card, and the largest offers 15360 MiB"},
		"a template for a card":        {object: templateOf(claimAsking(memory(gpuMemory, "16G")))},
		"a template for more":          {object: templateOf(claimAsking(memory(gpuMemory, "20Gi"))), rejected: "asks for 20480 MiB"},
		"two requests, a card each":    {object: claimAsking(memory(gpuMemory, "15Gi"), memory(gpuMemory, "15Gi"))},
		"one alternative fits":         {object: claimAsking(append(memory(gpuMemory, "20Gi"), count(gpu, 2)...))},
		"no alternative fits":          {object: claimAsking(append(memory(gpuMemory, "40Gi"), memory(gpuMemory, "20Gi")...)), rejected: "asks for 40960 MiB"},
		"a claim at maxPerContainer":   {object: claimAsking(memory(cappedMemory, "4Gi"))},
		"memory above maxPerContainer": {object: claimAsking(memory(cappedMemory, "4097Mi")), rejected: "at most 4 units of 1024 MiB of share-proxy.example.com.memory"},
		"a count above it":             {object: claimAsking(count(capped, 2)), rejected: "at most 1 device(s) of share-proxy.example.com.capped"},
		"a claim for 8 replicas":       {object: claimAsking(count(many, 8))},
		"a claim for 25 replicas":      {object: claimAsking(count(many, 25)), rejected: "the claim asks for 25 of share-proxy.nvidia.com.many"},
		"a claim of 8 requests": {
			object:   claimAsking(count(many, 1), count(many, 1), count(many, 1), count(many, 1), count(many, 1), count(many, 1), count(many, 1), count(many, 1)),
			rejected: "8 requests ask for",
		},
		"cards with a constraint":     {object: onOneNUMANode(claimAsking(count(gpu, 4)))},
		"replicas with a constraint":  {object: onOneNUMANode(claimAsking(count(many, 8))), rejected: stall},
		"cards and another driver":    {object: claimAsking(count(gpu, 8), foreign)},
		"replicas and another driver": {object: claimAsking(count(many, 4), foreign), rejected: stall},
		"two classes of one card":     {object: claimAsking(count(gpu, 1), memory(gpuMemory, "4Gi")), warning: "are offers of the same cards"},
	}, "25 replicas", "nodeName", "a priority", "a claim for more", "two classes of one card")
}

func TestThePoliciesRejectMoreCardsThanANodeHas(t *testing.T) {
	needDRA(t)
	n := lab.APIServer(t)
	n.ApplyManifestsOf(viaDRA("{name: "+gpu+"}", replicasOffer(4)), "--cards-per-node=8")
	cards := func(count int) cluster.Object {
		return claimAsking([]cluster.Object{{"deviceClassName": api.ClassName(gpu), "count": count}})
	}
	const nine = "it needs at least 9 cards of one node, and no node has more than 8"
	expectVerdicts(t, n, map[string]verdictCase{
		"8 cards":               {object: podAsking(limit(gpu, 8))},
		"9 cards":               {object: podAsking(limit(gpu, 9)), rejected: nine},
		"a replica and 8 cards": {object: podAsking(limit(sharedGPU, 1), limit(gpu, 8)), rejected: nine},
		"a claim for 8":         {object: cards(8)},
		"a claim for 9":         {object: cards(9), rejected: nine},
	}, "9 cards", "a claim for 9")
}

// The scheduler counts the units of both cards, so without the policy it would evict pods for this one.
func TestAnUrgentPodLargerThanAnyCardIsRejectedAndEvictsNobody(t *testing.T) {
	n := lab.Node(t, cardsOf(15, 15)...)
	addPriorities(t, n)
	n.Install(cluster.Proxy{Config: offering(memoryOffer)})
	n.ApplyManifestsOf(offering(memoryOffer), "--largest-card=15Gi")
	n.AwaitAllocatable(cluster.Counts{gpuMemory: 15})
	running := []cluster.Pod{n.Start(gib(12)), n.Start(gib(12))}

	urgent := withSpec(podAsking(limit(gpuMemory, 20)), "priorityClassName", "urgent")
	const message = "the pod asks for 20 of nvidia.com/gpu-memory, which must fit one card, and the largest has 15"
	n.Await("the policy to take effect", verdictCase{object: urgent, rejected: message}.judge)
	if _, err := n.API.Do(http.MethodPost, defaultPods, urgent); !strings.Contains(fmt.Sprint(err), message) {
		t.Fatalf("creating the pod gave %v, want %q", err, message)
	}
	n.Keep("the other pods run", 3*time.Second, func() error {
		if pods := n.Pods(); len(cluster.Filter(pods, cluster.Pod.Running)) != len(running) {
			return fmt.Errorf("the pods are %v", pods)
		}
		return nil
	})
}
