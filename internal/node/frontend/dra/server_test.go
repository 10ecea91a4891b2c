package dra

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func newRegistrar(node Node) *registrar {
	c := core.New(&config.Config{}, nil, 0)
	opts := Options{Node: node, Timing: timing.Default(), Log: slog.New(slog.DiscardHandler)}
	New(c, opts)
	return &registrar{core: c, node: node, timing: opts.Timing, log: opts.Log}
}

func TestAReportWithoutDevicesIsRenewedWithinTheDefaultLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reports := make(chan kubeletplugin.DeviceHealthReport)
		go func() { _ = newRegistrar(Node{}).newPlugin().WatchHealthStatus(t.Context(), reports) }()
		for range 3 {
			select {
			case <-reports:
			case <-time.After(29 * time.Second):
				t.Fatal("the report went stale")
			}
		}
	})
}

func TestOnlyTheEndOfAServerIsAFault(t *testing.T) {
	dir := t.TempDir()
	for _, socket := range []string{registrySocket, pluginSocket} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, socket), nil, 0o600))
	}
	synctest.Test(t, func(t *testing.T) {
		r := newRegistrar(Node{RegistryDir: dir, PluginDir: dir})
		p := r.newPlugin()
		p.core.RestorePool([]pool.Device{{Name: "a-0", ID: "a", Share: pool.Whole}}, nil, nil)
		p.server.state = serverState{accepted: true, connections: 1}
		ctx, replaced := context.WithCancel(t.Context())
		go func() {
			r.supervise(t.Context(), p.server, func() time.Duration { return time.Second })
			replaced()
		}()

		p.HandleError(ctx, fmt.Errorf("no report was sent: %w", kubeletplugin.ErrRecoverable), "reports are stale")
		time.Sleep(time.Hour)
		testkit.Must(t, ctx.Err())
		if snap := p.core.Snapshot(); !snap.DriverRegistered || len(snap.Problems) > 0 {
			t.Errorf("after a recoverable error, registered is %t and the problems are %q", snap.DriverRegistered, snap.Problems)
		}

		p.HandleError(ctx, errors.New("accept: bad file descriptor"), "DRA gRPC server failed")
		<-ctx.Done()
		if snap := p.core.Snapshot(); snap.DriverRegistered || !strings.Contains(fmt.Sprint(snap.DriverFaults), "bad file descriptor") {
			t.Errorf("after the server's end, registered is %t and the faults are %q", snap.DriverRegistered, snap.DriverFaults)
		}
	})
}
