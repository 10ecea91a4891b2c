package kube

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// podMounting is a proxy's pod as the shipped manifests make it.
func podMounting(uid, configMap string) string {
	return fmt.Sprintf(`{"metadata": {"namespace": "gpu", "uid": %q}, "spec": {
		"initContainers": [{"name": "share-proxy", "args": ["run"],
			"env": [{"name": "SHARE_PROXY_CONFIG", "value": "/etc/share-proxy/config.yaml"}],
			"volumeMounts": [{"name": "config", "mountPath": "/etc/share-proxy"}]}],
		"volumes": [{"name": "other", "configMap": {"name": "other"}}, {"name": "config", "configMap": {"name": %q}}]}}`, uid, configMap)
}

// nodeRunning has a proxy whose pod's UID is the node's name.
func nodeRunning(name, revision string) *nodes.Node {
	s := fake.Summary(fake.Card(fake.Shared(0, 4)))
	s.Pod = &summary.Pod{Namespace: "gpu", UID: name}
	s.ConfigRevision = revision
	return new(nodes.Read(fake.Node(name, s)))
}

// olderAmong returns the nodes that run an older config, and the paths that were read. A path without an answer is forbidden.
func olderAmong(t *testing.T, answers map[string]string, all ...*nodes.Node) (older, read []string) {
	t.Helper()
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		path := strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/gpu/")
		read = append(read, path)
		if answers[path] == "" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, answers[path])
	})
	testkit.Must(t, client.Verify(t.Context(), all...))
	testkit.Must(t, client.ReadConfigs(t.Context(), all...))
	for _, n := range all {
		if n.RunsOlderConfig() {
			older = append(older, n.Name)
		}
	}
	slices.Sort(read)
	return older, read
}

func TestEachNodeIsComparedWithItsOwnReleasesConfig(t *testing.T) {
	one := summary.ConfigRevision([]byte("one"))
	two := summary.ConfigRevision([]byte("two"))
	pods := []string{podMounting("a", "first"), podMounting("b", "first"), podMounting("c", "second"), podMounting("d", "second")}
	older, read := olderAmong(t, map[string]string{
		"pods":              `{"items": [` + strings.Join(pods, ",") + `]}`,
		"configmaps/first":  `{"data": {"config.yaml": "one"}}`,
		"configmaps/second": `{"binaryData": {"config.yaml": "dHdv"}}`,
	}, nodeRunning("a", one), nodeRunning("b", two), nodeRunning("c", one), nodeRunning("d", two))
	if diff := cmp.Diff([]string{"b", "c"}, older); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"configmaps/first", "configmaps/second", "pods"}, read); diff != "" {
		t.Error(diff)
	}
}

func TestAConfigIsCalledOlderOnlyOnEvidence(t *testing.T) {
	const configMap = `{"data": {"config.yaml": "new"}}`
	pods := `{"items": [` + podMounting("a", "c") + `]}`
	podsWith := func(old, replacement string) string { return strings.Replace(pods, old, replacement, 1) }
	for name, tc := range map[string]struct {
		pods, configMap, revision string
		want                      bool
	}{
		"all is known":                  {pods, configMap, "old", true},
		"an older proxy":                {pods, configMap, "", false},
		"pods may not be listed":        {"", configMap, "old", false},
		"the ConfigMap may not be read": {pods, "", "old", false},
		"it lacks the key":              {pods, `{"data": {"other.yaml": "new"}}`, "old", false},
		"the pod is gone":               {podsWith(`"a"`, `"b"`), configMap, "old", false},
		"a flag names the file":         {podsWith(`"run"`, `"run", "--config=/mine"`), configMap, "old", false},
		"the file is elsewhere":         {podsWith("/etc/share-proxy/", "/opt/"), configMap, "old", false},
		"another key has its name":      {podsWith(`"c"`, `"c", "items": [{"key": "a100", "path": "config.yaml"}]`), configMap, "old", false},
	} {
		older, _ := olderAmong(t, map[string]string{"pods": tc.pods, "configmaps/c": tc.configMap}, nodeRunning("a", tc.revision))
		if got := len(older) > 0; got != tc.want {
			t.Errorf("%s: older = %v, want %v", name, got, tc.want)
		}
	}
}
