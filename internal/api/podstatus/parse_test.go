package podstatus

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// version1 is a released format. Pods keep it, so every later release must read this text as it is.
const version1 = `{"version":1,"uid":"u-1","proxyStartedAt":"2026-12-31T08:00:00Z","writtenAt":"2026-12-31T09:00:00Z","cards":[` +
	`{"id":"GPU-a","product":"Tesla T4","resource":"nvidia.com/sharedgpu","share":0.25,"sharedBy":2,"bookedMiB":4096,"limitMiB":16384,` +
	`"limitHeldBy":"driver","usedMiB":5000,"peakMiB":6000,"loanMiB":904,"idleSince":"2026-12-31T08:30:00Z"},` +
	`{"id":"GPU-b","resource":"nvidia.com/gpu","share":1,"active":true}]}`

func at(hour, minute int) time.Time { return time.Date(2026, 12, 31, hour, minute, 0, 0, time.UTC) }

func TestVersion1IsReadAndWrittenAsReleased(t *testing.T) {
	want := Pod{Version: 1, UID: "u-1", ProxyStartedAt: at(8, 0), WrittenAt: at(9, 0), Cards: []Card{
		{
			ID: "GPU-a", Product: "Tesla T4", Resource: "nvidia.com/sharedgpu", Share: 0.25, SharedBy: 2, BookedMiB: new(int64(4096)),
			LimitMiB: 16384, LimitHeldBy: status.HeldByDriver, UsedMiB: new(int64(5000)), PeakMiB: new(int64(6000)), LoanMiB: 904, IdleSince: new(at(8, 30)),
		},
		{ID: "GPU-b", Resource: "nvidia.com/gpu", Share: 1, Active: true},
	}}
	got, err := Parse(version1, "u-1")
	testkit.Must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("read (-want +got):\n%s", diff)
	}
	text, err := json.Marshal(want)
	testkit.Must(t, err)
	if string(text) != version1 {
		t.Errorf("written as\n%s\nwant\n%s", text, version1)
	}
}

func TestAKeyThatALaterReleaseAddsIsSkipped(t *testing.T) {
	_, err := Parse(strings.Replace(version1, `"share":1`, `"share":1,"watts":70`, 1), "u-1")
	testkit.Must(t, err)
}

func TestWhatNoProxyWroteForThisPodIsRefused(t *testing.T) {
	edit := func(old, with string) string { return strings.Replace(version1, old, with, 1) }
	for name, tc := range map[string]struct{ text, want string }{
		"another pod's":          {edit("u-1", "u-2"), "copied from another pod"},
		"no UID":                 {`{"version":1}`, "copied from another pod"},
		"a newer format":         {`{"version":2,"cards":{}}`, "update the plugin"},
		"no version":             {`{"uid":"u-1"}`, "no version"},
		"null":                   {"null", "no version"},
		"nothing":                {"", "not the JSON"},
		"cut short":              {version1[:200], "not the JSON"},
		"too long":               {version1 + strings.Repeat(" ", maxBytes), "bytes"},
		"too many cards":         {edit("[", "["+strings.Repeat(`{"id":"x"},`, MaxCards)), "66 cards"},
		"a card without an ID":   {edit("GPU-b", ""), "no ID"},
		"a long text":            {edit("Tesla", strings.Repeat("x", maxText)), "515 bytes"},
		"a negative figure":      {edit("5000", "-1"), "impossible figure -1"},
		"a figure that can wrap": {edit("6000", "9223372036854775807"), "impossible figure"},
		"a huge share":           {edit("0.25", "1e300"), "impossible share"},
		"fewer than no pods":     {edit(`"sharedBy":2`, `"sharedBy":-2`), "-2 pods"},
		"idle and active":        {edit(`"loanMiB"`, `"active":true,"loanMiB"`), "both idle and active"},
		"idle since the year 1":  {edit("2026-12-31T08:30", "0001-01-01T00:00"), "impossible time"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Parse(tc.text, "u-1")
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want an error with %q", err, tc.want)
			}
		})
	}
}

func TestAPodIsIdleOnlySinceAllItsCardsAre(t *testing.T) {
	early := Card{IdleSince: new(at(8, 0))}
	late := Card{IdleSince: new(at(9, 0))}
	for name, tc := range map[string]struct {
		cards []Card
		since time.Time
	}{
		"no card":        {},
		"two idle cards": {[]Card{late, early}, at(9, 0)},
		"one is active":  {cards: []Card{early, {Active: true}}},
		"one is unknown": {cards: []Card{early, {}}},
	} {
		t.Run(name, func(t *testing.T) {
			since, idle := Pod{Cards: tc.cards}.IdleSince()
			if !since.Equal(tc.since) || idle == tc.since.IsZero() {
				t.Errorf("got %v, %v; want %v", since, idle, tc.since)
			}
		})
	}
}
