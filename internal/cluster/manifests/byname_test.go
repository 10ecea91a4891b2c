package manifests

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestWhichLimitsBecomeClaims(t *testing.T) {
	const memory = `offer: [{name: a.io/mem, memoryUnit: 1Gi}]}`
	const viaDRA, onNewNodes = `{from: a.io/gpu, via: dra, `, `{from: a.io/gpu, nodes: new, via: dra, `
	upTo := func(most int64) conversions { return conversions{"a.io/mem": {unitMiB: 1024, most: most}} }
	for name, tc := range map[string]struct {
		rules     string
		elsewhere []string
		cardMiB   int64
		want      conversions
		note      string
	}{
		"up to the largest card":         {rules: viaDRA + memory, cardMiB: 15872, want: upTo(15)},
		"or what no card has":            {rules: viaDRA + memory, want: upTo(2048)},
		"or the rule's deviceMemory":     {rules: viaDRA + "deviceMemory: 8Gi, " + memory, want: upTo(8)},
		"or maxPerContainer":             {rules: viaDRA + `offer: [{name: a.io/mem, memoryUnit: 1Gi, maxPerContainer: 4}]}`, want: upTo(4)},
		"two rules with one unit":        {rules: onNewNodes + memory + ", " + viaDRA + memory, cardMiB: 16384, want: upTo(16)},
		"not replicas":                   {rules: viaDRA + `offer: [{replicas: 2}]}`, want: conversions{}},
		"not memory without DRA":         {rules: `{from: a.io/gpu, ` + memory, want: conversions{}},
		"not a name on both front ends":  {rules: onNewNodes + memory + `, {from: a.io/gpu, ` + memory, want: conversions{}, note: "device plugin API"},
		"not one that other nodes offer": {rules: viaDRA + memory, elsewhere: []string{"a.io/mem"}, want: conversions{}, note: "device plugin API"},
		"not one that a vendor may list": {rules: onNewNodes + `offer: [{memoryUnit: 1Gi}]}`, want: conversions{}, note: "device plugin API"},
		"not a count that means two things": {
			rules: onNewNodes + `offer: [{memoryUnit: 2Gi}]}, {from: a.io/*, via: dra, offer: [{memoryUnit: 1Gi}]}`,
			want:  conversions{}, note: "differ in memoryUnit",
		},
	} {
		t.Run(name, func(t *testing.T) {
			resources := resourcesOf(t, tc.rules)
			markElsewhere(resources, tc.elsewhere)
			notes := markConverted(resources)
			if diff := cmp.Diff(tc.want, conversionsOf(resources, tc.cardMiB), cmp.AllowUnexported(conversion{})); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if len(notes) != min(1, len(tc.note)) || !strings.Contains(strings.Join(notes, ""), tc.note) {
				t.Errorf("the notes are %q, want %q", notes, tc.note)
			}
		})
	}
}

func TestOnlyTheControllersObjectsHaveItsLabel(t *testing.T) {
	for _, rules := range []string{`{from: a.io/gpu, offer: [{}]}`, `{from: a.io/gpu, via: dra, offer: [{memoryUnit: 1Gi}]}`} {
		// heads returns the kind and the name of each object that has the label, and of each other.
		heads := func(options Options) (labelled, others []string) {
			out, err := Generate(configOf(t, rules), options)
			testkit.Must(t, err)
			for text := range strings.SplitSeq(string(out.YAML), "\n---\n") {
				head, _, _ := strings.Cut(text, "\n  labels:")
				if strings.Contains(text, api.NeedsControllerLabel) {
					labelled = append(labelled, head)
				} else {
					others = append(others, head)
				}
			}
			return labelled, others
		}
		none, without := heads(Options{})
		labelled, others := heads(Options{Controller: true})
		expectEqual(t, none, nil)
		expectEqual(t, others, without)
		// Without a name to convert it is there too, to replace an earlier config's.
		if !slices.ContainsFunc(labelled, func(head string) bool { return strings.HasSuffix(head, "share-proxy-memory-by-name") }) {
			t.Errorf("for %s, the controller's objects are %q", rules, labelled)
		}
	}
}
