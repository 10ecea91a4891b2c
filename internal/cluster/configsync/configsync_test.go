package configsync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	k8stesting "k8s.io/client-go/testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	byMemory  = "{version: v1, rules: [{from: a.io/gpu, offer: [{name: a.io/mem, memoryUnit: 1Gi}]}]}"
	byProduct = `{version: v1, rules: [{from: a.io/gpu, via: dra, offer: [{name: "a.io/{product}", replicas: 2}]}]}`
	// edited changes a config's revision and nothing else.
	edited = " # edited"
)

func viaDRA(name string) string {
	return "{version: v1, rules: [{from: a.io/gpu, via: dra, offer: [{name: " + name + ", replicas: 2}]}]}"
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) { test(newRig(t)) })
}

func TestBothConfigsPoliciesAndClassesApplyWhileTheNodesChange(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addHost("a", card(16))
		r.sync(viaDRA("a.io/old"))
		r.sync(viaDRA("a.io/new"), "runs on 1 of 1 nodes", "no longer needs them: share-proxy.a.io.old.\n")
		got := slices.DeleteFunc(r.writes(), func(line string) bool {
			return strings.Contains(line, "claim") || strings.Contains(line, "node-name") || strings.Contains(line, "warnings")
		})
		want := []string{
			"patch deviceclasses/share-proxy.a.io.new", "patch bindings/gpus.next-pods", "patch policies/gpus.next-pods",
			"patch pods/proxy-a",
			"patch deviceclasses/share-proxy.a.io.new", "patch bindings/gpus-pods", "patch policies/gpus-pods",
			"delete deviceclasses/share-proxy.a.io.old", "delete policies/gpus.next-pods", "delete bindings/gpus.next-pods",
			"delete clusterrolebindings/gpus-sync", "delete rolebindings/gpus-sync",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			r.t.Errorf("writes (-want +got):\n%s", diff)
		}
		r.expectClasses("share-proxy.a.io.new")
	})
}

func TestNodesThatHaveTheConfigAreLeftAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addHost("a", card(16))
		r.sync(byMemory)
		r.sync(byMemory, "runs on 1 of 1 nodes, after 0.0 s")
		if writes := strings.Join(r.writes(), "\n"); strings.Contains(writes, "pods/") || strings.Contains(writes, interimSuffix) {
			r.t.Errorf("the same config gave the writes:\n%s", writes)
		}
	})
}

func TestEachNodeIsWaitedForOnlyIfThatCanHelp(t *testing.T) {
	waiting := func(reason string) func(*host) {
		return func(h *host) {
			h.summary = summary.Node{}
			h.pod.Status.Conditions = nil
			h.pod.Status.InitContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
		}
	}
	young := func(change func(*host)) func(*host) {
		return func(h *host) {
			change(h)
			h.pod.CreationTimestamp = metav1.Now()
		}
	}
	withoutGPU := func(h *host) {
		h.summary.Cards = nil
		h.summary.GPU = summary.GPUNone
	}
	withoutPlugin := func(h *host) {
		h.summary.Cards = nil
		h.pod.Status.Conditions = nil
	}
	for name, tc := range map[string]struct {
		change     func(*host)
		config     string
		standalone bool
		log        string
		waits      bool
	}{
		"a kubelet that lagged is nudged again": {change: func(h *host) { h.missedNudges = 2 }, log: "runs on 2 of 2 nodes"},
		"a proxy that refuses the config":       {change: func(h *host) { h.missedNudges = 100 }, log: "Not confirmed yet: b.", waits: true},
		"a node that is down":                   {change: func(h *host) { h.down = true }, log: "Not Ready: b."},
		"a node without a GPU":                  {change: withoutGPU, log: "No GPU: b."},
		"an older image":                        {change: func(h *host) { h.summary.ConfigRevision = "" }, log: "by an older image: b."},
		"node.facts is off":                     {change: func(h *host) { h.summary = summary.Node{} }, config: "{version: v1, node: {facts: false}}", log: "node.facts is off: a, b."},
		"an image that cannot be pulled":        {change: young(waiting("ImagePullBackOff")), log: "Not running: the proxy on b."},
		"a new pod that is starting":            {change: young(waiting("ContainerCreating")), log: "the proxy on b", waits: true},
		"an old pod that never started":         {change: waiting("ContainerCreating"), log: "Not running: the proxy on b."},
		"a plugin that is starting":             {change: young(withoutPlugin), log: "Cards not known: b.", waits: true},
		"a plugin that is deployed apart":       {change: young(withoutPlugin), standalone: true, log: "Cards not known: b."},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.addHost("a", card(16))
				tc.change(r.addHost("b", card(16)))
				if tc.standalone {
					r.set.Labels = map[string]string{"app.kubernetes.io/component": "standalone"}
				}
				if tc.config == "" {
					tc.config = byMemory
				}
				start := time.Now()
				r.sync(tc.config, tc.log)
				if took := time.Since(start); (took >= r.options.Timeout) != tc.waits || (!tc.waits && took > 10*time.Second) {
					r.t.Errorf("it took %v of the fake clock", took)
				}
			})
		})
	}
}

func TestARollingUpdateIsNotWaitedForNodeAfterNode(t *testing.T) {
	on := func(name, revision string, running bool) proxy {
		p := proxy{pod: pod{running: running}}
		p.node.Name = name
		p.node.Ready = true
		p.node.Summary = summary.Node{ConfigRevision: revision, Cards: []summary.Card{card(16)}}
		p.node.State = nodes.Current
		return p
	}
	tracker := newTracker(target{revision: "new", facts: true, patience: time.Minute})
	for i, step := range []struct {
		a, b    proxy
		awaited int
	}{
		{a: on("a", "", false), b: on("b", "", true), awaited: 1},
		{a: on("a", "new", true), b: on("b", "", false), awaited: 0},
	} {
		if got := tracker.update(fleet{proxies: map[string]proxy{"a": step.a, "b": step.b}}); len(got) != step.awaited {
			t.Errorf("step %d waits for %v, want %d", i, got, step.awaited)
		}
	}
}

func TestAFirstInstallHasItsClassesBeforeItsProxies(t *testing.T) {
	withRig(t, func(r *rig) {
		const both = `{version: v1, rules: [{from: b.io/gpu, via: dra, offer: [{}]}, {from: a.io/gpu, offer: [{name: a.io/mem, memoryUnit: 1Gi}]}]}`
		h := r.addHost("a", card(40))
		started := h.summary
		h.summary = summary.Node{}
		r.prepare(both)
		go func() {
			time.Sleep(20 * time.Second)
			r.expectClasses("share-proxy.b.io.gpu")
			r.expectLargestCard(0)
			started.ConfigRevision = r.revision
			node := nodeWith(r.t, "a", started)
			node.Labels = r.set.Spec.Template.Spec.NodeSelector
			testkit.Must(r.t, r.client.Tracker().Update(nodeResource, node, ""))
		}()
		r.run("runs on 1 of 1 nodes")
		r.expectLargestCard(40)
	})
}

func TestWithoutNodesNothingIsWaitedFor(t *testing.T) {
	withRig(t, func(r *rig) {
		start := time.Now()
		r.sync(byMemory, "No node is selected, so no proxy runs. A node must match the nodeSelector (pool=gpu)", "The policies check no sizes")
		if took := time.Since(start); took > 0 {
			r.t.Errorf("it waited for %v", took)
		}
		r.set.Status.DesiredNumberScheduled = 3
		r.sync(byMemory, "runs on 0 of 3 nodes, after 10.", "Nodes without a pod: 3.")
	})
}

func TestTheLargestCardComesFromTheNodesUnlessThereIsADoubt(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addHost("a", card(16))
		r.addHost("cpu")
		large := r.addHost("b", card(24), card(40))
		large.down = true
		r.sync(byMemory, "The policies check no sizes, since the cards of b are not known")
		r.expectLargestCard(0)

		large.down = false
		r.sync(byMemory, "The largest card seen so far has 40960 MiB.")
		r.expectLargestCard(40)

		large.down = true
		r.sync(byMemory+edited, "The largest card seen so far has 40960 MiB, but the cards of b are not known")
		r.expectLargestCard(40)

		r.removeHost("a")
		r.removeHost("b")
		r.sync(byMemory, "seen so far has 40960 MiB, but no node has a card")
		r.expectLargestCard(40)
	})
}

func TestOnlyTheChartsValueLowersTheLargestCard(t *testing.T) {
	withOverride := strings.Replace(byMemory, "rules: [", "rules: [{from: b.io/gpu, deviceMemory: 8Gi, offer: [{replicas: 2}]}, ", 1)
	for _, text := range []string{byMemory, withOverride} {
		withRig(t, func(r *rig) {
			small := r.addHost("a", card(16))
			r.addHost("b", card(40))
			r.sync(text)
			r.removeHost("b")
			r.sync(text, "Only configSync.largestCard lowers it")
			r.expectLargestCard(40)

			small.down = true
			r.sync(text + edited)
			small.down = false
			r.sync(text)
			r.expectLargestCard(40)

			r.options.Given.LargestCardMiB = 24 << 10
			r.sync(text)
			r.expectLargestCard(24)
			r.options.Given.LargestCardMiB = 0
			r.sync(text)
			r.expectLargestCard(24)
		})
	}
}

func TestANameThatOtherNodesOfferPassesThrough(t *testing.T) {
	const text = `{version: v1, rules: [
		{from: a.io/gpu, offer: [{name: a.io/capped, replicas: 2, maxPerContainer: 1}]},
		{from: b.io/gpu, via: dra, offer: [{name: b.io/whole}, {name: b.io/mem, memoryUnit: 1Gi}]}]}`
	names := []string{"a.io/capped", "b.io/whole", "b.io/mem", "c.io/unrelated"}
	expect := func(r *rig, checked bool) {
		r.t.Helper()
		r.expectChecked("gpus-pods", map[string]bool{"a.io/capped": checked, "b.io/mem": checked})
		r.expectChecked("gpus-node-name", map[string]bool{"b.io/whole": checked, "deviceclass.resource.kubernetes.io/share-proxy.b.io.whole": true})
	}
	allocatable := func(count string) *corev1.Node {
		node := nodeWith(t, "other", summary.Node{})
		node.Status.Allocatable = corev1.ResourceList{}
		for _, name := range names {
			node.Status.Allocatable[corev1.ResourceName(name)] = resource.MustParse(count)
		}
		return node
	}
	for name, other := range map[string]*corev1.Node{
		"by its allocatable":           allocatable("2"),
		"by another release's summary": nodeWith(t, "other", summary.Node{Version: summary.Version, Cards: []summary.Card{card(16, names...)}}),
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.addHost("a", card(16, names...))
				r.sync(text)
				expect(r, true)

				const said = "offer a.io/capped (seen on other), b.io/mem (seen on other), b.io/whole (seen on other) too"
				testkit.Must(r.t, r.client.Tracker().Add(other))
				r.sync(text, said)
				expect(r, false)

				// Its pool is scaled to zero.
				testkit.Must(r.t, r.client.Tracker().Delete(nodeResource, "", "other"))
				r.sync(text, said)
				expect(r, false)

				testkit.Must(r.t, r.client.Tracker().Add(allocatable("0")))
				r.sync(text)
				expect(r, true)
			})
		})
	}
}

func TestAStoppedProxysNamePassesThroughOnlyIfItDidBefore(t *testing.T) {
	const text = `{version: v1, rules: [{from: a.io/gpu, offer: [{name: a.io/capped, replicas: 2, maxPerContainer: 1}]}]}`
	for name, seenRunning := range map[string]bool{"a node has left the release": false, "another release's proxy restarts": true} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.addHost("a", card(16, "a.io/capped"))
				other := summary.Node{Version: summary.Version, Cards: []summary.Card{card(16, "a.io/capped")}}
				testkit.Must(r.t, r.client.Tracker().Add(nodeWith(t, "other", other)))
				if seenRunning {
					r.sync(text)
				}
				other.Stopped = true
				testkit.Must(r.t, r.client.Tracker().Update(nodeResource, nodeWith(t, "other", other), ""))
				r.sync(text)
				r.expectChecked("gpus-pods", map[string]bool{"a.io/capped": !seenRunning})
			})
		})
	}
}

func TestAReadThatFailsDuringTheWaitFailsNoRelease(t *testing.T) {
	for failures, want := range map[int]string{1: "runs on 1 of 1 nodes, after 0.5 s", 1000: "since the last read failed: list the proxy's pods: away"} {
		withRig(t, func(r *rig) {
			r.options.Policies = false
			r.addHost("a", card(16))
			reads := 0
			r.client.PrependReactor("list", "pods", func(k8stesting.Action) (bool, runtime.Object, error) {
				reads++
				return reads > 1 && reads <= 1+failures, &corev1.PodList{}, errors.New("away")
			})
			r.sync(viaDRA("a.io/x"), want)
			r.expectClasses("share-proxy.a.io.x")
		})
	}
}

func TestSizesThatWouldRejectAGoodPodAreNotUsed(t *testing.T) {
	t.Run("a deviceMemory that the config has dropped", func(t *testing.T) {
		withRig(t, func(r *rig) {
			h := r.addHost("a", card(10))
			r.sync(strings.Replace(byMemory, "offer:", "deviceMemory: 10Gi, offer:", 1))
			r.expectLargestCard(10)
			h.down = true
			r.sync(byMemory, "check no sizes")
			r.expectLargestCard(0)
		})
	})
	t.Run("a card that is withheld for want of a size", func(t *testing.T) {
		withRig(t, func(r *rig) {
			r.addHost("a", card(16), summary.Card{ID: "GPU-2", Withheld: true})
			r.sync(byMemory, "check no sizes")
		})
	})
	t.Run("a unit above every card", func(t *testing.T) {
		withRig(t, func(r *rig) {
			r.addHost("a", card(16))
			r.sync(strings.Replace(byMemory, "1Gi", "20Gi", 1), "does not reject a request for more a.io/mem")
			r.expectLargestCard(0)
		})
	})
	t.Run("a larger card under another release", func(t *testing.T) {
		withRig(t, func(r *rig) {
			r.addHost("a", card(16))
			other := nodeWith(r.t, "other", summary.Node{Version: summary.Version, Cards: []summary.Card{card(192)}})
			testkit.Must(r.t, r.client.Tracker().Add(other))
			r.sync(byMemory)
			r.expectLargestCard(192)
		})
	})
}

func TestNamesComeFromTheNodesAndStayWhileTheConfigCanGiveThem(t *testing.T) {
	withRig(t, func(r *rig) {
		t4 := card(16, "a.io/t4", "b.io/other")
		t4.Offers = append(t4.Offers, summary.Offer{Name: "a.io/former", Kind: summary.Retired})
		r.addHost("a", t4)
		r.addHost("b", card(40, "a.io/a100"))
		r.options.Given.Names = []string{"a.io/h100"}
		r.sync(byProduct)
		r.expectClasses("share-proxy.a.io.a100", "share-proxy.a.io.h100", "share-proxy.a.io.t4")

		r.removeHost("b")
		r.options.Given.Names = nil
		r.sync(byProduct)
		r.expectClasses("share-proxy.a.io.a100", "share-proxy.a.io.t4")

		r.sync(byMemory, "needs them: gpus-claim-warnings, gpus-claims, share-proxy.a.io.a100, share-proxy.a.io.t4.\n")
		r.expectClasses()
	})
}

func TestWhatOthersMadeIsNeverWrittenOrDeleted(t *testing.T) {
	withRig(t, func(r *rig) {
		generated := func(name string) metav1.ObjectMeta {
			return metav1.ObjectMeta{Name: name, Labels: map[string]string{api.GeneratedLabel: "true"}}
		}
		ofAnotherRelease := generated("share-proxy.b.io.gpu")
		ofAnotherRelease.OwnerReferences = []metav1.OwnerReference{{Kind: "ClusterRole", Name: "amd-dra"}}
		overwritten := generated("gpus-claims")
		overwritten.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "{}"}
		for _, obj := range []runtime.Object{
			&resourceapi.DeviceClass{ObjectMeta: generated("share-proxy.a.io.x")},
			&resourceapi.DeviceClass{ObjectMeta: ofAnotherRelease},
			&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: generated("gpus-pods")},
			&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: generated("share-proxy-pods")},
			&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: overwritten},
		} {
			testkit.Must(r.t, r.client.Tracker().Add(obj))
		}
		r.addHost("a", card(16))
		r.sync(viaDRA("a.io/x"), "helm upgrade: kubectl delete deviceclass share-proxy.a.io.x\n",
			"validatingadmissionpolicybinding gpus-pods gpus-claims\n", "validatingadmissionpolicybinding share-proxy-pods\n")
		writes := r.writes()
		r.sync(byMemory)
		for _, write := range append(writes, r.writes()...) {
			if strings.Contains(write, "deviceclasses/") || strings.HasSuffix(write, "-pods") || strings.HasSuffix(write, "-claims") {
				r.t.Errorf("it did %s", write)
			}
		}
	})
}

func TestAnObjectThatAnAdminHasAppliedNoLongerGoesWithTheRelease(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addHost("a", card(16))
		r.sync(viaDRA("a.io/x"))
		objects := r.client.Tracker()
		taken := map[string]schema.GroupVersionResource{"gpus-pods": policyResource, "share-proxy.a.io.x": classResource}
		for name, kind := range taken {
			obj, err := objects.Get(kind, "", name)
			testkit.Must(r.t, err)
			obj.(metav1.Object).GetAnnotations()[corev1.LastAppliedConfigAnnotation] = "{}"
			testkit.Must(r.t, objects.Update(kind, obj, ""))
		}
		r.sync(viaDRA("a.io/y"))
		for name, kind := range taken {
			r.expectOwners(kind, name)
		}
		r.expectOwners(policyResource, "gpus-claims", "gpus-policies")
	})
}

func TestAClassThatTwoReleasesNeedHasBothAsOwners(t *testing.T) {
	withRig(t, func(r *rig) {
		const name = "share-proxy.a.io.x"
		class := &resourceapi.DeviceClass{ObjectMeta: named("", name)}
		class.OwnerReferences = []metav1.OwnerReference{{Kind: "ClusterRole", Name: "first-dra", UID: "first"}}
		testkit.Must(r.t, r.client.Tracker().Add(class))
		r.addHost("a", card(16))
		for range 2 {
			r.sync(viaDRA("a.io/x"), "shared with another release, and are left as they are: "+name)
			r.expectOwners(classResource, name, "first-dra", "gpus-dra")
		}
		r.sync(byMemory)
		r.expectOwners(classResource, name, "first-dra")
	})
}

func TestABindingThatAnAdminHasDeletedStaysDeleted(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addHost("a", card(16))
		r.sync(viaDRA("a.io/x"))
		admission := r.client.AdmissionregistrationV1()
		testkit.Must(r.t, admission.ValidatingAdmissionPolicyBindings().Delete(r.t.Context(), "gpus-node-name", metav1.DeleteOptions{}))
		bindsAgain := func(write string) bool {
			return strings.Contains(write, "bindings/") && strings.HasSuffix(write, "-node-name")
		}
		r.sync(viaDRA("a.io/y"), "The binding gpus-node-name was deleted")
		if slices.ContainsFunc(r.writes(), bindsAgain) {
			r.t.Errorf("the binding is back: %v", r.writes())
		}
		testkit.Must(r.t, admission.ValidatingAdmissionPolicies().Delete(r.t.Context(), "gpus-node-name", metav1.DeleteOptions{}))
		r.sync(viaDRA("a.io/y"))
		if !slices.ContainsFunc(r.writes(), bindsAgain) {
			r.t.Errorf("deleting the policy did not bring the binding back: %v", r.writes())
		}
	})
}

func TestAKindThatIsNotGeneratedIsNeitherReadNorWritten(t *testing.T) {
	for _, tc := range []struct{ classes, policies bool }{{}, {classes: true}, {policies: true}} {
		withRig(t, func(r *rig) {
			r.options.Classes = tc.classes
			r.options.Policies = tc.policies
			r.addHost("a", card(16))
			r.sync(viaDRA("a.io/x"), "runs on 1 of 1 nodes")
			used := map[string]bool{}
			for _, action := range r.client.Actions() {
				used[action.GetResource().Group] = true
			}
			if used[resourceapi.GroupName] != tc.classes || used[admissionv1.GroupName] != tc.policies {
				r.t.Errorf("with %+v it used the API groups %v", tc, used)
			}
		})
	}
}

func TestAJobThatFailsGivesUpItsRights(t *testing.T) {
	for name, tc := range map[string]struct {
		config, verb, refused, want string
	}{
		"for a bad config":                 {config: "{version: v1, rule: []}", want: "did you mean rules?"},
		"for a refused write":              {config: byMemory, verb: "patch", refused: "validatingadmissionpolicies", want: "apply the ValidatingAdmissionPolicy gpus-pods: refused"},
		"for an unread RoleBinding":        {config: byMemory, verb: "get", refused: "rolebindings", want: "read the Job's own bindings: refused"},
		"for an unread ClusterRoleBinding": {config: byMemory, verb: "get", refused: "clusterrolebindings", want: "read the Job's own bindings: refused"},
		"when it is stopped":               {config: byMemory, want: "context deadline exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.addHost("a", card(16)).missedNudges = 100
				r.client.PrependReactor(tc.verb, tc.refused, func(k8stesting.Action) (bool, runtime.Object, error) {
					return true, nil, errors.New("refused")
				})
				r.prepare(tc.config)
				ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Second)
				defer cancel()
				if err := r.options.Run(ctx, r.client, io.Discard); !strings.Contains(fmt.Sprint(err), tc.want) {
					r.t.Errorf("got %v, want %q", err, tc.want)
				}
				if writes := strings.Join(r.writes(), ", "); !strings.HasSuffix(writes, "delete clusterrolebindings/gpus-sync, delete rolebindings/gpus-sync") {
					r.t.Errorf("its writes were %s", writes)
				}
			})
		})
	}
}

func TestCheckNamesTheChartsValues(t *testing.T) {
	for want, tc := range map[string]struct {
		config string
		given  manifests.Options
	}{
		"<nil>": {config: byProduct},
		"configSync.names: no offer of the config can give": {config: byMemory, given: manifests.Options{Names: []string{"b.io/x"}}},
		"configSync.largestCard: a card of 80 MiB":          {config: byMemory, given: manifests.Options{LargestCardMiB: 80}},
		"which is not a valid name":                         {config: viaDRA("a.io/x-.y")},
	} {
		cfg, err := config.Parse([]byte(tc.config))
		testkit.Must(t, err)
		if err := (Options{Name: release, Policies: true, Given: tc.given}).Check(cfg); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
