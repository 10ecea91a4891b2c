package kube

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestTheStatusOfOtherReleasesIsRead(t *testing.T) {
	offer := status.Offer{Name: "x/y", Pods: []status.Pod{{Name: "n/p", Slots: 2}}}
	want := status.Report{Devices: []status.Device{{ID: "a", Offers: []status.Offer{offer}}}}
	for name, text := range map[string]string{
		"an older proxy lacks keys": `{"devices": [{"id": "a", "offers": [{"name": "x/y", "pods": [{"name": "n/p", "slots": 2}]}]}]}`,
		"a newer proxy has more": `{"later": {"a": 1}, "devices": [{"id": "a", "later": [1],
			"offers": [{"name": "x/y", "later": true, "pods": [{"name": "n/p", "slots": 2, "later": "x"}]}]}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := parseReport([]byte(text), "a")
			testkit.Must(t, err)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAStatusOfAnotherShapeIsRefused(t *testing.T) {
	got, err := parseReport([]byte(`{"devices": [{"id": "a", "offers": 1}]}`), "a")
	if err == nil || !strings.Contains(err.Error(), "read the status of the proxy on a") || got.Devices != nil {
		t.Errorf("got %+v, %v; want only an error", got, err)
	}
}
