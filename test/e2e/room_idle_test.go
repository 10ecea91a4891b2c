package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

const (
	notebookNamespace = "default"
	// idleLimit is short, so that a notebook can be evicted soon after its warning.
	idleLimit = 2 * time.Second
)

// notebooks are one front end's. Each has a card to itself, and does no work on it.
type notebooks struct {
	// These are on the first node. The driver does not list the processes of the last one's card.
	idle, resuming, unknown cluster.Pod
	// unwatched is on the second node, whose proxy will hang.
	unwatched cluster.Pod
}

func notebookOn(n *cluster.Node, namespace, name string) app {
	return app{namespace: namespace, name: name, limits: cluster.Counts{notebookGPU: 1}, selector: onNode(n)}
}

func openNotebooks(t *testing.T, both []frontEnd) map[frontEnd]notebooks {
	t.Helper()
	optIn(both[0].first, notebookNamespace, api.EvictIdleAfterKey, idleLimit.String())
	open := func(n *cluster.Node, name string) cluster.Pod {
		return notebookOn(n, notebookNamespace, name).create(t, n)
	}
	opened := map[frontEnd]notebooks{}
	for _, f := range both {
		opened[f] = notebooks{idle: open(f.first, "idle"), resuming: open(f.first, "resuming"), unknown: open(f.first, "unknown"), unwatched: open(f.second, "unwatched")}
	}
	for _, f := range both {
		card := f.first.Card(f.first.AwaitRunning(opened[f].unknown))
		f.first.ChangeGPUs(func(gpus *fakenvml.Config) {
			gpus.Cards[slices.IndexFunc(gpus.Cards, func(c fakenvml.Card) bool { return c.UUID == card })].ProcessesFail = true
		})
	}
	return opened
}

// awaitNotice waits until the pod has been warned, and could be evicted by now.
func awaitNotice(n *cluster.Node, pod cluster.Pod) {
	n.AwaitPodEvent(pod, api.ReasonIdle, api.EvictIdleAfterKey)
	since, _ := awaitAnnotation(n, pod, isIdle).IdleSince()
	n.Await("the notice of "+pod.Metadata.Name, func() error {
		text := n.Refresh(pod).Metadata.Annotations[reservation.WarningAnnotation]
		if at := reservation.WarnedAt(text, types.UID(pod.Metadata.UID), since); at.IsZero() || time.Since(at) < idleLimit {
			return fmt.Errorf("its warning is %q", text)
		}
		return nil
	})
}

// resumeWork has the driver show work by a process of the pod.
func resumeWork(n *cluster.Node, pod cluster.Pod) {
	n.UseGPU(n.Card(pod), fakenvml.Process{PID: n.Spawn(pod).PID, MiB: 1024, Busy: 50})
}

// awaitNoVictims waits until the command finds no plan, and does not put that down to cards whose pods are not known yet.
func awaitNoVictims(n *cluster.Node, pod cluster.Pod) {
	n.Await("no pod to be evictable", func() error {
		out, _ := n.Plugin().Try(strings.Fields(makeRoomFor(pod) + " --dry-run")...) // it fails for want of a plan
		if !strings.HasSuffix(out, "no evictions that are allowed would make it fit\n") {
			return errors.New(out)
		}
		return nil
	})
}

func checkIdleness(t *testing.T, both []frontEnd, opened map[frontEnd]notebooks) {
	proxies := map[frontEnd]cluster.Pod{}
	for _, f := range both {
		awaitNotice(f.second, opened[f].unwatched)
		proxies[f] = f.second.AwaitProxy()
		f.second.Signal(proxies[f], cluster.ProxyContainer, "STOP")
		awaitNotice(f.first, opened[f].resuming)
		resumeWork(f.first, opened[f].resuming)
	}
	for _, f := range both {
		awaitNotice(f.first, opened[f].idle)
	}
	expectNoPlanSoFar(t, both)
	for _, f := range both {
		expectNotEvicted(t, f.first, opened[f].idle)
		awaitAnnotation(f.first, opened[f].resuming, func(p podstatus.Pod) bool { return !isIdle(p) })
		f.second.Await("the proxy not to be Ready", func() error {
			if f.second.Refresh(proxies[f]).Ready() {
				return errors.New("it is")
			}
			return nil
		})
	}

	// Three pods wait for four notebooks, and only one of those may go.
	waiting := map[frontEnd][]cluster.Pod{}
	for _, f := range both {
		for _, n := range []*cluster.Node{f.first, f.first, f.second} {
			waiting[f] = append(waiting[f], notebookOn(n, waiterNamespace, "next-via-"+f.label).create(t, n))
		}
	}
	for _, f := range both {
		winner := notebookOn(f.first, waiterNamespace, "next-via-"+f.label).awaitRunning(f.first, 1)[0]
		awaitUnreserved(t, f.first)
		expectEvictedFor(t, f.first, winner, reservation.Idle, opened[f].idle)
		waiting[f] = slices.DeleteFunc(waiting[f], func(p cluster.Pod) bool { return p.Metadata.UID == winner.Metadata.UID })
	}
	for _, f := range both {
		for _, pod := range waiting[f] {
			awaitNoVictims(f.first, pod)
		}
	}
	expectNoPlanSoFar(t, both)
	for _, f := range both {
		expectNotEvicted(t, f.first, opened[f].resuming, opened[f].unknown, opened[f].unwatched)
		if f.first.CountPodEvents(opened[f].unknown, api.ReasonIdle) > 0 {
			t.Error("a notebook whose idleness is unknown was warned")
		}
		// Only the proxy's readiness has spared this one.
		awaitAnnotation(f.second, opened[f].unwatched, isIdle)
	}
}
