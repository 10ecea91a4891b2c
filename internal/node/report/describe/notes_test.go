package describe

import (
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestUnmatchedNotesMistakesAndNotRulesForOtherNodes(t *testing.T) {
	labels := map[string]string{"pool": "a", "zone": "east"}
	devices := []rename.Device{
		{Resource: "nvidia.com/gpu", ID: "GPU-a", Facts: rename.Facts{Index: new(0), Product: "NVIDIA A100-SXM4-40GB"}},
		{Resource: "nvidia.com/gpu", ID: "GPU-b", Facts: rename.Facts{Index: new(1), Product: "NVIDIA A100-SXM4-40GB"}},
	}
	const gpu, shadowed = "from: nvidia.com/gpu", "rules[1] takes no device"
	for name, tc := range map[string]struct {
		rules []string
		want  []string // how each note starts
	}{
		"this pool's rule and a fallback":    {rules: []string{gpu + ", nodes: pool=a", gpu}},
		"another pool's rule and a fallback": {rules: []string{gpu + ", nodes: pool=b", gpu}},
		"a rule for each pool":               {rules: []string{gpu + ", nodes: pool=a", gpu + ", nodes: pool=b"}},
		"a pool's rule before a wider one":   {rules: []string{gpu + ", nodes: pool=a", gpu + ", nodes: pool"}},
		"a pool's rule before a zone's":      {rules: []string{gpu + ", nodes: pool=a", gpu + ", nodes: zone=east"}},
		"this product and a fallback":        {rules: []string{gpu + ", devices: {product: '*A100*'}", gpu}},
		"another product and a fallback":     {rules: []string{gpu + ", devices: {product: NVIDIA A10}", gpu}},
		"a rule for each vendor":             {rules: []string{"from: amd.com/gpu", gpu}},
		"a name before a wildcard":           {rules: []string{gpu, "from: nvidia.com/*"}},
		"indexes of larger nodes":            {rules: []string{gpu + ", devices: {indexes: [0, 1, 2, 3]}"}},
		"the IDs of several nodes":           {rules: []string{gpu + ", devices: {ids: [GPU-a, GPU-z]}", gpu}},

		"no rule for this pool": {
			rules: []string{gpu + ", nodes: pool=b", "from: amd.com/gpu", gpu + ", nodes: pool=c, devices: {product: Tesla T4}"},
			want:  []string{"rules[0].nodes does not match this node"},
		},
		"a misspelt resource":          {[]string{"from: nvidia.com/gpus"}, []string{"rules[0].from matches nothing"}},
		"a misspelt ID":                {[]string{gpu + ", devices: {ids: GPU-z}"}, []string{"rules[0].devices matches no device"}},
		"a misspelt ID among others":   {[]string{gpu + ", devices: {ids: [GPU-a, GPU-z]}"}, []string{`rules[0].devices.ids: "GPU-z" matches no`}},
		"a part of the product's name": {[]string{gpu + ", devices: {product: A100}", gpu}, []string{"rules[0].devices matches no device"}},
		"a pool behind a wider rule":   {[]string{gpu + ", nodes: 'pool in (a, b)'", gpu + ", nodes: 'pool=a,zone=east'"}, []string{shadowed}},
		"a card behind its pool":       {[]string{gpu + ", nodes: pool!=b", gpu + ", nodes: pool!=b, devices: {indexes: 1}"}, []string{shadowed}},
		"an index behind its list":     {[]string{gpu + ", devices: {indexes: [0, 1]}", gpu + ", devices: {indexes: 1}"}, []string{shadowed}},
		"a product behind a wildcard":  {[]string{gpu + ", devices: {product: nvidia*}", gpu + ", devices: {product: NVIDIA A100*}"}, []string{shadowed}},
		"an ID behind any rule":        {[]string{gpu + ", nodes: pool=a", gpu + ", devices: {ids: GPU-b}"}, []string{shadowed}},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, err := config.Parse([]byte("{version: v1, rules: [{" + strings.Join(tc.rules, ", offer: [{}]}, {") + ", offer: [{}]}]}"))
			testkit.Must(t, err)
			got := Unmatched(cfg.Rules, labels, rename.Assign(cfg.Rules, labels, devices))
			if !slices.EqualFunc(got, tc.want, strings.HasPrefix) {
				t.Errorf("got the notes %q, want %q", got, tc.want)
			}
		})
	}
}
