package admission

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

var modelPatience = flag.Duration("model.patience", 20*time.Second, "the longest wait in the model test; only a failing run uses it up")

// await asks at each change of the kubelet, and now and then for what changes unseen by it.
func (m *modelNode) await(what string, unmet func(fakekubelet.State) error) {
	var err error
	pause := 3 * time.Millisecond
	if m.platform.cluster != nil { // several nodes share the machine
		pause = 12 * time.Millisecond
	}
	for deadline := time.Now().Add(*modelPatience); m.err() == nil; {
		ctx, cancel := context.WithTimeout(context.Background(), pause)
		_ = m.kubelet.Wait(ctx, func(s fakekubelet.State) bool { err = unmet(s); return err == nil })
		cancel()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			m.must(fmt.Errorf("%s: %w", what, err))
		}
	}
}

// catchUp waits until the parties that are running have found each other. Without it, steps would
// outrun every registration and most pods would never reach the proxy.
func (m *modelNode) catchUp() {
	m.drain()
	if p := m.proxy.Load(); p != nil {
		m.await("the parties do not find each other", func(s fakekubelet.State) error { return m.unconnected(p.Snapshot(), s) })
	}
}

func (m *modelNode) unconnected(snap core.Snapshot, s fakekubelet.State) error {
	for i, v := range m.vendors {
		state := v.State()
		if m.faults[fmt.Sprint(modelHang, i)] != nil {
			continue
		}
		for name, r := range state.Resources {
			if state.Running && (r.Streams == 0 || len(r.Devices) > 0 && !snap.Vendors[name]) {
				return fmt.Errorf("the proxy does not follow %s; the vendor is %s", name, state)
			}
		}
	}
	if !snap.HoldsKnown && m.faults["garble"] != nil {
		return nil // it must not list yet
	}
	for _, name := range snap.Plan.Names() {
		_, watched := snap.Admittable[name]
		listed, healthy := snap.Plan.Count(name)
		if r := s.Resources[name]; s.Running && (!watched || !r.Connected || len(r.Healthy) != healthy || len(r.Unhealthy) != listed-healthy) {
			return fmt.Errorf("the kubelet lacks the proxy's list of %s", name)
		}
	}
	return nil
}
