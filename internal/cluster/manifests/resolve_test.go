package manifests

import (
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestOnlyNamesThatGenerateAcceptsAreTakenFromNodes(t *testing.T) {
	cfg, err := config.Parse([]byte(`{version: v1, rules: [
		{from: a.io/gpu, via: dra, offer: [{name: "a.io/{product}"}, {name: a.io/fixed, replicas: 2}]},
		{from: b.io/*, offer: [{}]}]}`))
	testkit.Must(t, err)
	tooLong := "a.io/" + strings.Repeat("x", 62)
	got := NamesFromNodes(cfg, []string{"b.io/x", "a.io/t4", "a.io/t4", "a.io/fixed", "c.io/x", "b.io/not a name", tooLong})
	if want := []string{"a.io/t4", "b.io/x"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	_, err = Generate(cfg, Options{Names: got})
	testkit.Must(t, err)
}

func TestAClaimIsNotCappedForANameThatIsOfferedElsewhere(t *testing.T) {
	cfg, err := config.Parse([]byte("{version: v1, rules: [{from: a.io/gpu, via: dra, offer: [{name: a.io/x, replicas: 4, maxPerContainer: 2}]}]}"))
	testkit.Must(t, err)
	for elsewhere, want := range map[string]int{"a.io/x": 0, "a.io/y": 2} {
		resources, err := resolve(cfg.Rules, nil)
		testkit.Must(t, err)
		markElsewhere(resources, []string{elsewhere})
		if got := claimLimits(resources, 0).perContainer["a.io/x"]; got != want {
			t.Errorf("with %s elsewhere the cap is %d, want %d", elsewhere, got, want)
		}
	}
}
