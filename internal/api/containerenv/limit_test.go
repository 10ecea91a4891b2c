package containerenv

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
)

func TestTheVariablesOfALimit(t *testing.T) {
	// quarters are replicas of four, on a card of that size.
	quarters := func(slots, cardMiB int64, percent int, method LimitMethod) Part {
		offer := &config.Offer{Name: "a.io/b", Replicas: 4}
		return Part{Offer: offer, Slots: slots, Total: 4, SizeMiB: cardMiB, Limit: Limit{Percent: percent, Method: method}}
	}
	oversubscribed := quarters(3, 32000, 100, LimitByNVIDIA)
	oversubscribed.DetectedMiB = 16000
	for name, tc := range map[string]struct {
		parts          []Part
		record, nvidia string
	}{
		"no limit":            {[]Part{quarters(1, 16000, 0, "")}, "", ""},
		"the booking":         {[]Part{quarters(2, 14967, 100, LimitByNVIDIA)}, "v1:100:nvidia", "7483"},
		"a multiple of it":    {[]Part{quarters(1, 16000, 150, LimitByNVIDIA)}, "v1:150:nvidia", "6000"},
		"at most the card":    {[]Part{quarters(2, 16000, 400, LimitByNVIDIA)}, "v1:400:nvidia", "16000"},
		"and the real one":    {[]Part{oversubscribed}, "v1:100:nvidia", "16000"},
		"the largest of two":  {[]Part{quarters(1, 16000, 100, LimitByNVIDIA), quarters(1, 40000, 100, LimitByNVIDIA)}, "v1:100:nvidia", "10000"},
		"the kernel holds it": {[]Part{quarters(1, 16000, 100, LimitByDmem)}, "v1:100:dmem", ""},
		"a kill holds it":     {[]Part{quarters(1, 16000, 100, LimitByKill)}, "v1:100:kill", ""},
		// In these the hook would fail the container, or cap a card that has no limit.
		"above the smaller card": {[]Part{quarters(1, 16000, 100, LimitByNVIDIA), quarters(1, 80000, 100, LimitByNVIDIA)}, "v1:100:kill", ""},
		"one card cannot":        {[]Part{quarters(1, 16000, 100, LimitByNVIDIA), quarters(1, 16000, 100, LimitByKill)}, "v1:100:kill", ""},
		"one card has none":      {[]Part{quarters(1, 16000, 0, ""), quarters(1, 16000, 100, LimitByNVIDIA)}, "v1:100:kill", ""},
	} {
		want := map[string]string{api.EnvResource: "a.io/b"}
		if tc.record != "" {
			want["SHARE_PROXY_LIMIT"] = tc.record
		}
		if tc.nvidia != "" {
			want["NVIDIA_GPU_MEMORY_REQUEST"], want["NVIDIA_GPU_MEMORY_LIMIT"] = "0", tc.nvidia
		}
		if diff := cmp.Diff(want, For(tc.parts)); diff != "" {
			t.Errorf("%s (-want +got)\n%s", name, diff)
		}
	}
}

func TestTheStoredLimitReadsBack(t *testing.T) {
	for value, want := range map[string]Limit{
		"v1:400:nvidia": {Percent: 400, Method: LimitByNVIDIA},
		"v1:100:dmem":   {Percent: 100, Method: LimitByDmem},
		"v1:100:kill":   {Percent: 100, Method: LimitByKill},
		"":              {},
		"v2:400:dmem":   {},
		"400:dmem":      {},
		"v1:50:dmem":    {},
		"v1:-400:dmem":  {},
	} {
		if got := ParseLimit(value); got != want {
			t.Errorf("ParseLimit(%q) = %+v, want %+v", value, got, want)
		}
	}
}

func TestTheOverheadIsTakenOffThePlaceholdersAndNotOffTheBooking(t *testing.T) {
	offer := &config.Offer{
		Name: "a.io/b", MemoryUnitMiB: 1024, MemoryOverheadMiB: 768,
		Env: map[string]string{"MIB": "{memoryMiB}", "FRACTION": "{memoryFraction}"},
	}
	got := For([]Part{{Offer: offer, Slots: 4, Total: 16, SizeMiB: 16384, Limit: Limit{Percent: 100, Method: LimitByNVIDIA}}})
	want := map[string]string{
		"MIB": "3328", "FRACTION": "0.2031", api.EnvMemoryMiB: "4096", api.EnvResource: "a.io/b",
		api.EnvLimit: "v1:100:nvidia", api.EnvNVIDIARequest: "0", api.EnvNVIDIALimit: "4096",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
