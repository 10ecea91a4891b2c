package enforce

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
	"github.com/share-proxy/share-proxy/internal/node/usage/usagetest"
)

const (
	gpu, offered      = usagetest.GPU, usagetest.Offered
	cardA, cardB      = usagetest.CardA, usagetest.CardB
	cardMiB           = usagetest.CardMiB
	everyHeld, settle = usagetest.EveryHeld, usagetest.Settle
)

// node is a made-up node whose monitor feeds a real enforcer. Its kills and Events are only noted.
type node struct {
	*usagetest.Node
	// access is what the enforcer's check finds.
	access access
	killed []int
	events []string
}

// onNode gives test two cards under one offer, and a monitor that has read them once.
func onNode(t *testing.T, offer string, test func(*node)) {
	onStoppedNode(t, offer, func(n *node) {
		n.Record(core.Update{Complete: true})
		n.StartMonitor()
		test(n)
	})
}

// onStoppedNode is onNode before the holds are known and the monitor runs.
func onStoppedNode(t *testing.T, offer string, test func(*node)) {
	usagetest.OnStoppedNode(t, offer, func(base *usagetest.Node) {
		n := &node{Node: base, access: access{settled: true}}
		n.newEnforcer()
		test(n)
	})
}

func (n *node) newEnforcer() {
	e := New(n.Core, Options{HasPodWatch: true, Warn: n.warn, Log: slog.New(slog.DiscardHandler)})
	e.kill = n.kill
	e.checkAccess = func(bool) access { return n.access }
	n.Options.Enforcer = e
}

// stopProxy leaves the next monitor only what is in the state directory.
func (n *node) stopProxy() {
	n.StopMonitor()
	n.newEnforcer()
}

func (n *node) warn(pod core.PodRef, reason, message string) {
	n.Change(func() { n.events = append(n.events, pod.Name+" "+reason+": "+message) })
}

// kill leaves the process there and in the driver's list, as one that is slow to end.
func (n *node) kill(id proc.ID, pod string) (err error) {
	n.Change(func() {
		if p := n.Processes[id.PID]; p.ID != id || p.Pod != pod {
			err = errors.New("the enforcer meant another process")
			n.Error(err)
		}
		n.killed = append(n.killed, id.PID)
	})
	return err
}

func (n *node) expectKilled(within time.Duration, want ...int) {
	n.Helper()
	n.After(within)
	var got []int
	if n.Change(func() { got = slices.Clone(n.killed) }); !slices.Equal(got, want) {
		n.Fatalf("killed %v, want %v; the first card is %s", got, want, n.Shown())
	}
}

// expectSpared waits long enough for any kill, and wants the reason shown.
func (n *node) expectSpared(reason string) {
	n.Helper()
	if n.expectKilled(time.Minute); !strings.Contains(n.Shown(), reason) {
		n.Fatalf("the first card is %s, want it to say %q", n.Shown(), reason)
	}
}
