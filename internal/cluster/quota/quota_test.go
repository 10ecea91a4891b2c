package quota

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// story starts with the node small, which has cards of 8 and 16 GiB.
type story struct {
	given func(s *scene, small *rt.Node)
	want  outcome
	// says is a part of a reason or of a mistake.
	says string
}

func tell(t *testing.T, frontEnd rt.FrontEnd, stories map[string]story) {
	t.Helper()
	for name, tc := range stories {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			tc.given(s, s.AddNode("small", frontEnd, 8, 16))
			d := s.decide()
			if got := outcomeOf(d); got != tc.want {
				t.Errorf("got  %+v\nwant %+v\nreasons: %q", got, tc.want, textsOf(d))
			}
			if said := strings.Join(textsOf(d), "\n"); !strings.Contains(said, tc.says) {
				t.Errorf("it says %q, want %q", said, tc.says)
			}
		})
	}
}

func otherGate(p *rt.Pod) {
	p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/other"}}
}

func inClass(name string) rt.Option { return func(p *rt.Pod) { p.Spec.PriorityClassName = name } }

func TestTheQueue(t *testing.T) {
	tell(t, rt.Plugin, map[string]story{
		"pods go by age while they fit": {given: func(s *scene, _ *rt.Node) {
			s.gated("z", rt.GiB(12))
			s.gated("y", rt.GiB(8))
			s.gated("x", rt.GiB(1))
		}, want: outcome{Used: "20", Lift: "z y", Wait: "x:no-room"}, says: "it may book 1Gi of GPU memory, and 20Gi of the 20Gi in the ResourceQuota gpus are in use"},
		"priority comes before age": {given: func(s *scene, _ *rt.Node) {
			s.gated("old", rt.GiB(12))
			s.gated("urgent", rt.GiB(12), rt.Priority(1))
		}, want: outcome{Used: "12", Lift: "urgent", Wait: "old:no-room"}},
		"a small pod does not pass a large one": {given: func(s *scene, n *rt.Node) {
			s.Running("running", n, 1, rt.GiB(10))
			s.gated("large", rt.GiB(12))
			s.gated("small", rt.GiB(1))
		}, want: outcome{Used: "10", Wait: "large:no-room small:no-room"}, says: "the pod large is before it"},
		"a pod that can never fit blocks no other": {given: func(s *scene, _ *rt.Node) {
			s.gated("huge", rt.Cards(2))
			s.gated("small", rt.GiB(1))
		}, want: outcome{Used: "1", Lift: "small", Wait: "huge:never-fits"}, says: "it may book 32Gi of GPU memory, and the ResourceQuota gpus allows 20Gi in all"},
		"nor does one whose count would overflow": {given: func(s *scene, _ *rt.Node) {
			s.quota.Spec.Hard[api.QuotaResource] = resource.MustParse("9e30")
			s.gated("huge", rt.Cards(1<<62))
			s.gated("small", rt.GiB(1))
		}, want: outcome{Used: "1", Lift: "small", Wait: "huge:never-fits"}},
		"a pod with another gate takes no room and keeps no place": {given: func(s *scene, _ *rt.Node) {
			s.gated("queued", rt.GiB(16), otherGate)
			s.gated("next", rt.GiB(16))
		}, want: outcome{Used: "16", Lift: "next", Wait: "queued:other-gate"}},
		"pods from before the quota count, even above it": {given: func(s *scene, n *rt.Node) {
			s.Running("a", n, 1, rt.Cards(1))
			s.Pending("b", rt.GiB(8))
			s.gated("new", rt.GiB(1))
		}, want: outcome{Used: "24", Wait: "new:no-room"}},
		"a terminating pod counts only if it was bound": {given: func(s *scene, n *rt.Node) {
			s.Terminate(s.Running("bound", n, 1, rt.GiB(10)))
			s.Terminate(s.Pending("unbound", rt.GiB(10)))
			s.Terminate(s.gated("gated", rt.GiB(10)))
		}, want: outcome{Used: "10"}},
		"a gate that may be gone keeps its room": {given: func(s *scene, _ *rt.Node) {
			s.rules.Lifting = sets.New(s.gated("unanswered", rt.GiB(12)).UID)
			s.gated("urgent", rt.GiB(12), rt.Priority(1))
		}, want: outcome{Used: "12", Lift: "unanswered", Wait: "urgent:no-room"}},
		"a dry run lifts the gates of those that would wait": {given: func(s *scene, _ *rt.Node) {
			s.rules.DryRun = true
			s.gated("a", rt.GiB(12))
			s.gated("b", rt.GiB(12))
			s.gated("c", rt.Cards(2))
		}, want: outcome{Used: "56", Lift: "a b c", Wait: "b:no-room c:never-fits"}},
	})
}

func TestQuotas(t *testing.T) {
	tell(t, rt.Plugin, map[string]story{
		"without the key all gates go": {given: func(s *scene, _ *rt.Node) {
			s.quota.Spec.Hard = corev1.ResourceList{"cpu": resource.MustParse("1"), "requests." + api.VRAMCounter: resource.MustParse("1")}
			s.gated("a", rt.Cards(9), otherGate)
			s.gated("b", rt.Ask{}, naming("missing"))
		}, want: outcome{Lift: "a b"}},
		"a pod must fit each of several": {given: func(s *scene, _ *rt.Node) {
			s.addQuota("tight", "10Gi")
			s.gated("a", rt.GiB(8))
			s.gated("b", rt.GiB(8))
		}, want: outcome{Used: "8 8", Lift: "a", Wait: "b:no-room"}, says: "the ResourceQuota tight"},
		"one for a PriorityClass leaves the other pods alone": {given: func(s *scene, _ *rt.Node) {
			s.addQuota("urgent", "4Gi").Spec.ScopeSelector = &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
				{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{"urgent"}},
			}}
			s.gated("a", rt.GiB(3), inClass("urgent"))
			s.gated("b", rt.GiB(3), inClass("urgent"))
			s.gated("c", rt.GiB(6))
		}, want: outcome{Used: "9 3", Lift: "a c", Wait: "b:no-room"}},
		"any other scope holds for all pods": {given: func(s *scene, _ *rt.Node) {
			s.quota.Spec.Scopes = []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating}
			s.gated("a", rt.GiB(12))
			s.gated("b", rt.GiB(12))
		}, want: outcome{Used: "12", Lift: "a", Wait: "b:no-room"}, says: "ignores the scope Terminating"},
		"one without a unit admits only what is free": {given: func(s *scene, _ *rt.Node) {
			s.quota.Spec.Hard[api.QuotaResource] = resource.MustParse("20")
			s.gated("a", rt.GiB(1))
			s.gated("free", rt.Ask{})
		}, want: outcome{Used: "0", Lift: "free", Wait: "a:invalid-quota"}, says: "share-proxy.io/memory is 20, which counts bytes, so no GPU pod starts; give it a unit"},
		"so does one with a wrong key": {given: func(s *scene, _ *rt.Node) {
			s.quota.Spec.Hard = corev1.ResourceList{"requests." + api.QuotaResource: resource.MustParse("20Gi")}
			s.gated("a", rt.GiB(1))
		}, want: outcome{Used: "0", Wait: "a:invalid-quota"}, says: `"requests.share-proxy.io/memory" is not a key that share-proxy knows`},
		"0 is no mistake": {given: func(s *scene, _ *rt.Node) {
			s.quota.Spec.Hard[api.QuotaResource] = resource.MustParse("0")
			s.gated("a", rt.GiB(1))
		}, want: outcome{Used: "0", Wait: "a:never-fits"}},
	})
}

func TestSizesUnderBothFrontEnds(t *testing.T) {
	for _, frontEnd := range []rt.FrontEnd{rt.Plugin, rt.DRA} {
		tell(t, frontEnd, map[string]story{
			"a card and a replica count as the largest": {given: func(s *scene, _ *rt.Node) {
				s.gated("card", rt.Cards(1))
				s.gated("replica", rt.Replica())
			}, want: outcome{Used: "20", Lift: "card replica"}},
			"whatever the taints": {given: func(s *scene, _ *rt.Node) {
				s.AddNode("large", frontEnd, 40).Spec.Taints = []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoSchedule}}
				s.gated("card", rt.Cards(1))
			}, want: outcome{Used: "0", Wait: "card:never-fits"}},
			"of the nodes that the pod selects": {given: func(s *scene, n *rt.Node) {
				s.AddNode("large", frontEnd, 40)
				s.gated("card", rt.Cards(1), rt.On(n))
			}, want: outcome{Used: "16", Lift: "card"}},
			"or of all if it selects none": {given: func(s *scene, _ *rt.Node) {
				s.gated("card", rt.Cards(1)).Spec.NodeSelector = map[string]string{"pool": "empty"}
			}, want: outcome{Used: "16", Lift: "card"}},
			"until the card is known": {given: func(s *scene, n *rt.Node) {
				s.Running("card", n, 0, rt.Cards(1))
				s.Running("replica", n, 1, rt.Replica())
			}, want: outcome{Used: "12"}},
			"a class's own name counts too": {given: func(s *scene, _ *rt.Node) {
				s.AddNode("dra", rt.DRA, 16)
				s.gated("card", rt.Ask{Name: resourcev1.ResourceDeviceClassPrefix + api.ClassName(rt.Whole), Count: 1})
			}, want: outcome{Used: "16", Lift: "card"}},
		})
	}
}

func editCards(node string, change func(cards []summary.Card) []summary.Card) func(*inventory.Cluster) {
	return func(c *inventory.Cluster) {
		proxy := &inventory.ByName(c.Nodes)[node].Proxy
		proxy.Summary.Cards = change(proxy.Summary.Cards)
	}
}

func noCards([]summary.Card) []summary.Card { return nil }

func unsized(cards []summary.Card) []summary.Card {
	cards[0].MemoryMiB = 0
	return cards
}

func TestDoubts(t *testing.T) {
	other := rt.Ask{Name: "example.com/other", Count: 1}
	tell(t, rt.Plugin, map[string]story{
		"without an annotation a pod has its node's largest card": {given: func(s *scene, n *rt.Node) {
			s.AddNode("large", rt.Plugin, 40)
			s.Running("card", n, 0, rt.Cards(1)).Unannotated = true
		}, want: outcome{Used: "16"}},
		"and so it has for each slot that the annotation lacks": {given: func(s *scene, n *rt.Node) {
			s.Running("cards", n, 0, rt.Cards(2)).OnCards = []int{0}
		}, want: outcome{Used: "24"}},
		"a name that no node offers waits alone": {given: func(s *scene, _ *rt.Node) {
			s.gated("a", other)
			s.gated("b", rt.GiB(1))
		}, want: outcome{Used: "1", Lift: "b", Wait: "a:unknown-size"}, says: "no node offers example.com/other"},
		"a pod without a gate may ask for one": {given: func(s *scene, _ *rt.Node) {
			s.Pending("a", other)
			s.gated("b", rt.GiB(1))
		}, want: outcome{Used: "1", Lift: "b"}},
		"another plugin's name and huge pages are free": {given: func(s *scene, n *rt.Node) {
			n.Status.Capacity = corev1.ResourceList{"example.com/other": resource.MustParse("1")}
			s.gated("a", other, otherGate)
			s.gated("b", rt.Ask{Name: "hugepages-2Mi", Count: 1 << 21})
		}, want: outcome{Used: "0", Lift: "a b"}},
		"a card of unknown size keeps its name waiting": {given: func(s *scene, _ *rt.Node) {
			s.edit(editCards("small", unsized))
			s.gated("a", rt.Replica())
			s.gated("b", rt.GiB(1))
		}, want: outcome{Used: "1", Lift: "b", Wait: "a:unknown-size"}, says: "a card under nvidia.com/sharedgpu has no known size"},
		"and all pods, while one may have it": {given: func(s *scene, n *rt.Node) {
			s.edit(editCards("small", unsized))
			s.Running("old", n, 0, rt.Cards(1)).Unannotated = true
			s.gated("b", rt.GiB(1))
		}, want: outcome{Used: "0", Wait: "b:unknown-use"}, says: "for the pod old, a card under nvidia.com/gpu has no known size"},
		"a pod whose proxy is starting may have any card": {given: func(s *scene, _ *rt.Node) {
			s.Running("old", s.AddNode("large", rt.Plugin, 40), 0, rt.Cards(1))
			s.edit(editCards("large", noCards))
			s.gated("b", rt.GiB(1))
		}, want: outcome{Used: "0", Wait: "b:unknown-use"}, says: "the proxy on large has not described its cards"},
	})
}

func TestTheCatalogOutlastsARestartOfAProxyAndTheLossOfANode(t *testing.T) {
	s := newScene()
	s.AddNode("small", rt.Plugin, 16)
	s.AddNode("large", rt.Plugin, 40)
	s.gated("card", rt.Cards(1))
	before := NewCatalog(s.inventory(), nil)

	s.edit(editCards("large", noCards))
	cluster := s.inventory()
	if got, want := outcomeOf(Decide(cluster, NewCatalog(cluster, before), Rules{})), (outcome{Used: "0", Wait: "card:never-fits"}); got != want {
		t.Errorf("while the large card's proxy restarts: got %+v, want %+v", got, want)
	}

	s.Pending("admitted", rt.GiB(16))
	s.gated("next", rt.GiB(16))
	cluster = s.inventory()
	before = NewCatalog(cluster, nil)
	s.edit(editCards("small", func(cards []summary.Card) []summary.Card {
		cards[0].Offers = slices.DeleteFunc(cards[0].Offers, func(o summary.Offer) bool { return o.Name == rt.Memory })
		return cards
	}))
	cluster = s.inventory()
	if got, want := outcomeOf(Decide(cluster, NewCatalog(cluster, before), Rules{})), (outcome{Used: "0", Wait: "card:unknown-use next:unknown-size"}); got != want {
		t.Errorf("while no node offers an admitted pod's name: got %+v, want %+v", got, want)
	}
}

func TestANewLeaderDoubtsAPodWhoseNameARestartingProxyHad(t *testing.T) {
	s := newScene()
	s.AddNode("small", rt.Plugin, 16)
	s.AddNode("restarting", rt.Plugin, 16)
	s.Pending("admitted", rt.Ask{Name: "nvidia.com/rare", Count: 1})
	s.gated("next", rt.GiB(1))
	cluster := s.inventory()
	for _, node := range cluster.Nodes {
		if node.Name == "restarting" {
			node.Proxy.Summary.Cards = nil
			node.Proxy.Summary.FormerNames = []string{"nvidia.com/rare"}
		}
	}
	if got, want := outcomeOf(Decide(cluster, NewCatalog(cluster, nil), Rules{})), (outcome{Used: "0", Wait: "next:unknown-use"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestClaims(t *testing.T) {
	whole, replica := api.ClassName(rt.Whole), api.ClassName(rt.Shared)
	// asking is the story of one pod with that claim.
	asking := func(used string, prepare func(s *scene) []resourcev1.DeviceRequest) story {
		return story{given: func(s *scene, _ *rt.Node) {
			s.quota.Spec.Hard[api.QuotaResource] = resource.MustParse("100Gi")
			s.addClaim("c", prepare(s)...)
			s.gated("a", rt.Ask{}, naming("c"))
		}, want: outcome{Used: used, Lift: "a", Hold: "c"}}
	}
	type requests = []resourcev1.DeviceRequest
	tell(t, rt.DRA, map[string]story{
		"memory is rounded up to the unit": asking("3", func(*scene) requests { return requests{memoryOf("2049Mi")} }),
		"of the node that rounds furthest": asking("6", func(s *scene) requests {
			s.edit(editCards("small", func(cards []summary.Card) []summary.Card {
				cards[0].Offers[2].UnitMiB = 3 << 10
				cards[1].Offers[2].UnitMiB = 4 << 10
				return cards
			}))
			return requests{memoryOf("4Gi")}
		}),
		"also under the capacity's full name": asking("5", func(*scene) requests {
			r := memoryOf("1")
			r.Exactly.Capacity.Requests = map[resourcev1.QualifiedName]resource.Quantity{"share-proxy.io/memory": resource.MustParse("5Gi")}
			return requests{r}
		}),
		"requests add up": asking("20", func(*scene) requests { return requests{oneOf(whole), oneOf(replica)} }),
		"alternatives count as the largest": asking("16", func(*scene) requests {
			return requests{{FirstAvailable: []resourcev1.DeviceSubRequest{{DeviceClassName: replica, Count: 2}, {DeviceClassName: whole}, {DeviceClassName: replica}}}}
		}),
		"all devices count as a node": asking("24", func(*scene) requests {
			r := oneOf(replica)
			r.Exactly.AllocationMode = resourcev1.DeviceAllocationModeAll
			return requests{r}
		}),
		"admin access is free": asking("0", func(*scene) requests {
			r := oneOf(whole)
			r.Exactly.AdminAccess = new(true)
			return requests{r}
		}),
		"another driver's class is free, and its claim is held too": asking("0", func(s *scene) requests {
			return requests{oneOf(s.addClass("nic", `device.driver == "nic.example.com"`).Name)}
		}),
		"an admin's class counts as its offer": asking("4", func(s *scene) requests {
			return requests{oneOf(s.addClass("own", `device.attributes["share-proxy.io"].resource == "`+rt.Shared+`"`).Name)}
		}),
		"or else as any offer": asking("16", func(s *scene) requests { return requests{oneOf(s.addClass("any", "true").Name)} }),
		"a claim cannot get a device plugin's card": asking("16", func(s *scene) requests {
			s.AddNode("large", rt.Plugin, 40)
			return requests{oneOf(whole)}
		}),

		"the name that an admin's class serves counts": {given: func(s *scene, _ *rt.Node) {
			s.addClass("any", `device.driver == "share-proxy.io"`).Spec.ExtendedResourceName = new("example.com/any")
			s.Pending("a", rt.Ask{Name: "example.com/any", Count: 1})
		}, want: outcome{Used: "16"}},
		"a missing class, claim or template blocks no other pod": {given: func(s *scene, _ *rt.Node) {
			s.addClaim("c", oneOf("missing"))
			s.gated("a", rt.Ask{}, naming("c"))
			s.gated("b", rt.Ask{}, naming("missing"))
			s.gated("c", rt.Ask{}).Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("missing")}}
			s.gated("d", rt.GiB(2))
		}, want: outcome{Used: "2", Lift: "d", Hold: "d-claim", Wait: "a:unknown-size b:no-claim c:claim-not-made"}, says: "the DeviceClass missing does not exist"},
		"a claim that is being deleted, or that its pod does not own, may yet be replaced": {given: func(s *scene, _ *rt.Node) {
			s.addClaim("c", memoryOf("1Gi")).DeletionTimestamp = &metav1.Time{Time: s.Now}
			s.gated("a", rt.Ask{}, naming("c"))
			s.gated("b", rt.GiB(1))
			s.edit(func(c *inventory.Cluster) { inventory.ByName(c.Claims)["b-claim"].Owner = "" })
		}, want: outcome{Used: "0", Wait: "a:no-claim b:no-claim"}},
		"a shared claim counts once, and its next pod passes the queue": {given: func(s *scene, _ *rt.Node) {
			s.addClaim("c", memoryOf("12Gi"))
			s.gated("a", rt.Ask{}, naming("c"))
			s.gated("b", rt.Cards(1))
			s.gated("c", rt.Ask{}, naming("c"))
		}, want: outcome{Used: "12", Lift: "a c", Hold: "c c", Wait: "b:no-room"}},
		"it may get a larger card for a pod that is not bound": {given: func(s *scene, n *rt.Node) {
			allocate(s.addClaim("c", oneOf(whole)), n, rt.Whole, 0)
			s.Running("a", n, 0, rt.Ask{}, naming("c"))
			s.gated("b", rt.Ask{}, naming("c"))
		}, want: outcome{Used: "16", Lift: "b", Hold: "c"}},
		"a claim counts while it has devices, even without a pod": {given: func(s *scene, n *rt.Node) {
			allocate(s.addClaim("c", oneOf(whole)), n, rt.Whole, 0)
			s.addClaim("unused", oneOf(whole))
		}, want: outcome{Used: "8"}},
		"without the slices it counts as the largest": {given: func(s *scene, n *rt.Node) {
			s.Running("a", n, 0, rt.Cards(1))
			s.edit(func(c *inventory.Cluster) { c.Slices = nil })
		}, want: outcome{Used: "16"}},
		"the scheduler's claim does not count beside its pod": {given: func(s *scene, n *rt.Node) {
			claim := s.addClaim("made", oneOf(whole))
			claim.Annotations = map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"}
			claim.OwnerReferences = []metav1.OwnerReference{{UID: s.Pending("a", rt.Cards(1)).UID, Controller: new(true)}}
			allocate(claim, n, rt.Whole, 0)
		}, want: outcome{Used: "16"}},
		"a claim is held only until its pods are bound": {given: func(s *scene, n *rt.Node) {
			for _, name := range []string{"of-bound", "of-unbound", "of-none"} {
				s.addClaim(name).Finalizers = []string{api.QuotaFinalizer}
			}
			s.Running("a", n, 0, rt.Ask{}, naming("of-bound"), naming("of-unbound"))
			s.Pending("b", rt.Ask{}, naming("of-unbound"))
		}, want: outcome{Used: "0", Release: "of-bound of-none"}},
		"or the quota is gone": {given: func(s *scene, _ *rt.Node) {
			s.quota.Spec.Hard = nil
			s.addClaim("c").Finalizers = []string{api.QuotaFinalizer}
			s.Pending("b", rt.Ask{}, naming("c"))
		}, want: outcome{Release: "c"}},
		"a dry run holds none": {given: func(s *scene, _ *rt.Node) {
			s.rules.DryRun = true
			s.gated("a", rt.GiB(2))
		}, want: outcome{Used: "2", Lift: "a"}},
	})
}
