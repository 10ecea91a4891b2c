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
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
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
	said sets.Set[string]
	// unfinished has the nodes that need another round, with the names that they wait for.
	unfinished map[string][]string
	failures   []string
	// settled is set once the kubelet has had a round's time to correct its counts. A dry run assumes that it has.
	settled bool
}

// Run cleans every chosen Node that it can, and then reports the others.
func Run(ctx context.Context, cluster Cluster, o Options, out io.Writer) error {
	c := cleaner{
		Options:    o,
		cluster:    cluster,
		out:        out,
		said:       sets.New[string](),
		unfinished: map[string][]string{},
	}
	start := time.Now()
	for first := true; ; first = false {
		c.settled = !first || o.DryRun != kube.DryRunNone
		if err := c.round(ctx, first); err != nil {
			return err
		}
		if len(c.unfinished) == 0 || o.DryRun != kube.DryRunNone {
			break
		}
		if !c.awaitNextRound(ctx, start) {
			c.giveUp()
			break
		}
	}
	if len(c.said)+len(c.failures) == 0 {
		term.Line(out, "No chosen node has a trace of share-proxy.")
	}
	return c.failure()
}

// awaitNextRound returns false if the time does not allow for one.
func (c *cleaner) awaitNextRound(ctx context.Context, start time.Time) bool {
	if time.Since(start)+roundInterval > c.Timeout {
		return false
	}
	return wait.Sleep(ctx, roundInterval)
}

// giveUp counts the unfinished nodes as failures.
func (c *cleaner) giveUp() {
	for node, names := range c.unfinished {
		c.failures = append(c.failures, fmt.Sprintf("node/%s is not clean yet: the kubelet may still count %s; "+
			"run cleanup again, with --keep for a name that another plugin has now", node, strings.Join(names, ", ")))
	}
}

func (c *cleaner) failure() error {
	const most = 10
	slices.Sort(c.failures)
	if len(c.failures) > most {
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
			c.pointToMakeRoom(t)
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
		hasTrace := p.removes() || !p.last() || proxies[node.Name] != "" || published[node.Name] != nil
		if c.unfinished[node.Name] != nil || (first && hasTrace) {
			due = append(due, target{
				Node:        nodes.Read(node),
				summaryText: node.Annotations[summary.Annotation],
				labelledPod: proxies[node.Name],
				slices:      published[node.Name],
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
