package pool

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// The tables write the name x.io/n as n. Card a has 16 GiB, and every other 8.
const (
	whole    = "{name: x.io/w}"
	quarters = "{name: x.io/s, replicas: 4}"
	halves   = "{name: x.io/s, replicas: 2}"
	memory   = "{name: x.io/m, memoryUnit: 1Gi}"
	distinct = "{name: x.io/d, replicas: 2, requireDistinct: true}"
	sliced   = "{name: x.io/f, replicaMemory: 5Gi}"
)

func assign(t *testing.T, rules, ids string) []rename.Assignment {
	t.Helper()
	cfg, err := config.Parse([]byte("{version: v1, rules: [" + rules + "]}"))
	testkit.Must(t, err)
	var devices []rename.Device
	for id := range strings.FieldsSeq(ids) {
		d := rename.Device{Resource: "x.io/gpu", ID: strings.TrimRight(id, "!?"), Facts: rename.Facts{MemoryMiB: 8 << 10}}
		if d.Faulty, d.Away = strings.HasSuffix(id, "!"), strings.HasSuffix(id, "?"); d.ID == "a" {
			d.Facts.MemoryMiB = 16 << 10
		}
		devices = append(devices, d)
	}
	return rename.Assign(cfg.Rules, nil, devices)
}

func viaDRA(offers ...string) string {
	return `{from: "*", via: dra, offer: [` + strings.Join(offers, ",") + "]}"
}

// poolOf publishes each of the rules in turn.
func poolOf(t *testing.T, ids string, holds []replicas.Hold, rules ...string) Pool {
	t.Helper()
	var published Published
	var assignments []rename.Assignment
	for _, r := range rules {
		assignments = assign(t, r, ids)
		published = published.Next(Offered(assignments))
	}
	published.KeepFromPlugin(assignments)
	return Pool{NewCatalog(published, Plugin{Plan: replicas.New(assignments).WithHolds(holds), HoldsKnown: true}), map[string]Claim{}}
}

// claim reads uses such as "s@a#2", the third device of x.io/s on card a, and "m@b=3", 3 GiB of card b.
// Devices are counted in the order of the slices, in which the retired ones come last.
func (p Pool) claim(t *testing.T, text string) (c Claim) {
	t.Helper()
	for use := range strings.FieldsSeq(text) {
		var gib int64
		var place int
		use, amount, _ := strings.Cut(use, "=")
		use, number, _ := strings.Cut(use, "#")
		name, id, _ := strings.Cut(use, "@")
		_, _ = fmt.Sscan(amount, &gib)
		_, _ = fmt.Sscan(number, &place)
		matching := slices.DeleteFunc(slices.Clone(p.Entries), func(e Entry) bool { return e.Offer.Name != "x.io/"+name || e.ID != id })
		c.Uses = append(c.Uses, Use{Request: "r", Device: matching[place].Name, MemoryMiB: gib << 10})
	}
	c.Pod = "ns/" + text
	return c
}

func TestOrderIsPlacement(t *testing.T) {
	for name, tc := range map[string]struct{ rules, want string }{
		"least-used takes turns":               {viaDRA(halves), "a b a b"},
		"packed goes card by card":             {viaDRA("{name: x.io/s, replicas: 2, policy: packed}"), "a a b b"},
		"a card with more slices takes more":   {viaDRA("{name: x.io/f, replicaMemory: 4Gi}"), "a b a a b a"},
		"memory starts with the smallest card": {viaDRA(memory), "b a"},
		"requireDistinct has one a card":       {viaDRA(distinct), "a b"},
	} {
		var got []string
		for _, d := range Offered(assign(t, tc.rules, "a b")) {
			got = append(got, d.ID)
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %v, want %s", name, got, tc.want)
		}
	}
}

// A claim keeps its device's name, so these must be the same in every later release.
func TestDeviceNamesAreReleased(t *testing.T) {
	var got []string
	for _, d := range Offered(assign(t, viaDRA(whole, halves, memory, distinct, sliced), "b")) {
		got = append(got, fmt.Sprint(d.Name, " ", d.Counter(), " ", d.Share))
	}
	if diff := cmp.Diff([]string{
		"d-of2-bca9bff03167-0 card-0c043f35be87 1000000000",
		"f-5120mi-ba1d12a00c02-0 card-0c043f35be87 625000000",
		"m-1024mi-81bbc8de5740-0 card-0c043f35be87 1000000000",
		"s-of2-aa0900e4bea4-0 card-0c043f35be87 500000000",
		"s-of2-aa0900e4bea4-1 card-0c043f35be87 500000000",
		"w-whole-f9886d02b461-0 card-0c043f35be87 1000000000",
	}, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestAClaimIsCheckedAgainstTheOthers(t *testing.T) {
	mixed := []string{viaDRA(whole, quarters, memory, distinct, sliced)}
	lowered := []string{viaDRA(quarters), viaDRA(halves)}
	for name, tc := range map[string]struct {
		rules         []string
		others, asked string
		want          replicas.Reason
	}{
		"the last quarter":                    {mixed, "s@a s@a#1 s@a#2", "s@a#3", ""},
		"a device twice":                      {mixed, "s@a", "s@a", replicas.NoRoom},
		"a shared card whole":                 {mixed, "s@a", "w@a", replicas.NoRoom},
		"another card whole":                  {mixed, "s@a", "w@b", ""},
		"memory up to the size":               {mixed, "m@b=5", "m@b=3", ""},
		"and beyond it":                       {mixed, "m@b=5", "m@b=4", replicas.NoRoom},
		"memory beside a replica":             {mixed, "s@b", "m@b=1", replicas.NoRoom},
		"slices beside replicas":              {mixed, "f@a f@a#1", "s@a", ""},
		"up to the card":                      {mixed, "f@a f@a#1", "s@a s@a#1", replicas.NoRoom},
		"a distinct device's last slot":       {mixed, "d@a", "d@a", ""},
		"and one more":                        {mixed, "d@a d@a", "d@a", replicas.NoRoom},
		"a half beside two retired quarters":  {lowered, "s@a#2 s@a#3", "s@a", ""},
		"but not beside three":                {lowered, "s@a#2 s@a#3 s@a#4", "s@a", replicas.NoRoom},
		"a retired device that was allocated": {lowered, "", "s@a#5", ""},
		"a faulty card":                       {mixed, "", "s@c", replicas.Unhealthy},
		"an absent vendor":                    {mixed, "", "w@d", replicas.VendorAway},
		"a card of the other front end":       {mixed, "", "s@e", replicas.InUse},
		"more than maxPerContainer":           {[]string{viaDRA("{name: x.io/s, replicas: 4, maxPerContainer: 1}")}, "", "s@a s@b", replicas.TooMany},
	} {
		p := poolOf(t, "a b c! d? e", []replicas.Hold{{Name: "x.io/gpu", ID: "e"}}, tc.rules...)
		p.Claims["others"], p.Claims["asked"] = p.claim(t, tc.others), p.claim(t, tc.asked) // as when it is prepared again
		var got replicas.Reason
		if _, refusal := p.Check("asked", p.Claims["asked"]); refusal != nil {
			got = refusal.Reason
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
	if _, refusal := poolOf(t, "a", nil, mixed...).Check("x", Claim{Uses: []Use{{Device: "other"}}}); refusal == nil || refusal.Reason != replicas.NotListed {
		t.Errorf("an unknown device gave %v", refusal)
	}
}

func TestAGrantTellsTheContainerItsShare(t *testing.T) {
	const env = `, env: {F: "{memoryFraction}"}}`
	var offers []string
	for _, o := range []string{whole, quarters, memory, distinct, sliced} {
		offers = append(offers, strings.TrimSuffix(o, "}")+env)
	}
	p := poolOf(t, "a b", nil, viaDRA(offers...))
	for asked, want := range map[string]string{
		"w@a": "1 devices, 1, ", "s@a s@a#1": "1 devices, 0.5, ", "s@a s@b": "2 devices, 0.25, ", "d@a": "1 devices, 0.5, ",
		"m@a=4": "1 devices, 0.25, 4096", "f@a": "1 devices, 0.3125, 5120",
	} {
		grants, refusal := p.Check("x", p.claim(t, asked))
		g := grants["r"]
		if got := fmt.Sprintf("%d devices, %s, %s", len(g.Devices), g.Env["F"], g.Env["SHARE_PROXY_MEMORY_MIB"]); got != want || g.Shared != (asked != "w@a") {
			t.Errorf("%s: got %q (%v), want %q", asked, got, refusal, want)
		}
	}
}

func TestAVendorsOwnSharesAreOneCard(t *testing.T) {
	p := poolOf(t, "card0-0 card0-1", nil, viaDRA(whole), viaDRA(halves))
	p.Claims["old"] = p.claim(t, "w@card0-1")
	for asked, refused := range map[string]bool{"s@card0-0": false, "s@card0-0 s@card0-0#1": true} {
		if _, refusal := p.Check("new", p.claim(t, asked)); (refusal != nil) != refused {
			t.Errorf("%s beside one of the vendor's two shares gave %v", asked, refusal)
		}
	}
}

func TestACardThatTwoResourcesListIsGivenWholeOnlyOnce(t *testing.T) {
	first := assign(t, viaDRA(whole), "0000:03:00.0")[0]
	second := first
	second.Resource = "y.io/gpu"
	devices := Offered([]rename.Assignment{first, second})
	if a, b := devices[0], devices[1]; a.Share != Whole || b.Share != Whole || a.Counter() != b.Counter() {
		t.Errorf("each of %+v should take all of one counter", devices)
	}
}

func TestTaints(t *testing.T) {
	plugin := `{from: "*", offer: [` + halves + "]}"
	for name, tc := range map[string]struct {
		rules []string
		holds []replicas.Hold
		want  string
	}{
		"only the faulty card, and the absent one": {[]string{viaDRA(whole)}, nil, "w@a w@b w@c:unhealthy w@d:vendor-away"},
		"a deleted rule":                    {[]string{viaDRA(whole), ""}, nil, "w@a:retired w@b:retired w@c:retired w@d:retired"},
		"a card that a pod has the old way": {[]string{viaDRA(whole)}, []replicas.Hold{{Name: "x.io/gpu", ID: "a"}}, "w@a:moving w@b w@c:unhealthy w@d:vendor-away"},
		"a name that a pod has the old way": {
			[]string{plugin, viaDRA(distinct)}, []replicas.Hold{{Name: "x.io/d", ID: "a::0", Granted: true}}, "d@a:moving d@b:moving d@c:unhealthy d@d:vendor-away",
		},
	} {
		var got []string
		for _, e := range poolOf(t, "a b c! d?", tc.holds, tc.rules...).Entries {
			got = append(got, strings.TrimSuffix(fmt.Sprintf("%s@%s:%s", e.Offer.Name[len("x.io/"):], e.ID, e.Taint), ":"))
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %v, want %s", name, got, tc.want)
		}
	}
	shrunk := poolOf(t, "a", nil, viaDRA(sliced), strings.Replace(viaDRA(sliced), "via:", "deviceMemory: 10Gi, via:", 1))
	if got := shrunk.Entries[0].Taint; got != Shrunk {
		t.Errorf("beside the slices of a larger size, a card has the taint %q", got)
	}
}

func TestAMoveBackWaitsForTheClaimsOfItsNameOrCard(t *testing.T) {
	p := poolOf(t, "a b c", nil,
		`{from: "*", devices: {ids: a}, via: dra, offer: [`+halves+`]}`,
		`{from: "*", devices: {ids: b}, offer: [`+halves+`]}`)
	p.Claims["x"] = p.claim(t, "s@a")
	if listed, _ := p.plugin.Plan.Count("x.io/gpu"); listed != 1 || p.plugin.Plan.Lists("x.io/s") {
		t.Errorf("the kubelet gets %v, with %d of x.io/gpu; want only card c", p.plugin.Plan.Names(), listed)
	}
	const rest = " is moving to the device plugin API, and takes new pods there once these pods have ended: ns/s@a"
	if diff := cmp.Diff([]string{"x.io/gpu" + rest, "x.io/s" + rest}, p.Moves()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestFreeSlotsFollowTheCounter(t *testing.T) {
	p := poolOf(t, "a b", nil, viaDRA(whole, quarters, memory, sliced))
	p.Claims["1"], p.Claims["2"] = p.claim(t, "f@a s@a"), p.claim(t, "m@b=3")
	occupied := p.Occupancy()
	want := []map[string]int{{"x.io/w": 0, "x.io/s": 1, "x.io/m": 0, "x.io/f": 1}, {"x.io/w": 0, "x.io/s": 0, "x.io/m": 5, "x.io/f": 0}}
	if diff := cmp.Diff(want, []map[string]int{occupied[0].Free, occupied[1].Free}); diff != "" || len(occupied[0].Holds) != 2 || len(occupied[1].Holds) != 1 || occupied[1].Holds[0].Slots != 3 {
		t.Errorf("holds %v (-want +got)\n%s", occupied, diff)
	}
}

func TestWhatCannotBePublishedIsWithheldAlone(t *testing.T) {
	onA := func(offers string) string { return `{from: "*", devices: {ids: a}, via: dra, offer: [` + offers + `]}` }
	for name, tc := range map[string]struct {
		rules    string
		unusable error
		left     int
		want     string
	}{
		"a driver that cannot run": {onA(whole), errors.New("no mounts"), 0, `rules with "via: dra" are withheld: no mounts`},
		"a split name":             {onA(whole + ", {replicas: 2}"), nil, 1, "x.io/gpu is withheld from DRA"},
		"a long name":              {onA(whole + ", {replicas: 2, name: x.io/" + strings.Repeat("n", 60) + "}"), nil, 1, "at most 64 characters"},
		"too many devices":         {onA(whole + ", {name: x.io/s, replicas: 2000000000}"), nil, 1, "may have 4096"},
	} {
		all := assign(t, tc.rules, "a b")
		Withhold(all, tc.unusable)
		if len(all[0].Offers) != tc.left || len(all[0].Problems) != 1 || !strings.Contains(all[0].Problems[0], tc.want) || len(all[1].Offers) != 1 {
			t.Errorf("%s: got %+v", name, all)
		}
	}
}
