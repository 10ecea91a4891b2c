package replicas

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/pkg/rename"
)

// free returns what a kubelet that agrees with the plan would offer.
func free(p *Plan, name string, holds []Hold) (ids []string) {
	for s := range p.Slots(name) {
		if s.Healthy && !slices.ContainsFunc(holds, func(h Hold) bool { return h.Name == name && h.ID == s.ID }) {
			ids = append(ids, s.ID)
		}
	}
	slices.Reverse(ids)
	return ids
}

func TestPrefer(t *testing.T) {
	const four, packed = "{name: x.io/s, replicas: 4}", "{name: x.io/s, replicas: 4, policy: packed}"
	for name, tc := range map[string]struct {
		offers, holds, name, available, must string
		size                                 int
		want, freed                          string
	}{
		"a fixed order breaks ties":         {four, "", "s", "", "", 1, "a::0", ""},
		"the least-used card":               {four, "s=a::0", "s", "", "", 1, "b::0", ""},
		"load under an old name counts":     {four, "old=a::0 old=b::0 old=a::1", "s", "", "", 1, "b::0", ""},
		"distinct cards before policy":      {four, "s=a::0 s=a::1 s=a::2", "s", "", "", 2, "a::3 b::0", ""},
		"a card twice only if it must":      {four, "s=a::0 s=a::1 s=a::2", "s", "", "", 4, "a::3 b::0 b::1 b::2", ""},
		"packed fills the busiest":          {packed, "s=b::0", "s", "", "", 1, "b::1", ""},
		"packed is distinct too":            {packed, "s=b::0", "s", "", "", 2, "a::0 b::1", ""},
		"must-include IDs are kept":         {four, "s=a::3 s=b::0 s=b::1", "s", "a::3 a::0 b::2", "a::3", 2, "a::3 b::2", ""},
		"only offered IDs are chosen":       {four, "s=b::0", "s", "b::3 b::2", "", 1, "b::2", ""},
		"an offered ID is free":             {four, "s=a::0 s=a::1 s=b::0", "s", "a::0 a::1 b::1", "", 1, "a::0", "a::0 a::1"},
		"but one that is not held is safer": {four, "s=a::0 s=b::0 s=b::1", "s", "a::0 a::1 b::2", "", 1, "a::1", "a::0"},
		"also on a card with equal load":    {four, "s=a::0", "s", "a::0 b::0", "", 1, "b::0", "a::0"},
		"even one beyond a lowered count":   {shared, "s=a::2 s=a::3", "s", "a::3 a::2", "", 1, "a::2", "a::2 a::3"},
		"or under a retired name":           {shared, "old=a::2", "old", "a::2", "", 1, "a::2", "a::2"},
		"a closed card is avoided":          {four, "gpu=a s=b::0", "s", "a::0 b::1", "", 1, "b::1", ""},
		"unknown IDs only fill up":          {four, "", "s", "y b::0 x", "", 2, "b::0 x", ""},
		"too few IDs give what there is":    {four, "", "s", "a::1", "", 3, "a::1", ""},
		"an unknown name still answers":     {four, "", "nope", "x", "", 1, "x", ""},
		"memory comes from one card":        {memory, "m=a::0", "m", "a::1 a::2 b::0 b::1 b::2", "", 2, "b::0 b::1", ""},
		"from one that is offered whole":    {memory, "m=a::0", "m", "a::1 a::2 b::0", "", 2, "a::1 a::2", ""},
		"and stays on the pod's own":        {memory, "m=a::0", "m", "a::0 a::1 b::0 b::1", "a::0", 2, "a::0 a::1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p, available := planOf(t, tc.offers, "a b", tc.holds), strings.Fields(tc.available)
			if tc.available == "" {
				available = free(p, "x.io/"+tc.name, held(tc.holds))
			}
			pref := p.Prefer("x.io/"+tc.name, available, strings.Fields(tc.must), tc.size)
			sorted := func(ids []string) string { return strings.Join(slices.Sorted(slices.Values(ids)), " ") }
			if sorted(pref.IDs) != tc.want || sorted(pref.Freed) != tc.freed || pref.Resource != "" {
				t.Errorf("got %+v, want %q with %q freed", pref, tc.want, tc.freed)
			}
		})
	}
}

func TestACardWithMoreReplicasTakesMorePods(t *testing.T) {
	assignments := slices.Concat(assign(t, shared, cards("a")), assign(t, "{name: x.io/s, replicas: 8}", cards("b")))
	holds := held("s=a::0 s=b::0 s=b::1 s=b::2")
	p := New(assignments).WithHolds(holds)
	if got := p.Prefer("x.io/s", free(p, "x.io/s", holds), nil, 1).IDs; !slices.Equal(got, []string{"b::3"}) {
		t.Errorf("at 1/2 and 3/8, got %v", got)
	}
}

func TestExclusiveChoicesGoToOneVendorResourceThatCanFillThem(t *testing.T) {
	p := planOf(t, whole+","+shared, "a mig=m mig=n mig=o", "s=o::0")
	for size, want := range map[int]string{1: "x.io/gpu [a]", 2: "x.io/mig [m n]", 3: " []"} {
		pref := p.Prefer("x.io/gpu", []string{"a", "m", "n", "o"}, nil, size)
		if got := fmt.Sprintf("%s %v", pref.Resource, pref.Candidates); got != want {
			t.Errorf("size %d: got %q, want %q", size, got, want)
		}
	}
}

func TestAVendorsSharesOfOneCardAreNotDistinct(t *testing.T) {
	p := planOf(t, "{name: x.io/s, requireDistinct: true}", "card0-0 card0-1 card1-0 card1-1", "")
	for must, want := range map[string]string{"": "[card0-0 card1-0]", "card0-1": "[card0-1 card1-0]"} {
		pref := p.Prefer("x.io/s", free(p, "x.io/s", nil), strings.Fields(must), 2)
		if fmt.Sprint(pref.IDs) != want || fmt.Sprint(pref.Candidates) != want {
			t.Errorf("with %q: got %+v, want %s", must, pref, want)
		}
	}
}

func TestAVendorsShareIsToldItsPartOfTheCardAndAWholeCardIsMarked(t *testing.T) {
	p := planOf(t, `{name: x.io/s, env: {M: "{memoryMiB}"}}`, "card0-0 card0-1 card0-2 card1-0", "")
	for ids, want := range map[string]string{"card0-1": "1024 ", "card0-0 card0-2": "2048 ", "card0-0 card1-0": "1024 card1-0"} {
		grant, refusal := p.Check("x.io/s", strings.Fields(ids))
		if got := grant.Env["M"] + " " + grant.Env["SHARE_PROXY_WHOLE_CARDS"]; refusal != nil || got != want {
			t.Errorf("%s: got %q and %v, want %q", ids, got, refusal, want)
		}
	}
}

func TestCheck(t *testing.T) {
	for name, tc := range map[string]struct {
		offers, devices, holds, name, ids string
		reason                            Reason
		want                              string // the granted devices, or part of the message
	}{
		"each device once, in order":      {shared, "a b", "", "s", "b::0 a::1 b::1", "", "b a"},
		"an ID passed on within a pod":    {whole, "a", "gpu=a", "gpu", "a", "", "a"},
		"memory on a card not advertised": {memory, "a b", "m=a::0", "m", "a::1 a::2", "", "a"},
		"a replay needs no vendor":        {shared, "a~", "", "s", "a::0", "", "a"},

		"an unknown device":                        {shared, "a", "", "s", "z::0", NotListed, `"z::0" is not on offer`},
		"an index beyond":                          {shared, "a", "", "s", "a::2", NotListed, "create the pod again"},
		"another spelling":                         {shared, "a", "", "s", "a::01", NotListed, "is not on offer"},
		"a bare ID when shared":                    {"{replicas: 2}", "a", "gpu=a", "gpu", "a", NotListed, "is not on offer"},
		"a retired name":                           {shared, "a", "old=a::0", "old", "a::0", NotListed, "no longer offers that name"},
		"no ID":                                    {shared, "a", "", "s", "", NotListed, "names no device"},
		"over the maximum":                         {"{name: x.io/s, replicas: 2, maxPerContainer: 1}", "a b", "", "s", "a::0 b::0", TooMany, "at most 1"},
		"one card twice":                           {"{name: x.io/s, replicas: 2, requireDistinct: true}", "a", "", "s", "a::0 a::1", NotDistinct, "fewer than 2 different"},
		"two shares of one card":                   {"{name: x.io/s, requireDistinct: true}", "card0-0 card0-1", "", "s", "card0-0 card0-1", NotDistinct, "fewer than 2 different"},
		"over a lowered count":                     {shared, "a", "s=a::0 s=a::1 s=a::2", "s", "a::2", NoRoom, "a has 0 of 2"},
		"exclusive beside one":                     {whole + "," + shared, "a", "s=a::0", "gpu", "a", InUse, "another pod has a as x.io/s"},
		"shared beside whole":                      {whole + "," + shared, "a", "gpu=a", "s", "a::0", InUse, "another pod has a as x.io/gpu"},
		"shared beside memory":                     {memory + "," + shared, "a", "m=a::0", "s", "a::0", InUse, "as x.io/m"},
		"a fault":                                  {shared, "a!", "", "s", "a::0", Unhealthy, "reports a fault on a"},
		"a cordon":                                 {shared, "a# b", "", "s", "a::0", Cordoned, "[cordoned]: a has just been cordoned"},
		"one card twice, though two have room":     {"{name: x.io/s, replicas: 2, requireDistinct: true}", "a b", "", "s", "a::0 a::1", NotDistinct, "though 2 have a free slot"},
		"memory across cards, though one has room": {memory, "a b", "m=a::0", "m", "a::1 a::2 b::0", NoRoom, "did not know of the room on another"},
		"whole, with no vendor":                    {whole, "a~", "", "gpu", "a", VendorAway, "is not running"},
		"memory across cards": {memory, "a b", "m=a::0 m=b::0 m=b::1", "m", "a::1 a::2 b::2", NoRoom,
			"share-proxy refused 3 of x.io/m [no_room]: 3072 MiB must fit on one device, and none has that much free; " +
				"ask for less, or create the pod again to wait for room. Free now: a has 2 of 3 (2048 MiB), b has 1 of 3 (1024 MiB)"},
	} {
		t.Run(name, func(t *testing.T) {
			grant, refusal := planOf(t, tc.offers, tc.devices, tc.holds).Check("x.io/"+tc.name, strings.Fields(tc.ids))
			if tc.reason != "" {
				if refusal == nil || refusal.Reason != tc.reason || !strings.Contains(refusal.Error(), tc.want) {
					t.Errorf("got %#v, want %s with %q", refusal, tc.reason, tc.want)
				}
				return
			}
			var ids []string
			for _, d := range grant.Devices {
				ids = append(ids, d.ID)
			}
			if refusal != nil || strings.Join(ids, " ") != tc.want {
				t.Errorf("got %v and %v, want %s", ids, refusal, tc.want)
			}
		})
	}
}

func TestAContainerLearnsItsShare(t *testing.T) {
	const env = `, env: {CAP: "{memoryMiB} {memoryFraction}"}}`
	type vars = map[string]string
	for name, tc := range map[string]struct {
		offer, ids string
		want       vars
	}{
		"memory, rounded down":    {"{name: x.io/s, memoryUnit: 1Gi" + env, "a::0 a::1", vars{"CAP": "2048 0.6666", "SHARE_PROXY_MEMORY_MIB": "2048"}},
		"replicas":                {"{name: x.io/s, replicas: 4" + env, "a::0", vars{"CAP": "768 0.25", "SHARE_PROXY_SHARE_KIB": "v1:786432"}},
		"the least of two cards":  {"{name: x.io/s, replicas: 4" + env, "a::0 a::1 b::0", vars{"CAP": "768 0.25", "SHARE_PROXY_SHARE_KIB": "v1:786432"}},
		"a whole card":            {"{name: x.io/s" + env, "a", vars{"CAP": "3072 1"}},
		"no env, only the record": {shared, "a::0", vars{"SHARE_PROXY_SHARE_KIB": "v1:1572864"}},
	} {
		t.Run(name, func(t *testing.T) {
			grant, _ := planOf(t, tc.offer, "a b", "").Check("x.io/s", strings.Fields(tc.ids))
			tc.want["SHARE_PROXY_RESOURCE"] = "x.io/s"
			if diff := cmp.Diff(tc.want, grant.Env); diff != "" {
				t.Errorf("(-want +got)\n%s", diff)
			}
		})
	}
	if grant, refusal := New(rename.Assign(nil, nil, cards("a"))).Check("x.io/gpu", []string{"a"}); refusal != nil || grant.Env != nil {
		t.Errorf("a device that passes through got %v, %v", grant.Env, refusal)
	}
}

func BenchmarkPreferAndCheck(b *testing.B) {
	for _, ids := range []int{32, 800, 8000, 50000} {
		var devices []string
		for i := range 8 {
			devices = append(devices, fmt.Sprintf("GPU-%036d", i))
		}
		p := planOf(b, fmt.Sprintf("{name: x.io/s, replicas: %d}", ids/8), strings.Join(devices, " "), "")
		available := free(p, "x.io/s", nil)
		b.Run(fmt.Sprint(ids), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				chosen := p.Prefer("x.io/s", available, nil, 1).IDs
				if _, refusal := p.Check("x.io/s", chosen); refusal != nil {
					b.Fatal(refusal)
				}
				p = p.WithHolds([]Hold{{Name: "x.io/s", ID: chosen[0]}})
			}
		})
	}
}

func TestARequestAvoidsTheDevicesWhoseLimitItBreaks(t *testing.T) {
	p := New(slices.Concat(assign(t, "{replicas: 2, maxPerContainer: 1}", cards("a")), rename.Assign(nil, nil, cards("b c"))))
	if got := p.Prefer("x.io/gpu", free(p, "x.io/gpu", nil), nil, 2).IDs; !slices.Equal(got, []string{"b", "c"}) {
		t.Errorf("got %v", got)
	}
}
