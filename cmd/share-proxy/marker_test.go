package main

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestAProxyThatIsNotIdleRemovesTheMarkerOfAnEarlierOne(t *testing.T) {
	h := newHost(t)
	marker := filepath.Join(h.vendorDir(), api.NoNVIDIAMarker)
	testkit.Must(t, os.MkdirAll(h.vendorDir(), 0o750))
	testkit.Must(t, os.WriteFile(marker, nil, 0o600))
	h.run(shareFour)
	testkit.Must(t, wait.PollUntilContextCancel(testkit.Context(t), 10*time.Millisecond, true, func(context.Context) (bool, error) {
		_, err := os.Stat(marker)
		return os.IsNotExist(err), nil
	}))
}
