package main

import (
	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/cluster/cordoning"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
)

func newCordonCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cordon NODE [CARD]",
		Short: "Keep new pods off one card, or off all of a node's",
		Long: `Keep new pods off one card, until uncordon. Its pods run on.
CARD is an index, an ID or a PCI address, as status -o wide shows them.

Without CARD, cordon every device that the proxy lists, even a network card that
only passes through it. Pods that need none of them can still run there.`,
		Example: "  kubectl share-proxy cordon gpu-1 3\n  kubectl share-proxy cordon gpu-1",
	}
	return aboutACard(c, cmd, func(client *kube.Client, t cordoning.Target) error {
		return cordoning.RunCordon(cmd.Context(), client, t, cmd.OutOrStdout(), cmd.ErrOrStderr())
	})
}

func newUncordonCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uncordon NODE [CARD]",
		Short: "Put one cordoned card back into service, or all of a node's",
		Long: `Put a cordoned card back into service. CARD can also be an entry of the cordon that names no card.

Without CARD, lift the node's whole cordon and name each entry of it. That
includes cards that were cordoned one by one, as for a repair.`,
		Example: "  kubectl share-proxy uncordon gpu-1 3\n  kubectl share-proxy uncordon gpu-1",
	}
	return aboutACard(c, cmd, func(client *kube.Client, t cordoning.Target) error {
		return cordoning.RunUncordon(cmd.Context(), client, t, cmd.OutOrStdout())
	})
}

// aboutACard gives cmd the arguments NODE [CARD] and the flags that go with them, and has it call run.
func aboutACard(c cluster, cmd *cobra.Command, run func(*kube.Client, cordoning.Target) error) *cobra.Command {
	var t cordoning.Target
	addDryRunFlag(cmd, &t.DryRun)
	addProxyNamespaceFlag(cmd, &t.ProxyNamespace)
	cmd.Args = takes(1, 2)
	cmd.ValidArgsFunction = c.complete(nodeNames, cardNames)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		client, err := c.connect()
		if err != nil {
			return err
		}
		t.Node = nodeName(args[0])
		if len(args) > 1 {
			t.Card = args[1]
		}
		return run(client, t)
	}
	return cmd
}
