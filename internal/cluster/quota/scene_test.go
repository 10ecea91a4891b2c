package quota

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

const namespace = metav1.NamespaceDefault

// scene is a cluster whose namespace default has the quota gpus of 20 GiB.
type scene struct {
	*rt.World
	quota *corev1.ResourceQuota
	rules Rules
	// edits change the inventory in ways that roomtest cannot.
	edits []func(*inventory.Cluster)
}

func newScene() *scene {
	s := &scene{World: rt.New(time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC))}
	s.quota = s.addQuota("gpus", "20Gi")
	return s
}

func (s *scene) addQuota(name, hard string) *corev1.ResourceQuota {
	q := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{api.QuotaResource: resource.MustParse(hard)}},
	}
	s.Others = append(s.Others, q)
	return q
}

// gated adds a pod that is younger than all before it.
func (s *scene) gated(name string, ask rt.Ask, options ...rt.Option) *rt.Pod {
	p := s.Pending(name, ask, options...)
	p.CreationTimestamp = metav1.NewTime(s.Now.Add(time.Duration(len(s.Pods)) * time.Second))
	p.Spec.SchedulingGates = append(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: api.QuotaGate})
	return p
}

func (s *scene) addClass(name, selector string) *resourcev1.DeviceClass {
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourcev1.DeviceClassSpec{
		Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: selector}}},
	}}
	s.Others = append(s.Others, class)
	return class
}

func (s *scene) addClaim(name string, requests ...resourcev1.DeviceRequest) *resourcev1.ResourceClaim {
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	claim.Spec.Devices.Requests = requests
	s.Others = append(s.Others, claim)
	return claim
}

// allocate takes a name that roomtest gives a device.
func allocate(claim *resourcev1.ResourceClaim, node *rt.Node, offer string, card int) {
	claim.Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: []resourcev1.DeviceRequestAllocationResult{
		{Driver: api.Driver, Pool: node.Name, Device: fmt.Sprintf("%s-%d-0", api.Slug(offer), card)},
	}}}
}

func oneOf(class string) resourcev1.DeviceRequest {
	return resourcev1.DeviceRequest{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class}}
}

func memoryOf(amount string) resourcev1.DeviceRequest {
	r := oneOf(api.ClassName(rt.Memory))
	r.Exactly.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse(amount)}}
	return r
}

func naming(claim string) rt.Option {
	return func(p *rt.Pod) {
		p.Spec.ResourceClaims = append(p.Spec.ResourceClaims, corev1.PodResourceClaim{Name: claim, ResourceClaimName: &claim})
	}
}

func (s *scene) edit(change func(*inventory.Cluster)) { s.edits = append(s.edits, change) }

// inventory gives each of roomtest's claims its pod as the owner.
func (s *scene) inventory() *inventory.Cluster {
	cluster := s.Inventory()
	for _, claim := range cluster.Claims {
		if pod, made := strings.CutSuffix(claim.Name, "-claim"); made {
			claim.Owner = types.UID("uid-" + pod)
		}
	}
	for _, change := range s.edits {
		change(cluster)
	}
	return cluster
}

func (s *scene) decide() Decision {
	cluster := s.inventory()
	return Decide(cluster, NewCatalog(cluster, nil), s.rules)
}

// outcome is a decision as words.
type outcome struct {
	// Used has the GiB of each quota, in the order of their names.
	Used, Lift, Wait, Hold, Release string
}

func outcomeOf(d Decision) outcome {
	var used, lift, wait, hold, release []string
	for _, u := range d.Usage {
		used = append(used, fmt.Sprint(float64(u.UsedMiB)/1024))
	}
	for _, a := range d.Lift {
		lift = append(lift, a.Pod.Name)
		for _, claim := range a.Hold {
			hold = append(hold, claim.Name)
		}
	}
	for _, w := range d.Waiting {
		wait = append(wait, w.Pod.Name+":"+string(w.Cause))
	}
	for _, claim := range d.Release {
		release = append(release, claim.Name)
	}
	join := func(words []string) string { return strings.Join(words, " ") }
	return outcome{Used: join(used), Lift: join(lift), Wait: join(wait), Hold: join(hold), Release: join(release)}
}

// textsOf returns all that the decision has to say.
func textsOf(d Decision) (texts []string) {
	for _, w := range d.Waiting {
		texts = append(texts, w.Text)
	}
	for _, u := range d.Usage {
		texts = append(texts, u.Mistakes...)
	}
	return texts
}
