package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
)

// The server has the Node "a", whose proxy has stopped, lists no pod, and refuses every write.
func TestCommandsWithoutAProxy(t *testing.T) {
	s := fake.Summary(fake.Card(fake.Shared(1, 3)))
	s.Stopped = true
	node := fake.Node("a", s)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.Method + " " + r.URL.Path {
		case "GET /api/v1/nodes/a":
			_ = json.NewEncoder(w).Encode(node)
		case "GET /api/v1/nodes", "GET /api/v1/pods", "GET /api/v1/namespaces/team/pods", "GET /apis/apps/v1/daemonsets":
			_ = json.NewEncoder(w).Encode(corev1.List{})
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer server.Close()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	for command, tc := range map[string]struct {
		exitCode int
		want     string
	}{
		"status":                          {0, "Found 0 nodes"},
		"status -o json":                  {0, `"nodes": []`},
		"status node/a":                   {0, "Showing only the Node's summary"},
		"offers":                          {0, "none on which share-proxy offers anything"},
		"offers -o yaml":                  {0, "resources: []"},
		"offers a.io/gpu":                 {1, "no node offers a.io/gpu; on offer: nothing"},
		"offers --image=":                 {1, `--image is ""`},
		"top -n team -l app=x":            {0, "Found no pod in the namespace team with the labels app=x."},
		"top -A --by namespace -o yaml":   {0, "namespaces: []"},
		"top -n team pod/x":               {1, "there is no pod x in the namespace team"},
		"top -n team pod x":               {1, "there is no pod x in the namespace team"},
		"top pods -A -l app=x":            {0, "Found no pod in any namespace with the labels app=x."},
		"top deploy/many":                 {1, "give their labels with -l"},
		"top pod/":                        {1, "does not name one pod"},
		"top --idle 1d":                   {1, "write a day as 24h"},
		"tpo":                             {1, "Did you mean this?\n    top"},
		"top x -A":                        {1, "use -n in place of --all-namespaces"},
		"top x -l app=x":                  {1, "not both"},
		"top --idle -1h":                  {1, "use 0 or more"},
		"top --help":                      {0, "the idle time keeps growing"},
		"top --by node":                   {1, "use one of pod, namespace"},
		"cordon a GPU-0 --dry-run":        {0, "card GPU-0 of node/a cordoned (dry run)"},
		"cordon a GPU-0 --dry-run=client": {0, "nothing shows that a proxy obeys"},
		"uncordon a GPU-0":                {0, "already uncordoned"},
		"cleanup a --dry-run":             {0, "left nvidia.com/sharedgpu"},
		"cordon a 0":                      {1, "the summary of a is stale, so no index is known"},
		"cordon b 0":                      {1, "(get nodes b)"},
		"drain a GPU-0 --dry-run":         {1, "no pod of share-proxy's DaemonSet runs on a"},
		"cordon":                          {1, "the usage is: kubectl share-proxy cordon NODE"},
		"status a -l x=y":                 {1, "not both"},
		"status -o csv":                   {1, "use one of text, wide, json, yaml"},
		"drain a 0 --timeout -1s":         {1, "use 0 or more"},
		"cleanup --resource cpu":          {1, `--resource: "cpu" has no domain`},
		"cleanup --dry-run=maybe":         {1, "use one of none, client, server"},
	} {
		var out strings.Builder
		root := newRoot()
		root.SetOut(&out)
		root.SetErr(&out)
		root.SetArgs(append(strings.Fields(command), "--server", server.URL))
		if exitCode := execute(t.Context(), root); exitCode != tc.exitCode || !strings.Contains(out.String(), tc.want) {
			t.Errorf("%s: exit code %d, want %d and %q in:\n%s", command, exitCode, tc.exitCode, tc.want, &out)
		}
	}
}
