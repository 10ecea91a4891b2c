package search

import (
	"slices"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
)

const (
	gpu    = "nvidia.com/gpu"
	shared = "nvidia.com/shared"
	slice  = "nvidia.com/10gb"
	memory = "nvidia.com/memory"

	// everyKind has the offers of the dra overlay.
	everyKind = whole + ", {name: nvidia.com/shared, replicas: 4}, {name: nvidia.com/10gb, replicaMemory: 10Gi}, " +
		"{name: nvidia.com/memory, memoryUnit: 1Gi}"

	stall = "could stall the scheduler"
)

// asking returns one request for each count.
func asking(name string, counts ...int) (all requests) {
	for _, count := range counts {
		all = append(all, request{name: name, count: count})
	}
	return all
}

func expectRejection(t *testing.T, got, want string) {
	t.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("the rejection is %q, want %q", got, want)
	}
}

func TestPodsAndClaimsHaveTheSameLimits(t *testing.T) {
	g := generate(t, configOf(t, everyKind), manifests.Options{LargestCardMiB: 80 << 10})
	for name, tc := range map[string]struct {
		requests requests
		rejected string
	}{
		"a node of 8 cards":             {requests: asking(gpu, 8)},
		"8 containers with a card":      {requests: asking(gpu, 1, 1, 1, 1, 1, 1, 1, 1)},
		"4 containers with 2 cards":     {requests: asking(gpu, 2, 2, 2, 2)},
		"4 containers with a replica":   {requests: asking(shared, 1, 1, 1, 1)},
		"cards beside a replica":        {requests: slices.Concat(asking(gpu, 7), asking(shared, 1))},
		"cards beside a slice":          {requests: slices.Concat(asking(gpu, 7), asking(slice, 1))},
		"two cards beside two replicas": {requests: slices.Concat(asking(gpu, 2), asking(shared, 2))},
		"one of each name":              {requests: slices.Concat(asking(gpu, 1), asking(shared, 1), asking(slice, 1))},
		"25 replicas":                   {requests: asking(shared, 25), rejected: stall},
		"8 containers with a replica":   {requests: asking(shared, 1, 1, 1, 1, 1, 1, 1, 1), rejected: stall},
		"many replicas beside a card":   {requests: slices.Concat(asking(shared, 4), asking(gpu, 1)), rejected: stall},
		"a larger node beside a slice":  {requests: slices.Concat(asking(gpu, 12), asking(slice, 1)), rejected: stall},
		"the stricter name limits both": {requests: slices.Concat(asking(shared, 1, 1, 1), asking(gpu, 1)), rejected: stall},
	} {
		t.Run(name, func(t *testing.T) {
			expectRejection(t, g.podRejection(tc.requests), tc.rejected)
			expectRejection(t, g.claimRejection(tc.requests.claim()), tc.rejected)
		})
	}
}

func TestTheOverlayAdmitsOrdinaryPodsThatAreCheapToRefuse(t *testing.T) {
	const sharedGPU, tenGB = "nvidia.com/sharedgpu", "nvidia.com/gpu-10gb"
	for name, options := range map[string]manifests.Options{"as shipped": {}, "80Gi": {LargestCardMiB: 80 << 10}} {
		g := generate(t, overlayConfig(t), options)
		for _, all := range []requests{
			slices.Concat(asking(gpu, 1), asking(sharedGPU, 1), asking(tenGB, 1)),
			slices.Concat(asking(gpu, 3), asking(tenGB, 1)),
			slices.Concat(asking(tenGB, 2), asking(nic, 1)),
			slices.Concat(asking(gpu, 1, 1, 1), asking(sharedGPU, 1)),
			asking(gpu, 14),
		} {
			t.Run(name+", "+all.String(), func(t *testing.T) {
				expectRejection(t, g.podRejection(all), "")
				expectRejection(t, g.claimRejection(all.claim()), "")
			})
		}
	}
}

func TestClaimsWhoseRequestsDifferHaveLowerLimits(t *testing.T) {
	g := generate(t, configOf(t, everyKind), manifestsOptions)
	constrained := func(all requests) *resourceapi.ResourceClaim {
		claim := all.claim()
		claim.Spec.Devices.Constraints = []resourceapi.DeviceConstraint{{MatchAttribute: new(resourceapi.FullyQualifiedName("a.io/numa"))}}
		return claim
	}
	besideNICs := func(all requests) *resourceapi.ResourceClaim {
		return slices.Concat(all, asking(nic, 8, 8, 8)).claim()
	}
	for name, tc := range map[string]struct {
		claim    *resourceapi.ResourceClaim
		rejected string
	}{
		"memory on 8 cards":              {claim: asking(memory, 8).claim()},
		"memory in 5 requests":           {claim: asking(memory, 1, 1, 1, 1, 1).claim()},
		"cards with a constraint":        {claim: constrained(asking(gpu, 4, 4))},
		"replicas without a constraint":  {claim: asking(shared, 6).claim()},
		"replicas with a constraint":     {claim: constrained(asking(shared, 6)), rejected: stall},
		"cards and another driver":       {claim: besideNICs(asking(gpu, 8))},
		"replicas and another driver":    {claim: besideNICs(asking(shared, 4)), rejected: stall},
		"a few alternatives":             {claim: withAlternatives(asking(slice, 2, 1), 3)},
		"many alternatives":              {claim: withAlternatives(asking(slice, 2, 1), 8), rejected: stall},
		"many alternatives, one request": {claim: withAlternatives(asking(slice, 3), 8)},
	} {
		t.Run(name, func(t *testing.T) { expectRejection(t, g.claimRejection(tc.claim), tc.rejected) })
	}
}

func TestMoreCardsThanANodeHasAreRejectedIfThatNumberIsGiven(t *testing.T) {
	cfg := configOf(t, everyKind)
	unknown := generate(t, cfg, manifestsOptions)
	g := generate(t, cfg, manifests.Options{LargestCardMiB: cardMiB, CardsPerNode: 8})
	const nine = "it needs at least 9 cards of one node, and no node has more than 8 (--cards-per-node); ask for less of "
	for name, tc := range map[string]struct {
		requests requests
		rejected string
	}{
		"8 cards":               {requests: asking(gpu, 8)},
		"a replica and 7 cards": {requests: slices.Concat(asking(shared, 1), asking(gpu, 7))},
		"only replicas":         {requests: asking(shared, 4)},
		"9 cards":               {requests: asking(gpu, 9), rejected: nine},
		"3 times 3 cards":       {requests: asking(gpu, 3, 3, 3), rejected: nine},
		"a replica and 8 cards": {requests: slices.Concat(asking(shared, 1), asking(gpu, 8)), rejected: nine},
	} {
		t.Run(name, func(t *testing.T) {
			expectRejection(t, unknown.podRejection(tc.requests), "")
			expectRejection(t, g.podRejection(tc.requests), tc.rejected)
			expectRejection(t, g.claimRejection(tc.requests.claim()), tc.rejected)
		})
	}

	nineOrEight := withAlternatives(asking(gpu, 9), 2)
	nineOrEight.Spec.Devices.Requests[0].FirstAvailable[1].Count = 8
	expectRejection(t, g.claimRejection(nineOrEight), "")
}

// withAlternatives returns a claim whose first request is repeated as that many alternatives.
func withAlternatives(all requests, count int) *resourceapi.ResourceClaim {
	claim := all.claim()
	alternative := resourceapi.DeviceSubRequest{DeviceClassName: api.ClassName(all[0].name), Count: int64(all[0].count)}
	first := &claim.Spec.Devices.Requests[0]
	first.Exactly = nil
	first.FirstAvailable = slices.Repeat([]resourceapi.DeviceSubRequest{alternative}, count)
	return claim
}
