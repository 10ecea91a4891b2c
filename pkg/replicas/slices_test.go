package replicas

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSlicesAreListedWhileTheirMemoryIsFree(t *testing.T) {
	const oneGiB, twoGiB = "{name: x.io/f, replicaMemory: 1Gi}", "{name: x.io/f, replicaMemory: 2Gi}"
	slice := func(name, id string, mib int64) Hold {
		return Hold{Name: "x.io/" + name, ID: id, Granted: true, SliceMiB: mib}
	}
	for name, tc := range map[string]struct {
		offers string
		holds  []Hold
		want   string
	}{
		"every card's are healthy":         {oneGiB, []Hold{slice("f", "a::1", 1024)}, "f: a::0 a::1 a::2 b::0 b::1 b::2"},
		"a single one is still no card":    {twoGiB, nil, "f: a::0 b::0"},
		"a larger old one takes its size":  {oneGiB, []Hold{slice("f", "a::0", 2048)}, "f: a::0 a::1 b::0 b::1 b::2"},
		"a smaller one leaves room":        {twoGiB, []Hold{slice("f", "a::2", 1024)}, "f: a::0 a::2 b::0"},
		"so does one under an old name":    {twoGiB, []Hold{slice("old", "a::0", 2048)}, "f: b::0 | old: a::0"},
		"replicas of no size close a card": {twoGiB, held("s=a::0"), "f: a::0! b::0 | s: a::0"},
		"and slices close it to those":     {shared, []Hold{slice("f", "a::0", 1024)}, "f: a::0 | s: a::0! a::1! b::0 b::1"},
	} {
		if got := lists(New(assign(t, tc.offers, cards("a b"))).WithHolds(tc.holds)); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAContainerIsToldItsSlices(t *testing.T) {
	p := planOf(t, `{name: x.io/f, replicaMemory: 1Gi, env: {F: "{memoryFraction}"}}`, "a b", "")
	for second, want := range map[string]map[string]string{
		"a::1": {"SHARE_PROXY_MEMORY_MIB": "2048", "F": "0.6666"},
		"b::0": {"SHARE_PROXY_MEMORY_MIB": "1024", "F": "0.3333", "SHARE_PROXY_SHARE_KIB": "v1:1048576"},
	} {
		want["SHARE_PROXY_RESOURCE"] = "x.io/f"
		want["SHARE_PROXY_SLICE_MIB"] = "1024"
		grant, refusal := p.Check("x.io/f", []string{"a::0", second})
		if diff := cmp.Diff(want, grant.Env); refusal != nil || diff != "" {
			t.Errorf("with %s: %v (-want +got)\n%s", second, refusal, diff)
		}
	}
}
