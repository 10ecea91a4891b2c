package cordoning

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// Cluster is the part of [kube.Client] that a cordon uses.
type Cluster interface {
	VerifiedNode(ctx context.Context, name string) (nodes.Node, error)
	Report(ctx context.Context, node, namespace string) (status.Report, error)
	EditNode(ctx context.Context, name string, dryRun kube.DryRun, decide func(*corev1.Node) (kube.NodeEdit, error)) error
}

// Target is the cards that a command is about.
type Target struct {
	Node string
	// Card is an index, an ID or a PCI address. If it is empty, all the node's cards are meant.
	Card string
	// ProxyNamespace is where the proxy's pod is. If it is empty, all namespaces are searched.
	ProxyNamespace string
	DryRun         kube.DryRun
}

// IsWholeNode reports whether all the node's cards are meant.
func (t Target) IsWholeNode() bool { return t.Card == "" }

// RunCordon is the command cordon. It warns if nothing shows that a proxy will obey.
func RunCordon(ctx context.Context, cluster Cluster, t Target, out, errOut io.Writer) error {
	if _, _, err := Cordon(ctx, cluster, t, out, errOut); err != nil {
		return err
	}
	n, err := cluster.VerifiedNode(ctx, t.Node)
	if err == nil && n.State != nodes.Current {
		term.Line(errOut, "Warning: the summary of %s is %s, so nothing shows that a proxy obeys the cordon; "+
			"see kubectl share-proxy status %[1]s", t.Node, n.State)
	}
	return nil
}

// Cordon adds the cards to the Node's cordon, in one write. It also returns the entries that the cordon had before.
func Cordon(ctx context.Context, cluster Cluster, t Target, out, errOut io.Writer) (cards []Card, before []string, err error) {
	entries, devices, err := t.resolve(ctx, cluster)
	if err != nil {
		return nil, nil, err
	}
	before, _, err = t.edit(ctx, cluster, func(before []string) ([]string, error) { return Add(before, entries...), nil })
	if err != nil {
		return nil, nil, err
	}
	cards = cardsOf(entries, before, devices)
	for _, card := range cards {
		t.printResult(out, card.ID, "cordoned", !card.AlreadyCordoned)
	}
	isRepeat := sets.New(before...).Equal(sets.New(entries...))
	if t.IsWholeNode() && len(before) > 0 && !isRepeat {
		term.Line(errOut, "Warning: the cordon already had %s, which uncordon %s would lift too; if a card is to stay out, uncordon the others one by one",
			strings.Join(before, ", "), t.Node)
	}
	return cards, before, nil
}

// resolve returns the entries that stand for the target, and all the node's devices.
func (t Target) resolve(ctx context.Context, cluster Cluster) (entries []string, devices []cordon.Device, err error) {
	if t.IsWholeNode() {
		devices, err = t.allDevices(ctx, cluster)
		if err != nil {
			return nil, nil, err
		}
		entries, err = resolveAll(devices)
		return entries, devices, err
	}
	devices, doubt := t.devices(ctx, cluster)
	entry, err := Resolve(t.Card, devices)
	switch {
	case err == nil:
		return []string{entry}, devices, nil
	case len(devices) == 0 && doubt != nil: // with no devices known, only the doubt helps
		return nil, nil, doubt
	}
	return nil, nil, errors.Join(err, doubt)
}

// RunUncordon is the command uncordon. It also takes an entry of the cordon that names no card.
func RunUncordon(ctx context.Context, cluster Cluster, t Target, out io.Writer) error {
	if t.IsWholeNode() {
		return t.uncordonAll(ctx, cluster, out)
	}
	devices, doubt := t.devices(ctx, cluster)
	shown, err := Resolve(t.Card, devices)
	if err != nil {
		shown = t.Card
	}
	_, changed, err := t.edit(ctx, cluster, func(entries []string) ([]string, error) {
		kept, err := Remove(entries, t.Card, devices)
		if err != nil {
			return nil, errors.Join(err, doubt)
		}
		return kept, nil
	})
	if err != nil {
		return err
	}
	t.printResult(out, shown, "uncordoned", changed)
	return nil
}

// uncordonAll names each entry that it lifts, since an admin may have made some of them for a repair.
func (t Target) uncordonAll(ctx context.Context, cluster Cluster, out io.Writer) error {
	lifted, changed, err := t.edit(ctx, cluster, func([]string) ([]string, error) { return nil, nil })
	if err != nil {
		return err
	}
	if !changed {
		term.Line(out, "no card of node/%s is cordoned%s", t.Node, t.DryRun.Suffix())
	}
	for _, entry := range lifted {
		t.printResult(out, entry, "uncordoned", true)
	}
	return nil
}

// allDevices asks the proxy first, because nothing would show that a summary lags behind a new card.
// If the proxy cannot be asked, a summary will do unless it is known to lack cards.
func (t Target) allDevices(ctx context.Context, cluster Cluster) ([]cordon.Device, error) {
	n, err := cluster.VerifiedNode(ctx, t.Node)
	if err != nil {
		return nil, err
	}
	report, err := cluster.Report(ctx, t.Node, t.ProxyNamespace)
	switch {
	case n.State == nodes.Current && n.NoGPU() && len(report.Devices) == 0:
		return nil, fmt.Errorf("%s has no GPU for this install's plugins", t.Node)
	case err == nil:
		return OfReport(report), nil
	case n.Summary.Omitted > 0:
		return nil, fmt.Errorf("the summary of %s leaves out %s, and the proxy cannot be asked: %w", t.Node, term.Count(n.Summary.Omitted, "device"), err)
	case len(n.Summary.Cards) == 0:
		return nil, fmt.Errorf("the summary of %s is %s and shows no card, and the proxy cannot be asked: %w", t.Node, n.State, err)
	}
	return OfSummary(n.Summary), nil
}

// devices come from the summary if that is current, complete and has the card, and otherwise from the proxy.
// If the proxy cannot be asked, they are the summary's after all, and doubt says why they may be wrong.
func (t Target) devices(ctx context.Context, cluster Cluster) (devices []cordon.Device, doubt error) {
	n, err := cluster.VerifiedNode(ctx, t.Node)
	if err != nil {
		return nil, err
	}
	devices = OfSummary(n.Summary)
	if n.State == nodes.Current && n.Summary.Omitted == 0 && len(cordon.Match(t.Card, devices)) > 0 {
		return devices, nil
	}
	report, err := cluster.Report(ctx, t.Node, t.ProxyNamespace)
	if err == nil {
		return OfReport(report), nil
	}
	if n.State == nodes.Current {
		return devices, fmt.Errorf("the Node's summary may be behind or incomplete, and the proxy cannot be asked: %w", err)
	}
	// A stale summary still has the right IDs, but the indexes can have shifted.
	for i := range devices {
		devices[i].Index = nil
	}
	return devices, fmt.Errorf("the summary of %s is %s, so no index is known, and the proxy cannot be asked: %w", t.Node, n.State, err)
}

// edit applies change to the entries of the cordon, and returns those that it had. The annotation goes with its last entry.
func (t Target) edit(ctx context.Context, cluster Cluster, change func([]string) ([]string, error)) (before []string, changed bool, err error) {
	err = cluster.EditNode(ctx, t.Node, t.DryRun, func(node *corev1.Node) (kube.NodeEdit, error) {
		before = cordon.Split(node.Annotations[cordon.Annotation])
		after, err := change(before)
		if err != nil {
			return kube.NodeEdit{}, err
		}
		changed = !slices.Equal(before, after)
		if !changed {
			return kube.NodeEdit{}, nil
		}
		var value *string
		if len(after) > 0 {
			value = new(strings.Join(after, ","))
		}
		return kube.NodeEdit{Annotations: kube.Changes{cordon.Annotation: value}}, nil
	})
	return before, changed, err
}

func (t Target) printResult(out io.Writer, card, state string, changed bool) {
	if !changed {
		state = "already " + state
	}
	term.Line(out, "card %s of node/%s %s%s", card, t.Node, state, t.DryRun.Suffix())
}
