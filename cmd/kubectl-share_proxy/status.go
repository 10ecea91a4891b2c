package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/fleet/kube"
	"github.com/share-proxy/share-proxy/internal/fleet/nodes"
	"github.com/share-proxy/share-proxy/internal/fleet/overview"
	"github.com/share-proxy/share-proxy/internal/fleet/term"
)

type statusOptions struct{ selector, format, proxyNamespace string }

func newStatusCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NODE]",
		Short: "Show every node's cards, load and faults, or who is on one node's cards",
		Long: `Show every node's cards, the load of each name, faults, cordons, and the largest
memory that a container can still book. That takes one list of Nodes. If you may
list the proxy's pods, it also notices a proxy that has left without saying so.

With a node, ask its proxy who is on each card. That takes the right to exec
into the proxy's pod; without it, the Node's summary is shown.`,
		Example:           "  kubectl share-proxy status -l pool=a100\n  kubectl share-proxy status gpu-1",
		Args:              takes(0, 1),
		ValidArgsFunction: c.complete(nodeNames),
	}
	var o statusOptions
	addSelectorFlag(cmd, &o.selector)
	addProxyNamespaceFlag(cmd, &o.proxyNamespace)
	addChoiceFlag(cmd, &o.format, "output", "o", "the format; wide has a row for each card", "text", "wide", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		node, err := chooseNodes(args, o.selector)
		if err != nil {
			return err
		}
		client, err := c.connect()
		if err != nil {
			return err
		}
		if node != "" {
			return o.showNode(cmd.Context(), client, node, cmd.OutOrStdout(), cmd.ErrOrStderr())
		}
		return o.showFleet(cmd.Context(), client, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

func (o statusOptions) showFleet(ctx context.Context, client *kube.Client, out, errOut io.Writer) error {
	var ours []*nodes.Node
	var seen int
	err := client.EachNode(ctx, o.selector, func(node *corev1.Node) {
		seen++
		if n := nodes.Read(node); n.State != nodes.Absent {
			ours = append(ours, &n)
		}
	})
	if err != nil {
		return err
	}
	if err := client.Verify(ctx, ours...); err != nil {
		return err
	}
	report := overview.NewReport()
	for _, n := range ours {
		report.Add(*n)
	}
	switch {
	case o.format == "json":
		return term.JSON(out, report)
	case len(report.Nodes) == 0:
		term.Line(errOut, "Found %s, and none with a label or annotation of share-proxy.", term.Count(seen, "node"))
		return nil
	case o.format == "wide":
		return write(out, report.Wide())
	}
	return write(out, report.Text())
}

func (o statusOptions) showNode(ctx context.Context, client *kube.Client, name string, out, errOut io.Writer) error {
	n, err := client.VerifiedNode(ctx, name)
	if err != nil {
		return err
	}
	report := overview.NewReport()
	report.Add(n)
	if o.format == "wide" {
		return write(out, report.Wide())
	}
	live, err := client.Status(ctx, name, o.proxyNamespace, o.format)
	if err != nil {
		term.Line(errOut, "Showing only the Node's summary, which names no pod: %v", err)
	}
	switch {
	case o.format == "json":
		report.Nodes[0].Live = live
		return term.JSON(out, report)
	case err != nil:
		return write(out, report.Wide())
	}
	if n.Unschedulable != "" {
		term.Line(errOut, "Warning: %s takes no new pod: %s", name, n.Unschedulable)
	}
	return write(out, term.Lines(string(live)))
}

func write(out io.Writer, text string) error {
	_, err := io.WriteString(out, text)
	return err
}
