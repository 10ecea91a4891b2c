package search

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/share-proxy/share-proxy/internal/api"
)

// request is what one container asks for.
type request struct {
	name  string
	count int
}

type requests []request

func (all requests) String() string {
	var words []string
	for _, r := range all {
		words = append(words, fmt.Sprintf("%d %s", r.count, strings.TrimPrefix(r.name, "nvidia.com/")))
	}
	return strings.Join(words, " + ")
}

func (all requests) total(name string) (sum int) {
	for _, r := range all {
		if r.name == name {
			sum += r.count
		}
	}
	return sum
}

func (all requests) claim() *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{}
	for i, r := range all {
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, resourceapi.DeviceRequest{
			Name: fmt.Sprint("r", i), Exactly: &resourceapi.ExactDeviceRequest{
				DeviceClassName: api.ClassName(r.name), AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: int64(r.count),
			},
		})
	}
	return claim
}

// podRejection judges a pod that has a container for each request.
func (g *generated) podRejection(all requests) string {
	var containers []object
	for i, r := range all {
		limits := object{r.name: fmt.Sprint(r.count)}
		containers = append(containers, object{"name": fmt.Sprint("c", i), "resources": object{"limits": limits}})
	}
	return g.rejection("share-proxy-pods", "pods", object{"spec": object{"containers": containers}})
}

func (g *generated) claimRejection(claim *resourceapi.ResourceClaim) string {
	o, err := runtime.DefaultUnstructuredConverter.ToUnstructured(claim)
	must(g, err)
	return g.rejection("share-proxy-claims", "resourceclaims", o)
}

// letsThrough reports whether the requests are admitted as a claim. A pod has the same limits, on fewer names.
func (g *generated) letsThrough(all requests) bool { return g.claimRejection(all.claim()) == "" }

// largest returns requests that are admitted and can grow no further: of one name in any number of
// containers, and of two names in up to four.
func (g *generated) largest(names []string) (found []requests) {
	var starts []requests
	for _, name := range names {
		for all := (requests{{name: name, count: 1}}); g.letsThrough(all); all = append(slices.Clone(all), request{name: name, count: 1}) {
			starts = append(starts, all)
		}
		for _, later := range names {
			for earlier := 1; earlier <= 3 && later != name; earlier++ {
				starts = append(starts, append(slices.Repeat(requests{{name: name, count: 1}}, earlier), request{name: later, count: 1}))
			}
		}
	}
	add := func(all requests) {
		if !slices.ContainsFunc(found, func(other requests) bool { return slices.Equal(all, other) }) {
			found = append(found, all)
		}
	}
	for _, start := range starts {
		if g.letsThrough(start) {
			add(g.grow(start, func(step int) int { return step % len(start) }))
			add(g.grow(start, func(int) int { return 0 }))
			add(g.grow(start, func(int) int { return len(start) - 1 }))
		}
	}
	return found
}

// grow adds one device at a time, to the request that next chooses, for as long as that is admitted.
func (g *generated) grow(all requests, next func(step int) int) requests {
	for step := 0; ; step++ {
		more := slices.Clone(all)
		more[next(step)].count++
		if !g.letsThrough(more) {
			return all
		}
		all = more
	}
}
