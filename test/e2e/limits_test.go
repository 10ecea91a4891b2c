package e2e

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// underBothFrontEnds runs a test of a config with one rule, on a new node each time. The test installs the proxy, which can kill.
func underBothFrontEnds(t *testing.T, config string, card fakenvml.Card, test func(*testing.T, *cluster.Node, cluster.Proxy)) {
	t.Run("device plugin", func(t *testing.T) {
		test(t, lab.Node(t, card), cluster.Proxy{Config: config, Components: []string{"usage", "overuse"}})
	})
	t.Run("DRA", func(t *testing.T) {
		needDRA(t)
		config := strings.Replace(config, "\n  offer:", "\n  via: dra\n  offer:", 1)
		n := lab.Node(t, card)
		n.ApplyManifestsOf(config)
		test(t, n, cluster.Proxy{Config: config, Components: []string{"dra", "usage", "overuse"}})
	})
}
