package describe

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const oldDriver = "the driver is too old; update it"

// limitedNode has the card a, whose driver can hold a limit, and b and c, whose driver cannot.
func limitedNode(t *testing.T, via, offer string) core.Snapshot {
	c := coreWith(t, `{from: "*", via: `+via+`, offer: [{name: x.io/s, `+offer+`}]}`, "a", "b", "c")
	c.SetFacts(map[string]rename.Facts{
		"a": {MemoryMiB: 4096, DriverLimits: true}, "b": {MemoryMiB: 4096, WhyNoLimit: oldDriver}, "c": {MemoryMiB: 4096, WhyNoLimit: oldDriver},
	}, "")
	c.Record(core.Update{Complete: true})
	return c.Snapshot()
}

const burstable = "replicas: 4, memoryLimit: 400%, overuse: reclaim, policy: packed"

// The first card has figures as with --usage, and the second as without.
var limitedPods = usage.Report{
	Cards: []status.CardUsage{{
		Resource: "x.io/gpu", ID: "a", UsedMiB: new(int64(3100)), Listed: true,
		Pods: []status.PodUsage{
			{Name: "ns/borrower", UsedMiB: new(int64(3000)), BookedMiB: new(int64(1024)), Busy: new(90), Over: true, LoanMiB: 1976},
			{Name: "ns/unlimited", UsedMiB: new(int64(100)), BookedMiB: new(int64(1024))},
		},
		Limits: []status.PodLimit{{Name: "ns/borrower", LimitMiB: 4096, HeldBy: status.HeldByDriver}},
	}, {
		Resource: "x.io/gpu", ID: "b", UsedMiB: new(int64(0)),
		Limits: []status.PodLimit{
			{Name: "ns/killable", LimitMiB: 4096, HeldBy: status.HeldByKill, Reason: oldDriver},
			{Name: "ns/loose", LimitMiB: 2048, HeldBy: status.HeldByNone, Reason: "it sets \x1b[2J itself"},
			{Name: "ns/new", LimitMiB: 1024, HeldBy: status.HeldByPending},
		},
	}},
}

func TestStatusShowsLimitsLoansAndCauses(t *testing.T) {
	snap := limitedNode(t, "device-plugin", burstable)
	r := Report(snap.Plan, snap.Pool)
	AddUsage(&r, limitedPods)
	for _, cause := range []status.KillCause{status.CauseBooking, status.CauseLimit, status.CauseLoan, status.CauseNotHeld} {
		r.Kills = append(r.Kills, status.Kill{Time: time.Unix(0, 0), Pod: "ns/p", Device: "a", PID: 7, Command: "py", UsedMiB: 9, Cause: cause})
	}
	const kill = `  - 1970-01-01T00:00:00Z ns/p: "py" (PID 7), with 9 MiB of a in use and 0 booked: `
	const want = `RESOURCE  CAPACITY  ALLOCATABLE  USED
x.io/s    12        12           0

a  4096 MiB
  healthy, from x.io/gpu, rules[0]
  x.io/s  [............]  0/4, limit 400% by driver, overuse: reclaim, packed
  3100 MiB in use
    ns/borrower   3000 MiB of 1024, limit 4096 MiB by driver  90% busy  1976 MiB on loan
    ns/unlimited  100 MiB of 1024

b  4096 MiB
  healthy, from x.io/gpu, rules[0]
  x.io/s  [............]  0/4, limit 400% by kill, overuse: reclaim, packed
  0 MiB in use
    ns/killable  limit 4096 MiB by kill
    ns/loose     limit 2048 MiB not held
    ns/new       limit 1024 MiB pending

c  4096 MiB
  healthy, from x.io/gpu, rules[0]
  x.io/s  [............]  0/4, limit 400% by kill, overuse: reclaim, packed

Limits that no driver holds:
  - x.io/s, ns/killable: the driver is too old; update it
  - ns/loose: it sets \x1b[2J itself

Latest kills:
` + kill + "it was over its booking\n" + kill + "it was over its limit\n" +
		kill + "another pod needed its loan\n" + kill + "it does not hold that card\n"
	if diff := cmp.Diff(want, r.Text()); diff != "" {
		t.Error(diff)
	}
}

func TestAnOffersJSONHasItsTermsOnEitherFrontEnd(t *testing.T) {
	for _, via := range []string{"device-plugin", "dra"} {
		for offer, want := range map[string]string{
			burstable: `,"limitPercent":400,"limitHeldBy":"kill","limitReason":"` + oldDriver + `","overuse":"reclaim","policy":"packed"}`,
			"memoryUnit: 1Gi, overuse: kill, policy: packed": `,"overuse":"kill","policy":"packed"}`,
			"replicas: 4": "}",
			"replicasLabel: x.io/n, memoryLimit: 100%, overuse: kill, policy: packed": "}", // the card is offered whole
		} {
			snap := limitedNode(t, via, offer)
			text, err := json.Marshal(Report(snap.Plan, snap.Pool).Devices[1].Offers[0])
			testkit.Must(t, err)
			if _, got, _ := strings.Cut(string(text), `"pods":[]`); got != want {
				t.Errorf("%s via %s gives %s, want it to end in %s", offer, via, text, want)
			}
		}
	}
}

func TestTheSummaryHasLimitsButNoPodOrLoan(t *testing.T) {
	s := Summarize(limitedNode(t, "device-plugin", burstable), limitedPods)
	s.Cards = s.Cards[:2]
	got, err := json.Marshal(s)
	testkit.Must(t, err)
	const offer = `"offers":[{"name":"x.io/s","kind":"replicas","slots":4,"used":0,"free":4,"limitPercent":400,`
	const want = `{"version":1,"cards":[` +
		`{"id":"a","memoryMiB":4096,` + offer + `"limitHeldBy":"driver","overuse":"reclaim","policy":"packed"}]},` +
		`{"id":"b","memoryMiB":4096,"limitNotHeld":true,` + offer + `"limitHeldBy":"kill","overuse":"reclaim","policy":"packed"}]}]}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	_, err = summary.Parse(string(got))
	testkit.Must(t, err)
}
