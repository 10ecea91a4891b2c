package kube

import (
	"io"
	"net/http"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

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
