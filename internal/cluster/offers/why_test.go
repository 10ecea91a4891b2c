package offers

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/cluster/why"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// asking has one node, and one Pending pod that asks for so many slots of the resource.
type asking struct {
	why.Cluster
	node     *corev1.Node
	resource Resource
	slots    int64
}

func (a asking) EachNode(_ context.Context, _ string, visit func(*corev1.Node)) error {
	visit(a.node)
	return nil
}

func (asking) Verify(context.Context, ...*nodes.Node) error { return nil }

func (a asking) Pod(context.Context, string, string) (*corev1.Pod, error) {
	if !a.resource.Offers[0].needsClaim() {
		return fake.Pod("p", a.resource.Name, fmt.Sprint(a.slots)), nil
	}
	pod := fake.Pod("p", a.resource.Name)
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: claimName, ResourceClaimName: new(claimName)}}
	return pod, nil
}

func (a asking) Claim(context.Context, string, string) (*resourcev1.ResourceClaim, error) {
	size := resource.MustParse(term.Size(a.slots * a.resource.Offers[0].BookedMiB))
	var claim resourcev1.ResourceClaim
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{
		DeviceClassName: api.ClassName(a.resource.Name),
		Capacity:        &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{api.MemoryCapacity: size}},
	}}}
	return &claim, nil
}

func (asking) AllocatedTo(context.Context, string, string, string) ([]string, error) { return nil, nil }

func (a asking) findsRoom(t *testing.T) bool {
	t.Helper()
	var out strings.Builder
	testkit.Must(t, why.Run(t.Context(), a, why.Options{Name: "p", Format: term.FormatJSON}, &out))
	var r why.Report
	testkit.Must(t, json.Unmarshal([]byte(out.String()), &r))
	return slices.ContainsFunc(r.Findings, func(f why.Finding) bool { return f.Cause == "has_room" })
}

// randomNode offers one name on up to four cards, of which some are faulty or cordoned.
func randomNode(random *rand.Rand) *corev1.Node {
	o := []summary.Offer{fake.Whole(0, 1), freeShared, with(freeShared, func(o *summary.Offer) { o.Slots = 40 }), freeMemory}[random.IntN(4)]
	o.Via = []string{"", summary.ViaDRA}[random.IntN(2)]
	o.MaxPerContainer = []int{0, 0, 1, 3}[random.IntN(4)]
	o.RequireDistinct = o.Name == fake.SharedGPU && random.IntN(3) == 0
	cards := make([]summary.Card, 1+random.IntN(4))
	for i := range cards {
		o.Used = random.IntN(o.Slots + 1)
		card := fake.Card(o)
		card.Offers[0].Free = 0
		switch random.IntN(6) {
		case 0:
			card.Fault = "unhealthy"
		case 1:
			card.Cordoned = true
		default:
			card.Offers[0].Free = o.Slots - o.Used
		}
		cards[i] = card
	}
	return fake.Node("a", fake.Summary(cards...))
}

func TestWhyFindsRoomForTheLargestAndNoMore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		a := asking{node: randomNode(random)}
		a.resource = report(t, a.node).Resources[0]
		largest := a.resource.Largest
		for _, slots := range []int64{max(largest, 1), largest + 1} {
			a.slots = slots
			if found := a.findsRoom(t); found != (a.slots <= largest) {
				t.Fatalf("the largest is %d, and why finds room for %d: %v\n%s", largest, a.slots, found, a.node.Annotations[summary.Annotation])
			}
		}
	}
}
