package manifests

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestLimitedNames(t *testing.T) {
	const ofClass = "deviceclass.resource.kubernetes.io/share-proxy.a.io.x"
	for name, tc := range map[string]struct {
		rules string
		want  []string
	}{
		"none without a limit": {rules: `{from: a.io/x, offer: [{replicas: 2, overuse: reclaim}]}`},
		"only the offer that has it": {
			rules: `{from: a.io/x, offer: [{}, {name: a.io/y, memoryUnit: 1Gi, memoryLimit: 100%}]}`,
			want:  []string{"a.io/y"},
		},
		"a limit on some nodes is enough": {
			rules: `{from: a.io/x, nodes: new, offer: [{replicas: 2, memoryLimit: 100%}]}`,
			want:  []string{"a.io/x"},
		},
		"under DRA also the class's own name": {
			rules: `{from: a.io/x, via: dra, offer: [{replicas: 2, memoryLimit: 200%}]}`,
			want:  []string{"a.io/x", ofClass},
		},
		"and for memory only that": {
			rules: `{from: a.io/x, via: dra, offer: [{memoryUnit: 1Gi, memoryLimit: 100%}]}`,
			want:  []string{ofClass},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, limitedNames(resourcesOf(t, tc.rules)), tc.want)
			if got := strings.Contains(policyOf(t, tc.rules, "share-proxy-pods"), api.EnvNVIDIALimit); got != (tc.want != nil) {
				t.Errorf("the policy looks for %s: %v", api.EnvNVIDIALimit, got)
			}
		})
	}
}

func TestPackingLoansAndAnOverheadChangeNoObject(t *testing.T) {
	for _, via := range []string{"", "via: dra, "} {
		generate := func(more string) Output {
			rules := `{from: a.io/x, ` + via + `offer: [{}, {name: a.io/y, memoryUnit: 1Gi, env: {MIB: "{memoryMiB}"}` + more + `}]}`
			out, err := Generate(configOf(t, rules), Options{LargestCardMiB: 16 << 10})
			testkit.Must(t, err)
			return out
		}
		expectEqual(t, generate(", policy: packed, overuse: reclaim, memoryOverhead: 768Mi"), generate(""))
	}
}
