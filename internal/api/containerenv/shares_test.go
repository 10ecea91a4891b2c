package containerenv

import (
	"slices"
	"strconv"
	"testing"

	"github.com/share-proxy/share-proxy/config"
)

func TestTheStoredSharesReadBack(t *testing.T) {
	for name, tc := range map[string]struct {
		shares map[string]int64
		text   string
		want   []int64
	}{
		"equal ones are given once":     {map[string]int64{"a::0": 4096, "b::0": 4096}, "v1:4096", []int64{4096, 4096}},
		"others in the order of IDs":    {map[string]int64{"b::0": 8192, "a::10": 4096, "c": 0}, "v1:4096,8192,0", []int64{4096, 8192, 0}},
		"whole cards leave no variable": {map[string]int64{"a": 0, "b": 0}, "", nil},
	} {
		text := FormatShares(tc.shares)
		if got := ParseShares(text, len(tc.shares)); text != tc.text || !slices.Equal(got, tc.want) {
			t.Errorf("%s: %q reads as %v, want %q and %v", name, text, got, tc.text, tc.want)
		}
	}
	for _, text := range []string{"4096", "v2:4096", "v1:", "v1:-1", "v1:1,x,3", "v1:1,2", "v1:99999999999999999"} {
		if got := ParseShares(text, 3); got != nil {
			t.Errorf("%q reads as %v for 3 IDs, want no record", text, got)
		}
	}
}

func TestAContainersSharesAreNeverLessThanItWasTold(t *testing.T) {
	for total := int64(2); total < 50; total++ {
		for slots := int64(1); slots <= total; slots++ {
			offer := &config.Offer{Replicas: int(total), Env: map[string]string{"CAP": "{memoryMiB}"}}
			part := Part{Offer: offer, Slots: slots, Total: total, SizeMiB: 14967}
			told, _ := strconv.ParseInt(For([]Part{part})["CAP"], 10, 64)
			if booked := slots * part.ShareKiB() >> 10; booked < told || booked > part.SizeMiB || told == 0 {
				t.Fatalf("%d of %d slots book %d MiB, and the container was told %d", slots, total, booked, told)
			}
		}
	}
}
