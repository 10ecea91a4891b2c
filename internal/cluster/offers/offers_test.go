package offers

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// fleet finds that the proxy of the node "deserted" is gone.
type fleet []*corev1.Node

func (f fleet) EachNode(_ context.Context, _ string, visit func(*corev1.Node)) error {
	for _, node := range f {
		visit(node)
	}
	return nil
}

func (f fleet) Verify(_ context.Context, all ...*nodes.Node) error {
	for _, n := range all {
		if n.Name == "deserted" {
			n.MarkStopped("the proxy's pod is gone")
		}
	}
	return nil
}

// node has a T4 of 16Gi for each offer.
func node(name string, offers ...summary.Offer) *corev1.Node {
	return nodeWith(func(*summary.Node) {}, name, offers...)
}

func nodeWith(edit func(*summary.Node), name string, offers ...summary.Offer) *corev1.Node {
	var cards []summary.Card
	for _, o := range offers {
		card := fake.Card(o)
		card.MemoryMiB = 16 << 10
		cards = append(cards, card)
	}
	s := fake.Summary(cards...)
	edit(&s)
	return fake.Node(name, s)
}

func runtimeClass(name string) func(*summary.Node) {
	return func(s *summary.Node) { s.RuntimeClass = name }
}

// tainted takes taints as kubectl does.
func tainted(n *corev1.Node, taints ...string) *corev1.Node {
	for _, text := range taints {
		text, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(text, "=")
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return n
}

func with(o summary.Offer, edit func(*summary.Offer)) summary.Offer {
	edit(&o)
	return o
}

func viaDRA(o summary.Offer) summary.Offer {
	o.Via = summary.ViaDRA
	return o
}

var (
	freeShared = fake.Shared(0, 4)
	freeMemory = fake.Memory(0, 16)
)

func run(t *testing.T, o Options, all ...*corev1.Node) string {
	t.Helper()
	o.Image = "busybox"
	var out strings.Builder
	testkit.Must(t, Run(t.Context(), fleet(all), o, &out, &strings.Builder{}))
	return out.String()
}

func report(t *testing.T, all ...*corev1.Node) (r Report) {
	t.Helper()
	testkit.Must(t, json.Unmarshal([]byte(run(t, Options{Format: term.FormatJSON}, all...)), &r))
	return r
}

// decode reads a manifest as Kubernetes' own types, and fails on a field that they lack.
func decode(t *testing.T, manifest string) (pod corev1.Pod, template resourcev1.ResourceClaimTemplate) {
	t.Helper()
	documents := strings.Split(manifest, "\n---\n")
	if len(documents) > 1 {
		testkit.Must(t, yaml.UnmarshalStrict([]byte(documents[0]), &template))
		documents = documents[1:]
	}
	if len(documents) != 1 {
		t.Fatalf("there are too many objects:\n%s", manifest)
	}
	testkit.Must(t, yaml.UnmarshalStrict([]byte(documents[0]), &pod))
	return pod, template
}

func TestTheTextOfAllNames(t *testing.T) {
	burstable := with(fake.Shared(1, 3), func(o *summary.Offer) {
		o.Overuse, o.LimitPercent, o.LimitHeldBy, o.MaxPerContainer = "reclaim", 800, status.HeldByDriver, 2
	})
	slice := summary.Offer{Name: "nvidia.com/gpu-5gb", Kind: "slices", UnitMiB: 5 << 10, Slots: 3, Free: 3, Overuse: "kill"}
	retired := summary.Offer{Name: "nvidia.com/old", Kind: summary.Retired, Used: 1}
	mig := func(s *summary.Node) {
		s.Cards[0].Parent, s.Cards[0].Product, s.Cards[0].MemoryMiB = "GPU-9", "A100 1g.5gb", 4864
	}
	got := run(t, Options{},
		node("a", fake.Whole(0, 1), fake.Memory(10, 6), fake.Memory(12, 4), burstable, slice, retired),
		nodeWith(mig, "b", fake.Whole(1, 0), viaDRA(freeShared)),
		node("deserted", fake.Whole(0, 1)),
		fake.Bare("cpu"))
	parts := strings.Split(got, "\n---\n")
	want := `
RESOURCE                     ONE GIVES                    CARD          NODES   FREE       LARGEST   MAX   LIMIT         ABOVE THE BOOKING
nvidia.com/gpu               a whole MIG device, 4864Mi   A100 1g.5gb   1       0 of 1     0         -     -             -
nvidia.com/gpu               a whole card, 16Gi           Tesla T4      2       1 of 2     1         -     -             -
nvidia.com/gpu-5gb           5Gi of a card                Tesla T4      1       3 of 3     3         -     -             a process is killed
nvidia.com/gpu-memory        1Gi of a card                Tesla T4      1       10 of 32   6 (6Gi)   -     -             nothing stops it
nvidia.com/sharedgpu         1/4 of a card, 4Gi           Tesla T4      1       3 of 4     2         2     800% (16Gi)   a loan, ended by a kill if needed; above the limit allocations fail
nvidia.com/sharedgpu (DRA)   1/4 of a card, 4Gi           Tesla T4      1       4 of 4     4         -     -             nothing stops it

Notes:
  - On deserted, nothing counts as free, since the summary is stale: the proxy's pod is gone.
`
	if "\n"+parts[0] != want || len(parts) != 5 {
		t.Errorf("got\n%s\nwant four pods after%s", got, want)
	}
}

func TestTheTextOfOneNameIsAManifest(t *testing.T) {
	guaranteed := with(viaDRA(freeMemory), func(o *summary.Offer) { o.LimitPercent, o.LimitHeldBy = 100, status.HeldByDriver })
	a := tainted(nodeWith(runtimeClass("nvidia"), "a", guaranteed, freeShared), "nvidia.com/gpu=true:NoSchedule")
	got := run(t, Options{Name: fake.GPUMemory, Namespace: "0123"}, a)
	want := `
# RESOURCE                      ONE GIVES       CARD       NODES   FREE       LARGEST     MAX   LIMIT        ABOVE THE BOOKING
# nvidia.com/gpu-memory (DRA)   1Gi of a card   Tesla T4   1       16 of 16   16 (16Gi)   -     100% (1Gi)   allocations fail
#
# A pod with one nvidia.com/gpu-memory. To start it: kubectl share-proxy offers nvidia.com/gpu-memory --image busybox -n 0123 | kubectl apply -f -
# For more memory, raise the template's request, which is rounded up to 1Gi. A changed template needs a new name.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: nvidia-com-gpu-memory-1gi
  namespace: "0123"
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: share-proxy.nvidia.com.gpu-memory
          capacity:
            requests:
              memory: 1Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: try-nvidia-com-gpu-memory
  namespace: "0123"
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  runtimeClassName: nvidia
  tolerations:
  - key: nvidia.com/gpu
    value: "true"
    effect: NoSchedule
  resourceClaims:
  - name: gpu
    resourceClaimTemplateName: nvidia-com-gpu-memory-1gi
  securityContext: {runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: main
    image: busybox
    command:
    - sh
    - -c
    - env | grep -e ^NVIDIA_ -e ^SHARE_PROXY_; nvidia-smi -L 2>/dev/null; sleep 3600
    resources:
      requests:
        cpu: 100m # raise cpu and memory for real work, also in the limits
        memory: 128Mi
      limits:
        cpu: 100m
        memory: 128Mi
      claims:
      - name: gpu
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`
	if "\n"+got != want {
		t.Errorf("got\n%s\nwant%s", got, want)
	}
	decode(t, got)
}

func TestACountIsBesideTheLimitsOfCPUAndRAM(t *testing.T) {
	got := run(t, Options{}, node("a", freeShared))
	for _, want := range []string{
		"offers nvidia.com/sharedgpu --image busybox | kubectl apply",
		"      limits:\n        cpu: 100m\n        memory: 128Mi\n        nvidia.com/sharedgpu: 1\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing in:\n%s", want, got)
		}
	}
}

func TestAThirdOfACardWithALimitOf300PercentMayUseAllOfIt(t *testing.T) {
	third := summary.Offer{Slots: 3, LimitPercent: 300}
	if got := termsOf(summary.Card{MemoryMiB: 16384}, third); got.BookedMiB != 5461 || got.LimitMiB != 16384 {
		t.Errorf("it books %d MiB with a limit of %d, want 5461 and 16384", got.BookedMiB, got.LimitMiB)
	}
}

func TestRoom(t *testing.T) {
	most := func(n int) func(*summary.Offer) { return func(o *summary.Offer) { o.MaxPerContainer = n } }
	distinct := with(freeShared, func(o *summary.Offer) { o.RequireDistinct = true })
	many := with(viaDRA(freeShared), func(o *summary.Offer) { o.Slots, o.Free = 100, 100 })
	moving := with(freeShared, func(o *summary.Offer) { o.Via, o.MovingTo = summary.ViaMoving, summary.ViaDRA })
	cordoned := node("a", freeShared)
	cordoned.Spec.Unschedulable = true
	for name, tc := range map[string]struct {
		fleet
		want Room
	}{
		"replicas add up within a node": {fleet{node("a", freeShared, fake.Shared(3, 1)), node("b", freeShared)}, Room{2, 12, 9, 5}},
		"memory must fit one card":      {fleet{node("a", fake.Memory(10, 6), fake.Memory(11, 5))}, Room{1, 32, 11, 6}},
		"maxPerContainer":               {fleet{node("a", with(freeMemory, most(8)))}, Room{1, 16, 16, 8}},
		"requireDistinct":               {fleet{node("a", distinct, distinct)}, Room{1, 8, 8, 2}},
		"a claim has at most 32":        {fleet{node("a", many)}, Room{1, 100, 100, 32}},
		"a name that is moving":         {fleet{node("a", moving)}, Room{1, 4, 0, 0}},
		"a proxy that has stopped":      {fleet{nodeWith(func(s *summary.Node) { s.Stopped = true }, "a", freeShared)}, Room{1, 4, 0, 0}},
		"a proxy that is gone":          {fleet{node("deserted", freeShared)}, Room{1, 4, 0, 0}},
		"a cordoned node":               {fleet{cordoned}, Room{1, 4, 0, 0}},
		"a node in trouble":             {fleet{tainted(node("a", freeShared), "node.kubernetes.io/memory-pressure:NoSchedule")}, Room{1, 4, 0, 0}},
		"a taint's words close no node": {fleet{tainted(node("a", freeShared), "team=error-analysis:NoSchedule")}, Room{1, 4, 4, 4}},
		"pods on a faulty card count against the others": {
			fleet{nodeWith(func(s *summary.Node) { s.Cards[0].Fault = "unhealthy" }, "a", fake.Shared(3, 0), freeShared)}, Room{1, 8, 4, 1},
		},
	} {
		if got := report(t, tc.fleet...).Resources[0].Room; got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestAboveTheBooking(t *testing.T) {
	for terms, want := range map[Terms]string{
		{Kind: "exclusive", SlotsPerCard: 1}:                                    "-",
		{Kind: "exclusive", SlotsPerCard: 2}:                                    "nothing stops it",
		{Overuse: "kill"}:                                                       "a process is killed",
		{Overuse: "kill", LimitPercent: 100, LimitHeldBy: status.HeldByDriver}:  "allocations fail",
		{Overuse: "reclaim", LimitPercent: 100, LimitHeldBy: status.HeldByKill}: "a process is killed",
		{Overuse: "reclaim", LimitPercent: 200, LimitHeldBy: status.HeldByKill}: "a loan, ended by a kill if needed; above the limit a process is killed",
		{Overuse: "reclaim"}:                                                    "a loan, ended by a kill if needed",
		{LimitPercent: 200, LimitHeldBy: status.HeldByDriver}:                   "allowed; above the limit allocations fail",
	} {
		if got := terms.aboveBooking(); got != want {
			t.Errorf("%+v: got %q, want %q", terms, got, want)
		}
	}
}

// needs is what a pod has for the sake of its nodes.
type needs struct {
	claim                            bool
	runtimeClass, tolerations, nodes string
}

func needsOf(pod corev1.Pod) needs {
	n := needs{claim: len(pod.Spec.ResourceClaims) > 0}
	if class := pod.Spec.RuntimeClassName; class != nil {
		n.runtimeClass = *class
	}
	for _, t := range pod.Spec.Tolerations {
		taint := corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}
		n.tolerations = strings.TrimSpace(n.tolerations + " " + taint.ToString())
	}
	if pod.Spec.Affinity != nil {
		for _, term := range pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			n.nodes = strings.TrimSpace(n.nodes + " " + term.MatchFields[0].Values[0])
		}
	}
	return n
}

func TestThePodSuitsTheNamesNodes(t *testing.T) {
	const teamA = "dedicated=team-a:NoSchedule"
	const pending = "None is free for this pod now, so it will stay Pending until one is."
	nvidia := runtimeClass("nvidia")
	moving := with(fake.Memory(1, 0), func(o *summary.Offer) { o.Via, o.MovingTo = summary.ViaMoving, summary.ViaDRA })
	for name, tc := range map[string]struct {
		fleet
		want needs
		// notes are all but the first, which says how to ask for more.
		notes string
	}{
		"a count serves both front ends": {fleet{node("a", freeShared), node("b", viaDRA(freeShared))}, needs{}, ""},
		"memory under DRA takes a claim": {fleet{node("a", viaDRA(freeMemory))}, needs{claim: true}, ""},
		"memory on both front ends is a count": {
			fleet{node("a", viaDRA(freeMemory)), node("b", freeMemory)}, needs{},
			"It cannot run on a, where this name takes a claim of the DeviceClass share-proxy.nvidia.com.gpu-memory.",
		},
		"unless only DRA has room": {
			fleet{node("a", viaDRA(freeMemory)), node("b", fake.Memory(16, 0))}, needs{claim: true},
			"It cannot run on b, where this name takes a count in a container's limits.",
		},
		"memory that moves to DRA takes a claim": {fleet{node("a", moving)}, needs{claim: true}, pending},
		"every node's GPU taints are tolerated": {
			fleet{
				tainted(node("a", freeShared), "nvidia.com/gpu=present:NoSchedule", "spot:PreferNoSchedule"),
				tainted(node("b", viaDRA(freeShared)), "sku=gpu:NoExecute", fake.SharedGPU+":NoSchedule"),
				node("c", freeShared),
			},
			needs{tolerations: "nvidia.com/gpu=present:NoSchedule nvidia.com/sharedgpu:NoSchedule sku=gpu:NoExecute"}, "",
		},
		"the taints of a node's state are never tolerated": {
			fleet{tainted(node("a", freeShared), "node.kubernetes.io/unschedulable:NoSchedule", "node.kubernetes.io/memory-pressure:NoSchedule",
				"node.cloudprovider.kubernetes.io/shutdown:NoSchedule", "ToBeDeletedByClusterAutoscaler=1:NoSchedule")},
			needs{}, pending,
		},
		"another taint is tolerated if no node is without": {
			fleet{tainted(node("a", freeShared), "pool=default:NoSchedule"), node("deserted", freeShared)},
			needs{tolerations: "pool=default:NoSchedule"},
			"The pod tolerates pool=default:NoSchedule, or no node would take it. That may mark a reservation or a fault, so check that those nodes are meant for you.",
		},
		"a full node comes before a reserved one": {
			fleet{tainted(node("a", freeShared), teamA), node("b", fake.Shared(4, 0))}, needs{},
			pending + " It stays off a, which may be reserved or faulty: it does not tolerate " + teamA + ".",
		},
		"one RuntimeClass": {fleet{nodeWith(nvidia, "a", freeShared), nodeWith(nvidia, "b", freeShared)}, needs{runtimeClass: "nvidia"}, ""},
		"a RuntimeClass on only some nodes": {
			fleet{node("a", freeShared), nodeWith(nvidia, "b", fake.Shared(4, 0)), nodeWith(nvidia, "c", freeShared)},
			needs{runtimeClass: "nvidia", nodes: "c b"}, "Its affinity keeps it off a, where the RuntimeClass differs.",
		},
		"a RuntimeClass on only a full node": {
			fleet{node("a", freeShared), nodeWith(nvidia, "b", fake.Shared(4, 0))}, needs{nodes: "a"}, "Its affinity keeps it off b, where the RuntimeClass differs.",
		},
		"another RuntimeClass on only a stale node": {fleet{nodeWith(nvidia, "a", freeShared), node("deserted", freeShared)}, needs{runtimeClass: "nvidia"}, ""},
	} {
		resource := report(t, tc.fleet...).Resources[0]
		pod, _ := decode(t, resource.Manifest)
		if got := needsOf(pod); got != tc.want || strings.Join(resource.Notes[1:], " ") != tc.notes {
			t.Errorf("%s: got %+v with %q, want %+v with %q", name, got, resource.Notes[1:], tc.want, tc.notes)
		}
	}
}

func TestOnlyAPlainGPUTaintIsToleratedWithoutAWarning(t *testing.T) {
	for taint, plain := range map[string]bool{
		"nvidia.com/gpu": true, "amd.com/gpu=present": true, "gpu=true": true, "sku=gpu": true, "dedicated=gpu": true,
		"nvidia.com/gpu=degraded": false, "nvidia.com/gpu=xid_error": false, "nvidia.com/gpu=team-a": false, fake.SharedGPU + "=team-a": false,
		"reserved-for-team-a=gpu": false, "team-a.example.com/gpu": false, "team=error-analysis": false, "rdma/hca": false,
	} {
		taint += ":NoSchedule"
		a := tainted(node("a", freeShared), taint)
		fake.SetCounts(a, "rdma/hca", 1, 1)
		pod, _ := decode(t, report(t, a, node("untainted", freeShared)).Resources[0].Manifest)
		if tolerated := needsOf(pod).tolerations == taint; tolerated != plain {
			t.Errorf("beside an untainted node, %s is tolerated: %v, want %v", taint, tolerated, plain)
		}
		var errOut strings.Builder
		testkit.Must(t, Run(t.Context(), fleet{a}, Options{Name: fake.SharedGPU}, &strings.Builder{}, &errOut))
		if warned := strings.HasPrefix(errOut.String(), "Warning: The pod tolerates "+taint); warned == plain {
			t.Errorf("on the only node, %s gives the warning %q", taint, &errOut)
		}
	}
}

func TestTheFirstNoteSaysHowToAskForMore(t *testing.T) {
	for want, o := range map[string]summary.Offer{
		"on one card or on several": freeShared,
		"each books 1Gi":            freeMemory,
		"rounded up to 1Gi":         viaDRA(freeMemory),
	} {
		if got := report(t, node("a", o)).Resources[0].Notes[0]; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestALongNameGivesValidObjectNames(t *testing.T) {
	long := with(viaDRA(freeMemory), func(o *summary.Offer) { o.Name = "a.example.com/" + strings.Repeat("X_", 31) + "y" })
	pod, template := decode(t, run(t, Options{Name: long.Name}, node("a", long)))
	if mistakes := slices.Concat(validation.IsDNS1123Label(pod.Name), validation.IsDNS1123Label(template.Name)); len(mistakes) > 0 {
		t.Errorf("%s and %s: %v", pod.Name, template.Name, mistakes)
	}
}

func TestASummaryCannotChangeTheManifest(t *testing.T) {
	good := node("good", freeShared)
	want, _ := decode(t, run(t, Options{Name: fake.SharedGPU}, good))
	for _, text := range []string{"x\nhostPID: true", "x\u2028---\u0085kind: Secret", "x\", hostPID: true, y: \"", "{a: b} # \x1b[2J", "--- !!x &a"} {
		for field, edit := range map[string]func(*summary.Node){
			"runtimeClass": runtimeClass(text),
			"name":         func(s *summary.Node) { s.Cards[1].Offers[0].Name = text },
			"product":      func(s *summary.Node) { s.Cards[0].Product = text },
			"kind":         func(s *summary.Node) { s.Cards[0].Offers[0].Kind = text },
		} {
			bad := nodeWith(edit, "bad", freeShared, freeShared)
			out := run(t, Options{Name: fake.SharedGPU}, bad, good)
			if got, _ := decode(t, out); !reflect.DeepEqual(got, want) || len(report(t, bad, good).Resources) != 1 ||
				strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("the %s %q gives:\n%s", field, text, out)
			}
		}
	}
}

func TestNothingOnOfferSaysWhy(t *testing.T) {
	damaged := fake.Bare("a")
	damaged.Annotations[summary.Annotation] = `{"version": 2}`
	var out strings.Builder
	testkit.Must(t, Run(t.Context(), fleet{damaged, fake.Bare("b")}, Options{}, &out, &out))
	for _, want := range []string{"Found 2 nodes, and none", "On a, nothing counts as free", "update the plugin"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing in:\n%s", want, &out)
		}
	}
}

func TestAnUnknownNameListsTheOthers(t *testing.T) {
	var out strings.Builder
	err := Run(t.Context(), fleet{node("a", freeShared, freeMemory)}, Options{Name: "gpu"}, &out, &out)
	const want = "no node offers gpu; on offer: nvidia.com/gpu-memory, nvidia.com/sharedgpu"
	if err == nil || err.Error() != want || out.Len() > 0 {
		t.Errorf("got %v after %q, want only %v", err, &out, want)
	}
}
