package manifests

import (
	"regexp"
	"testing"
)

func TestTheQuotaGatesEveryNameThatMayBeACard(t *testing.T) {
	rules := configOf(t, `{from: a.io/mig-*, offer: [{}]}, {from: b.io/gpu, offer: [{name: "b.io/{product}.shared", replicas: 2}, {name: b.io/mem, memoryUnit: 1Gi}]}`).Rules
	gated := regexp.MustCompile(cardNames(rules))
	for name, want := range map[string]bool{
		"a.io/mig-1g.5gb":      true,
		"b.io/tesla-t4.shared": true,
		"b.io/mem":             true,
		"b.io/gpu":             true, // it passes through where the rule leaves a device
		"nvidia.com/gpu":       true,
		"deviceclass.resource.kubernetes.io/any-class": true,

		"b.io/memory":          false,
		"bxio/mem":             false,
		"sub.b.io/mem":         false,
		"rdma/hca":             false,
		"b.io/tesla-t4-shared": false,
	} {
		if got := gated.MatchString(name); got != want {
			t.Errorf("that %s is gated is %t", name, got)
		}
	}
}
