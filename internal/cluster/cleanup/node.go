package cleanup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// clean makes one round's changes to one node, and says what it did.
func (c *cleaner) clean(ctx context.Context, t target) error {
	if err := c.untaint(ctx, t); err != nil {
		return err
	}
	var p plan
	var labels, annotations []string
	err := c.cluster.EditNode(ctx, t.Name, c.DryRun, func(node *corev1.Node) (kube.NodeEdit, error) {
		if node.Annotations[summary.Annotation] != t.summaryText {
			return kube.NodeEdit{}, errRewritten
		}
		p = c.planFor(node, c.settled)
		labels = withValues(p.labels, node.Labels, nil)
		annotations = withValues(p.annotations, node.Annotations, []string{cordon.Annotation})
		return kube.NodeEdit{
			Labels:      removal(p.labels),
			Annotations: removal(p.annotations),
			Resources:   removal(slices.Concat(p.counters, p.forgotten)),
		}, nil
	})
	if err != nil {
		return err
	}
	suffix := c.DryRun.Suffix()
	c.sayOf(t.Name, "removed the labels %s"+suffix, labels)
	c.sayOf(t.Name, "removed the annotations %s"+suffix, annotations)
	c.sayOf(t.Name, "removed the resources %s"+suffix, slices.Concat(p.forgotten, p.counters))
	for _, slice := range t.slices {
		if err := c.cluster.DeleteSlice(ctx, slice, c.DryRun); err != nil {
			return err
		}
	}
	c.sayOf(t.Name, "removed the ResourceSlices %s"+suffix, t.slices)
	return c.conclude(t.Name, p)
}

// conclude says what is left on a node, and notes if it needs another round.
func (c *cleaner) conclude(node string, p plan) error {
	var doubt string
	if c.DryRun != kube.DryRunNone {
		doubt = ", unless the proxy left only seconds ago and these are its last counts"
	}
	c.sayOf(node, "left %s: a plugin has healthy devices under that name"+doubt, p.served)
	c.sayOf(node, "left %s: nothing shows that share-proxy offered it; if it did, name it with --resource", p.unclaimed)
	c.sayOf(node, "waiting for the kubelet to forget %s, which it does 5 minutes after the proxy has left", p.remembered)
	switch {
	case p.last() && p.unclaimed != nil:
		c.say(node, "cleaned, unless a name that was left is share-proxy's"+c.DryRun.Suffix())
	case p.last():
		c.say(node, "cleaned"+c.DryRun.Suffix())
	case p.notReady && len(p.remembered)+len(p.unsettled) > 0:
		return fmt.Errorf("it is not Ready, so its counts of %s stay as they were; run cleanup again when it is back, or delete the Node",
			strings.Join(slices.Concat(p.remembered, p.unsettled), ", "))
	default:
		c.unfinished[node] = slices.Concat(p.remembered, p.forgotten, p.unsettled)
	}
	return nil
}

// sayOf puts the items in place of the %s in format. Without items it says nothing.
func (c *cleaner) sayOf(node, format string, items []string) {
	if len(items) > 0 {
		c.say(node, fmt.Sprintf(format, term.Some(items, 6)))
	}
}

// say prints a line about a node, unless an earlier round has.
func (c *cleaner) say(node, text string) {
	line := "node/" + node + ": " + text
	if !c.said.Has(line) {
		c.said.Insert(line)
		term.Line(c.out, "%s", line)
	}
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
