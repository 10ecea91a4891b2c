package replicas

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/pkg/rename"
)

// These tables write the packed ID share-proxy::1 as #1, and a hold of it on the card a as m=#1@a.
const packedMemory = "{name: x.io/m, memoryUnit: 1Gi, policy: packed}"

func spelt(text string) string { return strings.ReplaceAll(text, "#", "share-proxy::") }

func short(text string) string { return strings.ReplaceAll(text, "share-proxy::", "#") }

func packedHolds(text string) []Hold {
	holds := held(spelt(text))
	for i, h := range holds {
		holds[i].ID, holds[i].Card, _ = strings.Cut(h.ID, "@")
	}
	return holds
}

func TestPackedLists(t *testing.T) {
	const wholeToo = whole + "," + packedMemory
	for name, tc := range map[string]struct{ offers, devices, holds, want string }{
		"as many are healthy as the emptiest card has free": {packedMemory, "a b", "", "m: #0 #1 #2 #3! #4! #5!"},
		"held ones come on top":                             {packedMemory, "a b", "m=#1@a m=#5@a", "m: #0 #1 #2 #3 #4! #5"},
		"with both cards in use":                            {packedMemory, "a b", "m=#0@a m=#1@a m=#2@b", "m: #0 #1 #2 #3 #4 #5!"},
		"a recent grant hides no room":                      {packedMemory, "a b", "m=#0@a* m=#1@a", "m: #0 #1 #2 #3 #4 #5!"},
		"a fault reaches the card's held IDs":               {packedMemory, "a! b", "m=#0@a m=#1@b", "m: #0! #1 #2 #3 #4! #5!"},
		"a cordon does not":                                 {packedMemory, "a#", "m=#0@a", "m: #0 #1! #2!"},
		"an ID on two cards is listed once, and books both": {packedMemory, "a b", "m=#0@a m=#0@b", "m: #0 #1 #2 #3! #4!"},
		"and has the fault of either":                       {packedMemory, "a! b", "m=#0@a m=#0@b", "m: #0! #1 #2 #3! #4!"},
		"only its own card is kept from whole use":          {wholeToo, "a b", "m=#0@b", "gpu: a b! | m: #0 #1 #2 #3 #4! #5!"},
		"single units fit anywhere":                         {"{name: x.io/m, memoryUnit: 2Gi, maxPerContainer: 1, policy: packed}", "a b", "", "m: #0 #1"},

		"a hold on a card that no vendor lists stays listed": {packedMemory, "a", "m=#1@z", "m: #0 #1! #2 #3"},
		"so does one under a retired name":                   {shared, "a b", "m=#4@a", "m: #4 | s: a::0! a::1! b::0 b::1"},
		"an unknown card closes the name's cards":            {wholeToo, "a b", "m=#0", "gpu: a! b! | m: #0 #1! #2! #3! #4! #5! #6!"},
		"or every card, if the name is retired":              {whole, "a b", "m=#0", "gpu: a! b!"},
		"a hold on a vendor's share closes the others":       {whole, "card0-0 card0-1", "m=#0@card0-0", "gpu: card0-0! card0-1! | m: #0"},

		"IDs from before the policy count on their card": {packedMemory, "a b", "m=a::0 m=b::2 m=b::1", "m: a::0 b::1 b::2 #0 #1 #2!"},
		"and packed ones after it":                       {memory, "a b", "m=#0@a m=#3@a m=#1@b", "m: a::0! b::0 b::1 #0 #1 #3"},
	} {
		t.Run(name, func(t *testing.T) {
			p := planOf(t, tc.offers, tc.devices, "").WithHolds(packedHolds(tc.holds))
			if got := short(lists(p)); got != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
		})
	}
}

func TestAnUnknownCardLeavesOtherNamesCardsOpen(t *testing.T) {
	p := New(slices.Concat(assign(t, packedMemory, cards("a")), assign(t, whole, cards("b")))).WithHolds(packedHolds("m=#0"))
	if got, want := short(lists(p)), "gpu: b | m: #0 #1! #2! #3!"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNoIDOfAPackedNameHasANUMANode(t *testing.T) {
	devices := cards("a")
	devices[0].NUMA = []int64{1}
	for slot := range New(assign(t, packedMemory, devices)).WithHolds(packedHolds("m=a::0 m=#0@a")).Slots("x.io/m") {
		if slot.NUMA != nil {
			t.Errorf("got %+v", slot)
		}
	}
}

func TestPackedPlacement(t *testing.T) {
	for name, tc := range map[string]struct {
		offers, devices, holds, ids string
		podUnits                    int
		reason                      Reason
		want                        string // the card, or part of the message
	}{
		"a fixed order breaks ties":                {packedMemory, "a b", "", "#0", 0, "", "a"},
		"the fullest card":                         {packedMemory, "a b c", "m=#0@b m=#1@c m=#2@c", "#3", 0, "", "c"},
		"that fits":                                {packedMemory, "a b c", "m=#0@b m=#1@c m=#2@c", "#3 #4", 0, "", "b"},
		"an empty one only if it must":             {packedMemory, "a b", "m=#0@a", "#1 #2 #3", 0, "", "b"},
		"and is open":                              {packedMemory, "a# b! c", "m=#0@a m=#1@b", "#2", 0, "", "c"},
		"IDs that are not healthy will do":         {packedMemory, "a b", "", "#5", 0, "", "a"},
		"room is left for the pod's later needs":   {packedMemory, "a b c", "m=#0@b m=#1@c m=#2@c", "#3", 2, "", "b"},
		"or as much as there is":                   {packedMemory, "a b", "m=#0@a m=#1@a m=#2@b", "#3", 3, "", "b"},
		"reused IDs keep their card":               {packedMemory, "a b", "m=#0@a m=#1@a m=#2@b", "#2", 0, "", "b"},
		"and take new ones with them":              {packedMemory, "a b", "m=#0@b", "#0 #1 #2", 3, "", "b"},
		"unless the container does not fit there":  {packedMemory, "a b", "m=#0@a m=#1@a m=#2@a", "#2 #3", 0, "", "b"},
		"an ID from before the policy decides":     {packedMemory, "a b", "m=b::0 m=#0@a m=#1@a", "b::0 #2", 0, "", "b"},
		"so does one from after it":                {memory, "a b", "m=#0@b", "#0 b::0", 0, "", "b"},
		"a held packed ID is good after it":        {memory, "a b", "m=#0@b", "#0", 0, "", "b"},
		"but a free one is not":                    {memory, "a b", "m=#0@b", "#1", 0, NotListed, "is not on offer"},
		"nor a free one that names a card, before": {packedMemory, "a b", "", "a::0", 0, NotListed, "is not on offer"},
		"nor a packed one as a replica":            {"{name: x.io/m, replicas: 2}", "a b", "m=#0@b", "#0", 0, NotListed, "is not on offer"},
		"an ID beyond the list":                    {packedMemory, "a b", "", "#6", 0, NotListed, "is not on offer"},
		"no card has the room":                     {packedMemory, "a b", "m=#0@a m=#1@b", "#2 #3 #4", 0, NoRoom, "3072 MiB must fit on one device"},
		"the only one that has is cordoned":        {packedMemory, "a b#", "m=#0@a", "#1 #2 #3", 0, Cordoned, "b has just been cordoned"},
		"a hold's card is unknown":                 {packedMemory, "a b", "m=#0", "#1", 0, HoldsUnknown, "cannot be read"},
		"over the maximum": {"{name: x.io/m, memoryUnit: 1Gi, policy: packed, maxPerContainer: 2}", "a", "", "#0 #1 #2", 0,
			TooMany, "at most 2"},
	} {
		t.Run(name, func(t *testing.T) {
			ids := strings.Fields(spelt(tc.ids))
			grant, refusal := planOf(t, tc.offers, tc.devices, "").WithHolds(packedHolds(tc.holds)).CheckInPod("x.io/m", ids, tc.podUnits)
			if tc.reason != "" {
				if refusal == nil || refusal.Reason != tc.reason || !strings.Contains(refusal.Error(), tc.want) {
					t.Errorf("got %#v, want %s with %q", refusal, tc.reason, tc.want)
				}
				return
			}
			if refusal != nil || len(grant.Devices) != 1 || grant.Devices[0].ID != tc.want {
				t.Fatalf("got %+v and %v, want the card %s", grant.Devices, refusal, tc.want)
			}
			if grant.Env["SHARE_PROXY_CARD"] != "v1:"+tc.want || grant.Env["SHARE_PROXY_MEMORY_MIB"] != fmt.Sprint(1024*len(ids)) {
				t.Errorf("the reply records %v", grant.Env)
			}
		})
	}
}

func TestPackingFillsALargeCardThatIsInUseBeforeAnEmptySmallOne(t *testing.T) {
	devices := cards("a b")
	devices[1].Facts.MemoryMiB = 8192
	p := New(assign(t, packedMemory, devices))
	for holds, want := range map[string]string{"": "a", "m=#0@b": "b"} {
		grant, refusal := p.WithHolds(packedHolds(holds)).Check("x.io/m", []string{spelt("#1")})
		if refusal != nil || grant.Devices[0].ID != want {
			t.Errorf("with %q: got %+v and %v, want %s", holds, grant.Devices, refusal, want)
		}
	}
}

func TestPackedPreferences(t *testing.T) {
	for name, tc := range map[string]struct {
		offers, holds, available, must string
		size                           int
		want, freed                    string
	}{
		"the lowest IDs":                      {packedMemory, "", "#10 #2 #1", "", 2, "#1 #2", ""},
		"must-include IDs are kept":           {packedMemory, "m=#2@a", "#2 #1 #0", "#2", 2, "#2 #0", ""},
		"held IDs come last":                  {packedMemory, "m=#0@a m=#1@a", "#0 #1 #2", "", 2, "#2 #0", "#0 #1"},
		"and those that name a card":          {packedMemory, "m=b::0 m=a::1 m=a::2", "b::0 a::2 a::1 #0", "", 3, "#0 a::1 a::2", "b::0 a::2 a::1"},
		"too few IDs give what there is":      {packedMemory, "", "#1", "", 3, "#1", ""},
		"after the policy, a card's own":      {memory, "m=#0@a m=#1@a", "#0 #1 b::0 b::1", "", 2, "b::0 b::1", "#0 #1"},
		"unless only an ended pod's would do": {memory, "m=#0@a m=#1@a", "#0 #1 b::0", "", 2, "#0 #1", "#0 #1"},
	} {
		t.Run(name, func(t *testing.T) {
			p := planOf(t, tc.offers, "a b", "").WithHolds(packedHolds(tc.holds))
			pref := p.Prefer("x.io/m", strings.Fields(spelt(tc.available)), strings.Fields(spelt(tc.must)), tc.size)
			if short(strings.Join(pref.IDs, " ")) != tc.want || short(strings.Join(pref.Freed, " ")) != tc.freed {
				t.Errorf("got %+v, want %q with %q freed", pref, tc.want, tc.freed)
			}
		})
	}
}

func TestAnOversizedPackedListIsWithheldWithTheUnitThatFits(t *testing.T) {
	var devices []rename.Device
	for i := range 8 {
		devices = append(devices, rename.Device{Resource: "x.io/gpu", ID: fmt.Sprint(i), Faulty: true, Facts: rename.Facts{MemoryMiB: 81920}})
	}
	with := func(unit int) *Plan {
		return New(assign(t, fmt.Sprintf("{name: x.io/m, memoryUnit: %dMi, policy: packed}", unit), devices))
	}
	const smallest = 6
	if got := fmt.Sprint(with(smallest - 1).Occupancy()[0].Problems); !strings.Contains(got, fmt.Sprintf("that fits is %dMi", smallest)) {
		t.Errorf("got the problems %s", got)
	}
	list := &pluginapi.ListAndWatchResponse{}
	for s := range with(smallest).Slots("x.io/m") {
		list.Devices = append(list.Devices, &pluginapi.Device{ID: s.ID, Health: pluginapi.Unhealthy})
	}
	if size := proto.Size(list); size > maxListBytes || size*smallest/(smallest-1) <= maxListBytes {
		t.Errorf("the list has %d bytes", size)
	}
}
