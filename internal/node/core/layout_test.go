package core

import (
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestEachLabelThatIsNoCountIsNamedByOneProblem(t *testing.T) {
	cfg, err := config.Parse([]byte(`{version: v1, rules: [
		{from: a.io/gpu, offer: [{replicasLabel: x.io/a}]},
		{from: b.io/gpu, offer: [{replicasLabel: x.io/b}]},
		{from: c.io/gpu, offer: [{replicasLabel: x.io/kept}]},
		{from: absent.io/gpu, offer: [{replicasLabel: x.io/unused}]}]}`))
	testkit.Must(t, err)
	labels := map[string]string{"x.io/a": "one", "x.io/b": "two", "x.io/kept": "three", "x.io/unused": "four"}
	layout := LayOut(Inputs{
		Config: cfg, Labels: labels, LastLabels: map[string]string{"x.io/kept": "3"},
		Devices: []rename.Device{{Resource: "a.io/gpu", ID: "0"}, {Resource: "b.io/gpu", ID: "1"}, {Resource: "c.io/gpu", ID: "2"}},
	})
	for key := range labels {
		if n := strings.Count(strings.Join(layout.Problems, "\n"), key+"="); n != 1 {
			t.Errorf("%s is named %d times in %q", key, n, layout.Problems)
		}
	}
}

func TestALimitThatOnlyAKillCouldHoldIsWithheldByAProxyThatCannotKill(t *testing.T) {
	c := newCore(t, `{from: "*", offer: [{}, {name: x.io/s, replicas: 2, memoryLimit: 100%, overuse: kill}]}`, "a", "b")
	c.SetFacts(map[string]rename.Facts{"a": {MemoryMiB: 1024, DriverLimits: true}, "b": {MemoryMiB: 1024, WhyNoLimit: "it is old"}}, "")
	if got := list(c, shared); got != "a::0 a::1 b::0 b::1" {
		t.Fatalf("a proxy that can kill lists %q", got)
	}
	c.SetCannotKill("it may not")
	want := "rules[0] has x.io/s withheld, since nothing can hold its memoryLimit. The driver cannot: it is old. Nor can a kill: it may not"
	if got, problems := list(c, shared)+"; "+list(c, whole), c.Snapshot().Problems; got != "a::0 a::1; a b" || !slices.Equal(problems, []string{want}) {
		t.Errorf("it lists %q, with the problems %q", got, problems)
	}
}
