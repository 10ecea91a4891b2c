package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhyCompletesTheNamesOfAKind(t *testing.T) {
	lists := map[string]string{
		"/apis/apps/v1/namespaces/team/deployments": `{"kind": "DeploymentList", "apiVersion": "apps/v1", "items": [{"metadata": {"name": "web"}}]}`,
		"/api/v1/namespaces/team/pods":              `{"items": [{"metadata": {"name": "web-0"}}]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, lists[r.URL.Path])
	}))
	defer server.Close()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	for typed, want := range map[string]string{
		"":            "web-0",
		"deploy/":     "deploy/web",
		"deploy ":     "web",
		"pod w":       "web-0",
		"web-0 ":      "",
		"deploy/web ": "",
		"deploy web ": "",
	} {
		var out strings.Builder
		root := newRoot()
		root.SetOut(&out)
		root.SetErr(io.Discard)
		root.SetArgs(append([]string{"__complete", "why", "--server", server.URL, "-n", "team"}, strings.Split(typed, " ")...))
		execute(t.Context(), root)
		if words, _, _ := strings.Cut(out.String(), ":"); strings.TrimSpace(words) != want {
			t.Errorf("after %q the shell is offered %q, want %q", typed, words, want)
		}
	}
}
