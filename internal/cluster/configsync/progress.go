package configsync

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// progress says how far a node has come. In the log, the names of such nodes take the place of %s.
type progress string

const (
	done  progress = "The config runs on %s."
	noGPU progress = "No GPU: %s."

	// These two are worth waiting for.
	behind   progress = "Not confirmed yet: %s. It takes about a minute, unless kubectl share-proxy status NODE shows a problem."
	starting progress = "Still starting: the proxy on %s, which then reads the config."

	down       progress = "Not Ready: %s. A node gets the config when it is back."
	factsOff   progress = "Sent, but not confirmed, since node.facts is off: %s."
	olderImage progress = "Sent, but not confirmed by an older image: %s."
	notRunning progress = "Not running: the proxy on %s. kubectl describe pod says why."
	noCards    progress = "Cards not known: %s. See kubectl share-proxy status NODE."
)

func (p progress) awaited() bool { return p == behind || p == starting }

// target is what the nodes are to reach.
type target struct {
	revision string
	// facts is unset if the config lets no proxy write a summary.
	facts bool
	// patience is how long a pod may take to start. One that is older will not do so just because we wait.
	patience time.Duration
}

func (t target) judge(p proxy) progress {
	s := p.node.Summary
	confirmed := s.ConfigRevision == t.revision
	readable := p.node.State == nodes.Current || p.node.State == nodes.Stale
	fromThisPod := readable && !s.Stopped && (s.Pod == nil || s.Pod.UID == p.pod.uid)
	// A plugin that is not deployed with the proxy may come much later.
	cardsMayCome := !p.pod.standalone || !p.pod.running || p.pod.ready
	switch {
	case !p.node.Ready:
		return down
	case confirmed && describesCards(s):
		return done
	case confirmed && p.node.NoGPU():
		return noGPU
	case p.pod.running && !t.facts:
		return factsOff
	case p.pod.running && fromThisPod && s.ConfigRevision == "":
		return olderImage
	case p.pod.running && !confirmed:
		return behind
	case !p.pod.backingOff && cardsMayCome && p.readAt.Sub(p.pod.changed) < t.patience:
		return starting
	case p.pod.running:
		return noCards
	}
	return notRunning
}

// describesCards reports whether a summary has all of its node's cards, with the sizes that the config needs.
func describesCards(s summary.Node) bool {
	lacksSize := func(c summary.Card) bool { return c.Withheld && c.MemoryMiB == 0 }
	return len(s.Cards) > 0 && s.Omitted == 0 && !slices.ContainsFunc(s.Cards, lacksSize)
}

// tracker follows the nodes over several reads. A node that was once not worth waiting for never is again,
// or a rolling update would keep the Job waiting for one node after another.
type tracker struct {
	target
	progress map[string]progress
	// fleet has each node as it was when its progress was last noted.
	fleet fleet
}

func newTracker(t target) *tracker {
	return &tracker{target: t, progress: map[string]progress{}, fleet: fleet{proxies: map[string]proxy{}}}
}

// update takes in a read, and returns the proxies in it that are worth waiting for.
func (t *tracker) update(latest fleet) (awaited []proxy) {
	known := t.fleet.proxies
	t.fleet = latest
	t.fleet.proxies = known
	for name, p := range latest.proxies {
		earlier, seen := t.progress[name]
		current := t.judge(p)
		if seen && !earlier.awaited() && current != done {
			continue
		}
		t.progress[name] = current
		known[name] = p
		if current.awaited() {
			awaited = append(awaited, p)
		}
	}
	return awaited
}

// report has a line for the whole fleet, and one for each reason why nodes do not offer cards under the config.
func (t *tracker) report(took time.Duration) []string {
	f := t.fleet
	if f.desired == 0 && len(f.proxies) == 0 {
		return []string{fmt.Sprintf("No node is selected, so no proxy runs. A node must match the nodeSelector (%s), "+
			"the affinity and the tolerations.", f.selector)}
	}
	names := map[progress][]string{}
	for name, p := range t.progress {
		names[p] = append(names[p], name)
	}
	confirmed := len(names[done]) + len(names[noGPU]) + len(names[noCards])
	lines := []string{fmt.Sprintf("The config %s runs on %d of %d nodes, after %.1f s.",
		t.revision, confirmed, len(f.proxies)+f.missing(), took.Seconds())}
	delete(names, done)
	for _, p := range slices.Sorted(maps.Keys(names)) {
		lines = append(lines, fmt.Sprintf(string(p), listSome(names[p])))
	}
	if f.missing() > 0 {
		lines = append(lines, fmt.Sprintf("Nodes without a pod: %d. kubectl describe daemonset says why; "+
			"the namespace needs the Pod Security level privileged.", f.missing()))
	}
	return lines
}

// listSome keeps a line short on a large cluster.
func listSome(names []string) string {
	const most = 10
	names = slices.Sorted(slices.Values(names))
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
