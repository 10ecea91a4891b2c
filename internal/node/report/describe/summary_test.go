package describe

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func coreWith(t *testing.T, rules string, ids ...string) *core.Core {
	cfg, err := config.Parse([]byte("{version: v1, rules: [" + rules + "]}"))
	testkit.Must(t, err)
	c, devices := core.New(cfg, map[string]string{}, 0), map[string]rename.Device{}
	for _, id := range ids {
		devices[id] = rename.Device{Resource: "x.io/gpu", ID: id, Faulty: id == "sick"}
	}
	c.SetVendor("x.io/gpu", core.Vendor{Devices: devices, Registered: true, Answers: true})
	return c
}

// The text is a stored format, which the kubectl plugin of any later release reads.
func TestTheSummaryCountsACardOnceAndNamesNoPod(t *testing.T) {
	c := coreWith(t, `{from: "*", devices: {ids: a}, deviceMemory: 4Gi, offer: [{name: x.io/m, memoryUnit: 1Gi, maxPerContainer: 2}]}`, "a", "card0-0", "card0-1", "sick")
	c.SetCordon([]string{"sick", "typo"})
	c.Record(core.Update{Complete: true, Holders: map[core.Owner]core.Holder{"pod": {Pod: "ns/secret", Allocations: []core.Allocation{
		{Name: "x.io/m", IDs: []string{"a::0"}, Granted: true, UnitMiB: 1024}, {Name: "x.io/gpu", IDs: []string{"card0-1"}},
	}}}})
	got, err := json.Marshal(Summarize(c.Snapshot(), usage.Report{}))
	testkit.Must(t, err)
	const want = `{"version":1,"problems":2,"cordon":["sick","typo"],"unknownCordon":["typo"],"cards":[` +
		`{"id":"a","memoryMiB":4096,"offers":[{"name":"x.io/m","kind":"memory","unitMiB":1024,"slots":4,"used":1,"free":3,"maxPerContainer":2}]},` +
		`{"id":"card0","offers":[{"name":"x.io/gpu","kind":"exclusive","slots":2,"used":1,"free":1}]},` +
		`{"id":"sick","fault":"unhealthy","cordoned":true,"offers":[{"name":"x.io/gpu","kind":"exclusive","slots":1,"used":0,"free":0}]}]}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAnOddIDDoesNotSpoilTheSummary(t *testing.T) {
	text, err := json.Marshal(Summarize(coreWith(t, "", "a\x1b[2J", "b"+strings.Repeat("é", 300)).Snapshot(), usage.Report{}))
	testkit.Must(t, err)
	s, err := summary.Parse(string(text))
	testkit.Must(t, err)
	if len(s.Cards) != 2 || s.Cards[0].ID != `a\x1b[2J` || s.Cards[1].ID != "b"+strings.Repeat("é", 255) {
		t.Errorf("the cards are %+v", s.Cards)
	}
}

func TestTheSummaryIsBounded(t *testing.T) {
	var ids []string
	for i := range 1000 {
		ids = append(ids, fmt.Sprint(i))
	}
	if s := Summarize(coreWith(t, "", ids...).Snapshot(), usage.Report{}); len(s.Cards) != summary.MaxCards || s.Omitted != 1000-summary.MaxCards || !s.HoldsUnknown {
		t.Errorf("the summary has %d cards, and leaves out %d", len(s.Cards), s.Omitted)
	}
}

func TestAMovingOfferSaysWhereItGoes(t *testing.T) {
	for via, want := range map[string]string{"dra": summary.ViaDRA, "": summary.DevicePlugin} {
		if got := summarizeOffer(status.Offer{Via: via}, config.Offer{}, true); got.Via != summary.ViaMoving || got.MovingTo != want {
			t.Errorf("an offer via %q is %+v, want it moving to %s", via, got, want)
		}
	}
}
