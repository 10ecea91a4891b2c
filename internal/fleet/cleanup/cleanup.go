// Package cleanup is the command cleanup, which removes what an uninstalled proxy has left on Nodes.
//
// The kubelet goes on counting a plugin's name for five minutes after the plugin has left, and then
// writes a capacity of 0 once. So a cleanup works in rounds, until a name stays away.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/fleet/kube"
	"github.com/share-proxy/share-proxy/internal/fleet/nodes"
	"github.com/share-proxy/share-proxy/internal/fleet/term"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// roundInterval is a little longer than the kubelet takes to correct the Node's status.
const roundInterval = 12 * time.Second

// Cluster is the part of [kube.Client] that a cleanup uses.
type Cluster interface {
	Node(ctx context.Context, name string) (*corev1.Node, error)
	EachNode(ctx context.Context, selector string, visit func(*corev1.Node)) error
	EditNode(ctx context.Context, name string, dryRun kube.DryRun, decide func(*corev1.Node) (kube.NodeEdit, error)) error
	Proxies(ctx context.Context) (map[string]string, error)
	PodsOn(ctx context.Context, node string) ([]corev1.Pod, error)
	Slices(ctx context.Context) (map[string][]string, error)
	DeleteSlice(ctx context.Context, name string, dryRun kube.DryRun) error
}

// Options choose one Node by name, or else all that match the selector.
type Options struct {
	Node, Selector string
	// Resources are names of the proxy that its last summary lacks. Keep are keys and names to leave alone.
	Resources, Keep []string
	// Timeout ends the waiting for the kubelet. With 0 there is one round.
	Timeout time.Duration
	DryRun  kube.DryRun
	// Force also cleans a node whose summary is current, if no pod of the proxy is found there.
	Force bool
	// Confirm, if set, is asked before the first change. Its error ends the cleanup.
	Confirm func(nodes []string) error
}

// AllNodes reports whether neither a name nor a selector narrows the choice.
func (o Options) AllNodes() bool { return o.Node == "" && o.Selector == "" }

// cleaner is the state of one cleanup.
type cleaner struct {
	Options
	cluster Cluster
	out     io.Writer
	// said keeps later rounds from repeating a line.
	said map[string]bool
	// unfinished has the nodes that need another round, with the names that they wait for.
	unfinished map[string][]string
	failures   []string
	// settled is set after the first round. A dry run shows what that one would do.
	settled bool
}

// Run cleans every chosen Node that it can, and then reports the others.
func Run(ctx context.Context, cluster Cluster, o Options, out io.Writer) error {
	c := cleaner{Options: o, cluster: cluster, out: out, said: map[string]bool{}, unfinished: map[string][]string{}}
	for start, first := time.Now(), true; ; first = false {
		c.settled = !first || o.DryRun != kube.DryRunNone
		if err := c.round(ctx, first); err != nil {
			return err
		}
		if len(c.unfinished) == 0 || o.DryRun != kube.DryRunNone {
			break
		}
		if time.Since(start)+roundInterval > o.Timeout || !wait.Sleep(ctx, roundInterval) {
			for node, names := range c.unfinished {
				c.failures = append(c.failures, fmt.Sprintf("node/%s is not clean yet: the kubelet may still count %s; "+
					"run cleanup again, with --keep for a name that another plugin has now", node, strings.Join(names, ", ")))
			}
			break
		}
	}
	if len(c.said)+len(c.failures) == 0 {
		term.Line(out, "No chosen node has a trace of share-proxy.")
	}
	return c.failure()
}

func (c *cleaner) failure() error {
	const most = 10
	if slices.Sort(c.failures); len(c.failures) > most {
		c.failures = append(c.failures[:most], "and "+term.Count(len(c.failures)-most, "more node"))
	}
	if len(c.failures) == 0 {
		return nil
	}
	return errors.New(strings.Join(c.failures, "\n"))
}

// round looks for proxies each time, since one can have come back.
func (c *cleaner) round(ctx context.Context, first bool) error {
	due, err := c.due(ctx, first)
	if err != nil {
		return err
	}
	clear(c.unfinished)
	var left []target
	var names []string
	for _, t := range due {
		if err := c.checkLeft(ctx, t); err != nil {
			c.failures = append(c.failures, err.Error())
			continue
		}
		left = append(left, t)
		names = append(names, t.Name)
	}
	// The other nodes of a live install may only be between two of its pods, and need their labels and cordon.
	if first && len(left) < len(due) && c.AllNodes() {
		return nil
	}
	if first && len(left) > 0 && c.Confirm != nil {
		if err := c.Confirm(names); err != nil {
			return err
		}
		// The answer can take any time, so the nodes are looked at again.
		c.Confirm = nil
		c.failures = nil
		return c.round(ctx, first)
	}
	for _, t := range left {
		if err := c.clean(ctx, t); err != nil {
			c.failures = append(c.failures, fmt.Sprintf("node/%s: %v", t.Name, err))
		}
	}
	return nil
}

// due returns the chosen nodes that have a trace of the proxy, and after the first round those that are unfinished.
func (c *cleaner) due(ctx context.Context, first bool) (due []target, err error) {
	proxies, proxiesErr := c.cluster.Proxies(ctx)
	published, slicesErr := c.cluster.Slices(ctx)
	if err := errors.Join(proxiesErr, slicesErr); err != nil {
		return nil, err
	}
	consider := func(node *corev1.Node) {
		p := c.planFor(node, c.settled)
		if c.unfinished[node.Name] != nil || first && (p.removes() || !p.last() || proxies[node.Name] != "" || published[node.Name] != nil) {
			due = append(due, target{
				Node: nodes.Read(node), summaryText: node.Annotations[summary.Annotation], labelledPod: proxies[node.Name], slices: published[node.Name],
			})
		}
	}
	if c.Node == "" {
		err := c.cluster.EachNode(ctx, c.Selector, consider)
		return due, err
	}
	node, err := c.cluster.Node(ctx, c.Node)
	if err != nil {
		return nil, err
	}
	consider(node)
	return due, nil
}

func (c *cleaner) clean(ctx context.Context, t target) error {
	name := t.Name
	var p plan
	var labels, annotations []string
	err := c.cluster.EditNode(ctx, name, c.DryRun, func(node *corev1.Node) (kube.NodeEdit, error) {
		if node.Annotations[summary.Annotation] != t.summaryText {
			return kube.NodeEdit{}, errRewritten
		}
		p = c.planFor(node, c.settled)
		labels, annotations = withValues(p.labels, node.Labels, nil), withValues(p.annotations, node.Annotations, []string{cordon.Annotation})
		return kube.NodeEdit{Labels: removal(p.labels), Annotations: removal(p.annotations), Resources: removal(slices.Concat(p.counters, p.forgotten))}, nil
	})
	if err != nil {
		return err
	}
	say := func(format string, items []string, suffix string) {
		if line := fmt.Sprintf("node/%s: "+format+suffix, name, term.Some(items, 6)); len(items) > 0 && !c.said[line] {
			c.said[line] = true
			term.Line(c.out, "%s", line)
		}
	}
	say("removed the labels %s", labels, c.DryRun.Suffix())
	say("removed the annotations %s", annotations, c.DryRun.Suffix())
	say("removed the resources %s", slices.Concat(p.forgotten, p.counters), c.DryRun.Suffix())
	for _, slice := range t.slices {
		if err := c.cluster.DeleteSlice(ctx, slice, c.DryRun); err != nil {
			return err
		}
	}
	say("removed the ResourceSlices %s", t.slices, c.DryRun.Suffix())
	var doubt string
	if c.DryRun != kube.DryRunNone {
		doubt = ", unless the proxy left only seconds ago and these are its last counts"
	}
	say("left %s: a plugin has healthy devices under that name", p.served, doubt)
	say("left %s: nothing shows that share-proxy offered it; if it did, name it with --resource", p.unclaimed, "")
	say("waiting for the kubelet to forget %s, which it does 5 minutes after the proxy has left", p.remembered, "")
	switch {
	case p.last() && p.unclaimed != nil:
		say("%s", []string{"cleaned, unless a name that was left is share-proxy's"}, c.DryRun.Suffix())
	case p.last():
		say("%s", []string{"cleaned"}, c.DryRun.Suffix())
	case p.notReady && len(p.remembered)+len(p.unsettled) > 0:
		return fmt.Errorf("it is not Ready, so its counts of %s stay as they were; run cleanup again when it is back, or delete the Node",
			strings.Join(slices.Concat(p.remembered, p.unsettled), ", "))
	default:
		c.unfinished[name] = slices.Concat(p.remembered, p.forgotten, p.unsettled)
	}
	return nil
}

// withValues shows the values of the chosen keys, or of all, so that an admin can set them again.
func withValues(keys []string, values map[string]string, chosen []string) (shown []string) {
	var bare []string
	for _, key := range keys {
		if chosen == nil || slices.Contains(chosen, key) {
			shown = append(shown, fmt.Sprintf("%s=%.400s", key, values[key]))
		} else {
			bare = append(bare, key)
		}
	}
	return append(shown, bare...)
}

func removal(keys []string) kube.Changes {
	changes := kube.Changes{}
	for _, key := range keys {
		changes[key] = nil
	}
	return changes
}
