package overview

import (
	"context"
	"io"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// Cluster is the part of kube.Client that status uses.
type Cluster interface {
	EachNode(ctx context.Context, selector string, visit func(*corev1.Node)) error
	Verify(ctx context.Context, all ...*nodes.Node) error
	VerifiedNode(ctx context.Context, name string) (nodes.Node, error)
	ReadConfigs(ctx context.Context, all ...*nodes.Node) error
	ProxyDaemonSets(ctx context.Context, namespace string) ([]appsv1.DaemonSet, error)
	Status(ctx context.Context, node, namespace string, format term.Format) ([]byte, error)
}

// Options choose one Node by name, or else all that match the selector.
type Options struct {
	Node, Selector string
	ProxyNamespace string
	Format         term.Format
}

// Run prints the status of the chosen nodes.
func Run(ctx context.Context, cluster Cluster, o Options, out, errOut io.Writer) error {
	if o.Node != "" {
		return o.showNode(ctx, cluster, out, errOut)
	}
	return o.showFleet(ctx, cluster, out, errOut)
}

func (o Options) showFleet(ctx context.Context, cluster Cluster, out, errOut io.Writer) error {
	var ours []*nodes.Node
	var seen int
	err := cluster.EachNode(ctx, o.Selector, func(node *corev1.Node) {
		seen++
		if n := nodes.Read(node); n.State != nodes.Absent || n.Reservation.Present {
			ours = append(ours, &n)
		}
	})
	if err != nil {
		return err
	}
	if err := cluster.Verify(ctx, ours...); err != nil {
		return err
	}
	if err := cluster.ReadConfigs(ctx, ours...); err != nil {
		return err
	}
	report := NewReport()
	for _, n := range ours {
		report.Add(*n)
	}
	lines, err := explainInstalls(ctx, cluster, o.ProxyNamespace, o.Selector == "" && allIdle(ours))
	if err != nil {
		return err
	}
	report.Attention = append(report.Attention, lines...)
	if o.Selector == "" && allStopped(ours) {
		report.Attention = append(report.Attention, "every proxy has gone; if share-proxy is uninstalled, kubectl share-proxy cleanup removes what it has left on the Nodes")
	}
	switch {
	case o.Format.IsData():
		return term.Data(out, o.Format, report)
	case len(report.Nodes) == 0:
		term.Line(errOut, "Found %s, and none with a label or annotation of share-proxy.", term.Count(seen, "node"))
		return term.Write(out, report.attention())
	case o.Format == term.FormatWide:
		return term.Write(out, report.Wide())
	}
	return term.Write(out, report.Text())
}

// allStopped reports whether there were proxies, and each has left.
func allStopped(ours []*nodes.Node) bool {
	return len(ours) > 0 && !slices.ContainsFunc(ours, func(n *nodes.Node) bool { return !n.Summary.Stopped })
}

// showNode prints the proxy's own status, or the Node's summary if the proxy cannot be asked.
func (o Options) showNode(ctx context.Context, cluster Cluster, out, errOut io.Writer) error {
	n, err := cluster.VerifiedNode(ctx, o.Node)
	if err != nil {
		return err
	}
	if err := cluster.ReadConfigs(ctx, &n); err != nil {
		return err
	}
	report := NewReport()
	report.Add(n)
	if o.Format == term.FormatWide {
		return term.Write(out, report.Wide())
	}
	liveFormat := term.FormatText
	if o.Format.IsData() {
		liveFormat = term.FormatJSON
	}
	live, err := cluster.Status(ctx, o.Node, o.ProxyNamespace, liveFormat)
	if err != nil {
		term.Line(errOut, "Showing only the Node's summary, which names no pod: %v", err)
	}
	switch {
	case o.Format.IsData():
		report.Nodes[0].Live = live
		return term.Data(out, o.Format, report)
	case err != nil:
		return term.Write(out, report.Wide())
	}
	if n.Unschedulable != "" {
		term.Line(errOut, "Warning: %s takes no new pod: %s", o.Node, n.Unschedulable)
	}
	if n.RunsOlderConfig() {
		term.Line(errOut, "Warning: %s: %s", o.Node, olderConfig(n))
	}
	text := string(live)
	if n.State == nodes.Current && n.Summary.ConfigRevision != "" {
		text += "\nConfig revision: " + n.Summary.ConfigRevision + "\n"
	}
	return term.Write(out, term.Lines(text)+term.Section(attentionTitle, report.Nodes[0].Reservation.attention()))
}
