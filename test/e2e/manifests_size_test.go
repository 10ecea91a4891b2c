package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sort"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const admissionAPI = "/apis/admissionregistration.k8s.io/v1"

// growingConfig is a config that repeats one item, numbered from 0, and is refused before it has tooMany.
type growingConfig struct {
	rules, item string
	tooMany     int
	refusal     string
}

func (c growingConfig) generate(t *testing.T, count int) (manifests.Output, error) {
	t.Helper()
	var items []string
	for i := range count {
		items = append(items, fmt.Sprintf(c.item, i))
	}
	cfg, err := config.Parse(fmt.Appendf(nil, "{version: v1, rules: ["+c.rules+"]}", strings.Join(items, ", ")))
	testkit.Must(t, err)
	return manifests.Generate(cfg, manifests.Options{LargestCardMiB: 16 << 10})
}

// applyLargest applies the policies of the largest such config that is not refused.
func (c growingConfig) applyLargest(t *testing.T, n *cluster.Node) {
	t.Helper()
	refused := sort.Search(c.tooMany, func(count int) bool {
		_, err := c.generate(t, count)
		return err != nil
	})
	if _, err := c.generate(t, refused); !strings.Contains(fmt.Sprint(err), c.refusal) {
		t.Fatalf("%d items gave %v, want a refusal with %q", refused, err, c.refusal)
	}
	t.Logf("the largest config has %d items", refused-1)
	out, err := c.generate(t, refused-1)
	testkit.Must(t, err)
	policies := slices.DeleteFunc(strings.Split(string(out.YAML), "\n---\n"), needsDRA.MatchString)
	n.Run("kubectl", "apply", "-f", tempFile(t, "policies.yaml", strings.Join(policies, "\n---\n")))
}

func TestTheLargestPoliciesThatManifestsPrintsWork(t *testing.T) {
	needDRA(t)
	n := lab.APIServer(t)
	longName := "example.com/" + strings.Repeat("x", 48)
	for _, tc := range []struct {
		growingConfig
		name string
	}{
		{name: "nvidia.com/shared-0", growingConfig: growingConfig{
			rules: "{from: nvidia.com/gpu, via: dra, offer: [%s]}", item: "{name: nvidia.com/shared-%d, replicas: 2, maxPerContainer: 1}",
			tooMany: 100, refusal: "the API server takes at most 100000",
		}},
		{name: longName + "0", growingConfig: growingConfig{
			rules: "%s", item: "{from: a.io/gpu%[1]d, via: dra, offer: [{name: " + longName + "%[1]d, replicas: 2, maxPerContainer: 1}]}",
			tooMany: 600, refusal: "kubectl apply takes at most",
		}},
	} {
		tc.applyLargest(t, n)
		cases := map[string]verdictCase{
			"too many": {object: podAsking(limit(tc.name, 2)), rejected: "may have at most 1"},
			"nodeName": {object: withSpec(podAsking(limit(tc.name, 1)), "nodeName", n.Name), rejected: "skips the scheduler"},
			"one":      {object: podAsking(limit(tc.name, 1))},
			"a claim":  {object: claimAsking([]cluster.Object{{"deviceClassName": cluster.ClassName(tc.name), "count": 2}}), rejected: "at most 1 device"},
		}
		expectVerdicts(t, n, cases, "too many", "nodeName", "a claim")
	}

	// The limit that the refusal names is the API server's own.
	for length, want := range map[int]bool{100_000: true, 100_001: false} {
		_, err := n.API.Do(http.MethodPost, admissionAPI+"/validatingadmissionpolicies?dryRun=All", cluster.Object{
			"metadata": cluster.Object{"name": "long"},
			"spec": cluster.Object{
				"matchConstraints": cluster.Object{"resourceRules": []cluster.Object{
					{"apiGroups": []string{""}, "apiVersions": []string{"v1"}, "operations": []string{"CREATE"}, "resources": []string{"pods"}},
				}},
				"validations": []cluster.Object{{"expression": "true ||" + strings.Repeat(" ", length-11) + "true"}},
			},
		})
		if accepted := err == nil; accepted != want {
			t.Errorf("an expression of %d characters: accepted = %v, want %v: %.300v", length, accepted, want, err)
		}
	}
}
