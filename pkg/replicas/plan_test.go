package replicas

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// The tables write the name x.io/n as n, and the vendor's resource is x.io/gpu.
const (
	whole  = "{name: x.io/gpu}"
	shared = "{name: x.io/s, replicas: 2}"
	memory = "{name: x.io/m, memoryUnit: 1Gi}"
)

// cards makes devices of 3 GiB. A suffix marks one as faulty (!), away (?), away but replayable (~), gone (-) or cordoned (#).
func cards(ids string) (devices []rename.Device) {
	for _, id := range strings.Fields(ids) {
		mark := id[len(id)-1]
		resource, id, other := strings.Cut(strings.TrimRight(id, "!?~-#"), "=")
		if !other {
			resource, id = "gpu", resource
		}
		devices = append(devices, rename.Device{
			Resource: "x.io/" + resource, ID: id, Facts: rename.Facts{MemoryMiB: 3072},
			Faulty: mark == '!' || mark == '-', Away: mark == '?' || mark == '~', Replayable: mark == '~', Gone: mark == '-', Cordoned: mark == '#',
		})
	}
	return devices
}

// held makes holds from name=ID. They are a proxy's grants, of memory under m, unless the name starts with foreign or gpu.
func held(text string) (holds []Hold) {
	for _, field := range strings.Fields(text) {
		name, id, _ := strings.Cut(field, "=")
		h := Hold{Name: "x.io/" + name, ID: strings.TrimSuffix(id, "*"), Recent: strings.HasSuffix(id, "*")}
		h.Granted = name != "foreign" && !strings.HasPrefix(name, "gpu")
		if strings.HasPrefix(name, "m") {
			h.UnitMiB = 1024
		}
		holds = append(holds, h)
	}
	return holds
}

func assign(t testing.TB, offers string, devices []rename.Device) []rename.Assignment {
	t.Helper()
	c, err := config.Parse([]byte(`{version: v1, rules: [{from: "*", offer: [` + offers + `]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	return rename.Assign(c.Rules, nil, devices)
}

func planOf(t testing.TB, offers, devices, holds string) *Plan {
	t.Helper()
	return New(assign(t, offers, cards(devices))).WithHolds(held(holds))
}

// lists writes every name's slots, with ! on the unhealthy ones.
func lists(p *Plan) string {
	var each []string
	for _, name := range p.Names() {
		text := strings.TrimPrefix(name, "x.io/") + ":"
		for s := range p.Slots(name) {
			if text += " " + s.ID; !s.Healthy {
				text += "!"
			}
		}
		each = append(each, text)
	}
	return strings.Join(each, " | ")
}

func TestLists(t *testing.T) {
	for name, tc := range map[string]struct{ offers, devices, holds, want string }{
		"replicas count from 0":             {shared, "b a", "", "s: a::0 a::1 b::0 b::1"},
		"an exclusive slot keeps its ID":    {whole, "a", "", "gpu: a"},
		"a fault reaches its own slots":     {shared, "a! b", "s=a::0", "s: a::0! a::1! b::0 b::1"},
		"a hold changes no ID":              {shared, "a", "s=a::1", "s: a::0 a::1"},
		"a hidden device lists nothing":     {"", "a", "", ""},
		"but its pods' IDs stay":            {"", "a", "s=a::1", "s: a::1"},
		"a lowered count keeps held IDs":    {shared, "a b", "s=a::2 s=a::3 s=a::1 s=b::3", "s: a::1 a::2 a::3 b::0 b::3"},
		"an old name counts as load":        {shared, "a b", "old=a::0", "old: a::0 | s: a::0 b::0 b::1"},
		"so does NVIDIA's time-slicing":     {shared, "a", "gpu.shared=a::7", "gpu.shared: a::7 | s: a::0"},
		"a bare ID is an exclusive hold":    {shared, "a b", "gpu=a", "gpu: a | s: a::0! a::1! b::0 b::1"},
		"also under the same name":          {"{replicas: 2}", "a", "gpu=a", "gpu: a a::0!"},
		"sharers keep a card from the rest": {whole + "," + shared + "," + memory, "a", "s=a::0", "gpu: a! | m: a::0! a::1! a::2! | s: a::0 a::1"},
		"so does memory":                    {whole + "," + shared + "," + memory, "a", "m=a::1", "gpu: a! | m: a::0 a::1 a::2 | s: a::0! a::1!"},
		"and memory under an old name":      {shared, "a", "mold=a::0", "mold: a::0 | s: a::0! a::1!"},
		"sharers under the exclusive name":  {whole, "a", "gpu=a::1", "gpu: a::1"},

		"only the emptiest card has healthy units": {memory, "a b", "m=a::0", "m: a::0 a::1! a::2! b::0 b::1 b::2"},
		"a recent grant keeps its card advertised": {memory, "a b", "m=a::0*", "m: a::0 a::1 a::2 b::0! b::1! b::2!"},
		"unless that is full":                      {memory, "a b", "m=a::0* m=a::1* m=a::2*", "m: a::0 a::1 a::2 b::0 b::1 b::2"},
		"a faulty card is never advertised":        {memory, "a! b", "m=b::0", "m: a::0! a::1! a::2! b::0 b::1 b::2"},
		"single units fit anywhere":                {"{name: x.io/m, memoryUnit: 2Gi, maxPerContainer: 1}", "a b", "", "m: a::0 b::0"},
		"units of another size close a card":       {"{name: x.io/m, memoryUnit: 1536Mi}", "a", "m=a::0", "m: a::0 a::1!"},

		"an absent vendor's shared slots stay":      {whole + "," + shared, "a~ b?", "", "gpu: a! b! | s: a::0 a::1 b::0! b::1!"},
		"and its held ones":                         {whole, "a?", "gpu=a", "gpu: a"},
		"a vanished device stays for its pod":       {shared, "a-", "s=a::1", "s: a::1!"},
		"an unknown held ID stays listed":           {shared, "a", "s=z::0", "s: a::0 a::1 z::0!"},
		"a live device answers before a gone":       {shared, "a a::0-", "gpu=a::0", "gpu: a::0 | s: a::0"},
		"a whole card closes NVIDIA's own replicas": {whole, "GPU-a- GPU-a::0 GPU-b::0", "gpu=GPU-a", "gpu: GPU-a::0! GPU-b::0 GPU-a!"},
		"a card's memory is offered once":           {memory, "card0-0 card0-1", "", "m: card0-0::0 card0-0::1 card0-0::2"},
		"and its shares are not multiplied":         {shared, "card0-0 card0-1 card1-0", "", "s: card0-0::0 card0-0::1 card1-0::0 card1-0::1"},
		"but may be renamed":                        {whole, "card0-0 card0-1", "gpu=card0-1", "gpu: card0-0 card0-1"},
		"a fault on one share is the card's":        {whole, "GPU-a::0! GPU-a::1 GPU-b::0", "", "gpu: GPU-a::0! GPU-a::1! GPU-b::0"},
		"memory on another share counts":            {memory, "card0-0 card0-1", "m=card0-1::0 m=card0-1::2", "m: card0-0::0 card0-1::0 card0-1::2"},
		"so does a share that is no longer listed":  {whole + "," + shared, "card0-0", "gpu=card0-3", "gpu: card0-0! card0-3! | s: card0-0::0"},
		"memory closes the vendor's shares":         {whole, "card0-0 card0-1", "m=card0-0::1", "gpu: card0-0! card0-1! | m: card0-0::1"},
		"NVIDIA's too":                              {whole, "GPU-a::0 GPU-a::1", "m=GPU-a::2", "gpu: GPU-a::0! GPU-a::1!"},
		"another plugin's share is not ours":        {whole, "card0-0", "foreign=card0-3", "gpu: card0-0"},
		"another plugin's name is left alone":       {shared, "0", "foreign=0", "s: 0::0 0::1"},
		"but its hold on our hardware counts":       {shared, "GPU-a", "foreign=GPU-a", "s: GPU-a::0! GPU-a::1!"},
		"a vendor's ID may contain ours":            {shared, "a a::0", "s=a::0::1", "s: a::0 a::1 a::0::0 a::0::1"},
		"colliding IDs are withheld":                {shared, "a b mig=a", "", "s: b::0 b::1"},
		"one ID under two names does not clash":     {"{replicas: 2}", "a mig=a", "gpu=a", "gpu: a a::0! | mig: a::0 a::1"},
	} {
		t.Run(name, func(t *testing.T) {
			p := planOf(t, tc.offers, tc.devices, tc.holds)
			if got := lists(p); got != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
			var listed, healthy int
			for _, name := range p.Names() {
				l, h := p.Count(name)
				listed, healthy = listed+l, healthy+h
			}
			if want := strings.Count(strings.ReplaceAll(tc.want, " | ", ""), " "); listed != want || healthy != want-strings.Count(tc.want, "!") {
				t.Errorf("Count gives %d listed and %d healthy for %s", listed, healthy, tc.want)
			}
		})
	}
}

func TestWhileHoldsAreIncompleteOnlyTheKnownOnesAreHealthy(t *testing.T) {
	p := planOf(t, shared, "a b", "").WithIncompleteHolds(held("s=a::1"))
	if _, refusal := p.Check("x.io/s", []string{"b::0"}); lists(p) != "s: a::0! a::1 b::0! b::1!" || refusal == nil || refusal.Reason != HoldsUnknown {
		t.Errorf("got the lists %s and the refusal %v", lists(p), refusal)
	}
}

func TestAGrantWithinTheCountLeavesTheListAsItIs(t *testing.T) {
	p := planOf(t, shared, "a", "")
	if !p.SameList(p.WithHolds(held("s=a::1")), "x.io/s") || p.SameList(p.WithHolds(held("s=a::2")), "x.io/s") {
		t.Error("SameList must ignore a hold within the count, and notice one beyond it")
	}
}

func TestWhatCannotBeListedIsExplained(t *testing.T) {
	offer := func(replicas int, unit int64) []config.Offer {
		return []config.Offer{{Name: "x.io/s", Replicas: replicas, MemoryUnitMiB: unit}}
	}
	for want, offers := range map[string][2][]config.Offer{
		`device "a::1" of x.io/gpu and device "a" of x.io/gpu are withheld from x.io/s, where their IDs collide`: {offer(2, 0), offer(1, 0)},
		"other devices are listed as x.io/s with another meaning":                                                {offer(2, 1024), offer(2, 0)},
	} {
		d := cards("a a::1")
		p := New([]rename.Assignment{{Device: d[0], Offers: offers[0]}, {Device: d[1], Offers: offers[1]}})
		if u := p.Occupancy()[0]; len(u.Offers) > 0 || !strings.Contains(fmt.Sprint(u.Problems), want) {
			t.Errorf("got offers %v and problems %q, want none and %q", u.Offers, u.Problems, want)
		}
	}
}

func TestAnOversizedListIsWithheldWithExactlyWhatFits(t *testing.T) {
	var devices []rename.Device
	for i := range 8 {
		devices = append(devices, rename.Device{
			Resource: "x.io/gpu", ID: fmt.Sprintf("GPU-%036d", i), NUMA: []int64{int64(i - 1)}, Faulty: true, Facts: rename.Facts{MemoryMiB: 81920},
		})
	}
	for _, tc := range []struct {
		offer, advice string
		tooMuch, step int
	}{
		{"{name: x.io/s, replicas: %d}", "the most that fits is replicas: %d", 2_000_000_000, 1},
		{"{name: x.io/s, replicaMemory: %dMi}", "the smallest replicaMemory that fits is %dMi", 1, -1},
		{"{name: x.io/s, memoryUnit: %dMi}", "the smallest memoryUnit that fits is %dMi", 1, -1},
	} {
		with := func(n int) *Plan { return New(assign(t, whole+","+fmt.Sprintf(tc.offer, n), devices)) }
		p := with(tc.tooMuch)
		if diff := cmp.Diff([]string{"x.io/gpu"}, p.Names()); diff != "" {
			t.Fatalf("(-want +got)\n%s", diff)
		}
		var fits int
		_, advice, _ := strings.Cut(p.Occupancy()[0].Problems[0], "; ")
		if _, err := fmt.Sscanf(advice, tc.advice, &fits); err != nil {
			t.Fatalf("advice %q: %v", advice, err)
		}
		list, computed := &pluginapi.ListAndWatchResponse{}, 0
		p = with(fits)
		for s := range p.Slots("x.io/s") {
			list.Devices = append(list.Devices, &pluginapi.Device{
				ID: s.ID, Health: pluginapi.Unhealthy, Topology: &pluginapi.TopologyInfo{Nodes: []*pluginapi.NUMANode{{ID: s.NUMA[0]}}},
			})
		}
		for _, f := range p.offered["x.io/s"].feeds {
			computed += p.listBytes(f, f.offer.Replicas)
		}
		if size := proto.Size(list); size != computed || size > maxListBytes || with(fits+tc.step).Lists("x.io/s") {
			t.Errorf("%s: the list has %d bytes, computed as %d, and one step more must not fit", advice, size, computed)
		}
	}
}

func FuzzSlotID(f *testing.F) {
	f.Add("GPU-a", uint32(0))
	f.Add("a::1", uint32(10))
	f.Add("a:", uint32(999_999_999))
	f.Add("a::01", uint32(1))
	f.Add("", uint32(7))
	f.Fuzz(func(t *testing.T, text string, n uint32) {
		want := int(n % 1e9)
		if device, index, ok := splitID(slotID(text, want)); !ok || device != text || index != want {
			t.Errorf("%q and %d came back as %q, %d, %v", text, want, device, index, ok)
		}
		if device, index, ok := splitID(text); ok && slotID(device, index) != text {
			t.Errorf("%q is a second spelling of %q", text, slotID(device, index))
		}
	})
}
