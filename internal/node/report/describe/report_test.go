package describe

import (
	"encoding/json"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func wantPods(t *testing.T, c *core.Core, want string) {
	t.Helper()
	snap := c.Snapshot()
	got, err := json.Marshal(Report(snap.Plan, snap.Pool).Devices[0].Offers[0].Pods)
	testkit.Must(t, err)
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestPodsOfOneNameAreToldApartByUID(t *testing.T) {
	const offer = `{from: "*", deviceMemory: 8Gi, offer: [{name: x.io/m, memoryUnit: 1Gi}]`
	t.Run("through the device plugin API", func(t *testing.T) {
		holder := func(pod, uid string, ids ...string) core.Holder {
			return core.Holder{Pod: pod, UID: uid, Allocations: []core.Allocation{{Name: "x.io/m", IDs: ids, Granted: true, UnitMiB: 1024}}}
		}
		c := coreWith(t, offer+"}", "a")
		c.Record(core.Update{Complete: true, Holders: map[core.Owner]core.Holder{
			"old": holder("ns/web-0", "1", "a::0", "a::2"), "new": holder("ns/web-0", "2", "a::1"),
			"listed": holder("ns/listed", "", "a::3"), "grant": holder("", "", "a::4"),
			"one": holder("ns/either", "3", "a::5"), "other": holder("ns/either", "4", "a::5"),
		}})
		wantPods(t, c, `[{"name":"","slots":1},{"name":"ns/either","slots":1},{"name":"ns/listed","slots":1},`+
			`{"name":"ns/web-0","uid":"1","slots":2},{"name":"ns/web-0","uid":"2","slots":1}]`)
	})
	t.Run("through DRA", func(t *testing.T) {
		c := coreWith(t, offer+", via: dra}", "a")
		c.Record(core.Update{Complete: true})
		uses := []pool.Use{{Request: "r", Device: c.Snapshot().Pool.Entries[0].Name, MemoryMiB: 2048}}
		for uid, claim := range map[string]pool.Claim{
			"a": {Name: "ns/a", Pod: "ns/web-0", PodUID: "1", Uses: uses},
			"b": {Name: "ns/b", Pod: "ns/web-0", PodUID: "1", Uses: uses},
			"c": {Name: "ns/c", Pod: "ns/web-0", PodUID: "2", Uses: uses},
			"d": {Name: "ns/d", Uses: uses},
		} {
			if _, refusal := c.HoldClaim(uid, claim); refusal != nil {
				t.Fatal(refusal)
			}
		}
		wantPods(t, c, `[{"name":"ns/d","slots":2},{"name":"ns/web-0","uid":"1","slots":4},{"name":"ns/web-0","uid":"2","slots":2}]`)
	})
}
