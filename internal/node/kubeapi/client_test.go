package kubeapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestTheClientAsksForProtobufAndHasNoRateLimit(t *testing.T) {
	headers := make(chan http.Header, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		headers <- r.Header
		w.WriteHeader(http.StatusNotFound)
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c,
		clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}]}`, server.URL)
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := Connect(kubeconfig, "share-proxy/test")
	if err != nil {
		t.Fatal(err)
	}

	_, err = client.CoreV1().Nodes().Get(t.Context(), "n", metav1.GetOptions{})
	select {
	case got := <-headers:
		if !strings.HasPrefix(got.Get("Accept"), runtime.ContentTypeProtobuf) || got.Get("User-Agent") != "share-proxy/test" {
			t.Errorf("sent the headers %v", got)
		}
	default:
		t.Fatalf("no request arrived: %v", err)
	}
	if limiter := client.CoreV1().RESTClient().GetRateLimiter(); limiter != nil {
		t.Errorf("requests are limited to %v a second", limiter.QPS())
	}
}
