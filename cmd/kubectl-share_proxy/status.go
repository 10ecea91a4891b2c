package main

import (
	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/cluster/overview"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

func newStatusCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NODE]",
		Short: "Show every node's cards, load and faults, or who is on one node's cards",
		Long: `Show every node's cards, the load of each name, faults, cordons, and the largest
memory that a container can still book. That takes one list of Nodes. If you may
list the proxy's pods, it also notices a proxy that has left without saying so,
and if you may read their ConfigMap, it marks the nodes that run an older config.
If the install selects no node, it gives the label to set. It names each taint
that keeps a node for a waiting pod, with its deadline.

With a node, ask its proxy who is on each card. That takes the right to exec
into the proxy's pod; without it, the Node's summary is shown.`,
		Example:           "  kubectl share-proxy status -l pool=a100\n  kubectl share-proxy status gpu-1",
		Args:              takes(0, 1),
		ValidArgsFunction: c.complete(nodeNames),
	}
	var o overview.Options
	addSelectorFlag(cmd, &o.Selector)
	addProxyNamespaceFlag(cmd, &o.ProxyNamespace)
	addChoiceFlag(cmd, &o.Format, "output", "o", "the format; wide has a row for each card", term.FormatText, term.FormatWide, term.FormatJSON, term.FormatYAML)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		o.Node, err = chooseNodes(args, o.Selector)
		if err != nil {
			return err
		}
		client, err := c.connect()
		if err != nil {
			return err
		}
		return overview.Run(cmd.Context(), client, o, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}
