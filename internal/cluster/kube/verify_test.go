package kube

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestWithoutTheRightToListPodsTheSlicesShowWhichProxyHasLeft(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/resourceslices") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = io.WriteString(w, `{"items": [{"spec": {"nodeName": "publishing"}}]}`)
	})
	for name, tc := range map[string]struct {
		via  string
		want nodes.State
	}{
		"publishing":    {via: summary.ViaDRA, want: nodes.Current},
		"deserted":      {via: summary.ViaDRA, want: nodes.Stale},
		"device-plugin": {want: nodes.Current},
	} {
		s := fake.Summary(fake.Card(fake.Shared(0, 4)))
		s.Pod = &summary.Pod{Namespace: "gpu", UID: "1"}
		s.Cards[0].Offers[0].Via = tc.via
		n := nodes.Read(fake.Node(name, s))
		testkit.Must(t, client.Verify(t.Context(), &n))
		if n.State != tc.want {
			t.Errorf("the node %s is %s (%s), want %s", name, n.State, n.Reason, tc.want)
		}
	}
}

func TestAContainerIsFailingWhileItIsDownAfterARestart(t *testing.T) {
	for status, want := range map[string]string{
		`"state": {"waiting": {"reason": "ContainerCreating"}}`:                   "",
		`"restartCount": 3, "state": {"running": {}}`:                             "",
		`"restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}`: "vendor",
		`"restartCount": 3, "state": {"terminated": {"exitCode": 1}}`:             "vendor",
	} {
		client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"items": [{"metadata": {"uid": "a"}, "status": {"containerStatuses": [{"name": "vendor", `+status+`}]}}]}`)
		})
		n := nodeRunning("a", "")
		testkit.Must(t, client.Verify(t.Context(), n))
		if n.FailingContainer != want {
			t.Errorf("with %s, the failing container is %q, want %q", status, n.FailingContainer, want)
		}
	}
}
