package kube

import (
	"io"
	"net/http"
	"testing"
)

func TestTheProxysDaemonSetsAreFoundWhereTheUserMayLook(t *testing.T) {
	const list = `{"items": [
		{"spec": {"template": {"spec": {"containers": [{"name": "share-proxy"}], "volumes": [{"hostPath": {"path": "/"}}]}}}},
		{"spec": {"template": {"spec": {"containers": [{"name": "share-proxy"}]}}}}]}`
	for name, tc := range map[string]struct {
		allowed, namespace string
		want               int
	}{
		"everywhere":             {allowed: "daemonsets", want: 1},
		"in the usual namespace": {allowed: "namespaces/share-proxy/daemonsets", want: 1},
		"in the given one":       {allowed: "namespaces/gpu/daemonsets", namespace: "gpu", want: 1},
		"nowhere":                {},
	} {
		client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/apis/apps/v1/"+tc.allowed {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			_, _ = io.WriteString(w, list)
		})
		if got, err := client.ProxyDaemonSets(t.Context(), tc.namespace); err != nil || len(got) != tc.want {
			t.Errorf("%s: got %d and %v, want %d", name, len(got), err, tc.want)
		}
	}
}
