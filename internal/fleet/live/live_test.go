package live

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestEveryFieldIsOneThatTheProxyWrites(t *testing.T) {
	text, err := json.Marshal(status.Report{HoldsUnknown: true, Devices: []status.Device{{
		ID: "a", Parent: "b", Index: new(1), PCIAddress: "c", Health: "gone", Cordoned: true, Claims: []string{"d"},
		Offers: []status.Offer{{Name: "x/y", Via: "dra", Pods: []status.Pod{{Name: "e", UID: "f", Slots: 2}}}},
	}}})
	testkit.Must(t, err)
	var got Report
	testkit.Must(t, json.Unmarshal(text, &got))
	want := Report{[]Device{{"a", "b", new(1), "c", "gone", true, []string{"d"}, []Offer{{"x/y", "dra", []Pod{{"e", "f", 2}}}}}}, true}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
