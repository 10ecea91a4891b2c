package overview

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// Cluster is the part of kube.Client that status uses.
type Cluster interface {
	EachNode(ctx context.Context, selector string, visit func(*corev1.Node)) error
	Verify(ctx context.Context, all ...*nodes.Node) error
	VerifiedNode(ctx context.Context, name string) (nodes.Node, error)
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
		if n := nodes.Read(node); n.State != nodes.Absent {
			ours = append(ours, &n)
		}
	})
	if err != nil {
		return err
	}
	if err := cluster.Verify(ctx, ours...); err != nil {
		return err
	}
	report := NewReport()
	for _, n := range ours {
		report.Add(*n)
	}
	switch {
	case o.Format == term.FormatJSON:
		return term.Data(out, o.Format, report)
	case len(report.Nodes) == 0:
		term.Line(errOut, "Found %s, and none with a label or annotation of share-proxy.", term.Count(seen, "node"))
		return nil
	case o.Format == term.FormatWide:
		return term.Write(out, report.Wide())
	}
	return term.Write(out, report.Text())
}

// showNode prints the proxy's own status, or the Node's summary if the proxy cannot be asked.
func (o Options) showNode(ctx context.Context, cluster Cluster, out, errOut io.Writer) error {
	n, err := cluster.VerifiedNode(ctx, o.Node)
	if err != nil {
		return err
	}
	report := NewReport()
	report.Add(n)
	if o.Format == term.FormatWide {
		return term.Write(out, report.Wide())
	}
	live, err := cluster.Status(ctx, o.Node, o.ProxyNamespace, o.Format)
	if err != nil {
		term.Line(errOut, "Showing only the Node's summary, which names no pod: %v", err)
	}
	switch {
	case o.Format == term.FormatJSON:
		report.Nodes[0].Live = live
		return term.Data(out, o.Format, report)
	case err != nil:
		return term.Write(out, report.Wide())
	}
	if n.Unschedulable != "" {
		term.Line(errOut, "Warning: %s takes no new pod: %s", o.Node, n.Unschedulable)
	}
	return term.Write(out, term.Lines(string(live)))
}
