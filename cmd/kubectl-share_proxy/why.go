package main

import (
	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/cluster/why"
)

func newWhyCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why POD",
		Short: "Explain why a pod is Pending, was refused or killed, or does not end",
		Long: `Explain why a pod is Pending or was refused, node by node, and what would help.
For a pod that has a node, also find a faulty card, a kill for overuse, and what
keeps it Terminating.

It takes the right to get that pod and to list Nodes, and names no other pod.
It also reads the pod's claims and Events, if it may.`,
		Example:           "  kubectl share-proxy why -n research notebook-0",
		Args:              takes(1, 1),
		ValidArgsFunction: c.complete(c.podNames),
	}
	var o why.Options
	addChoiceFlag(cmd, &o.Format, "output", "o", "the format", term.FormatText, term.FormatJSON)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := c.connect()
		if err != nil {
			return err
		}
		o.Namespace, err = c.namespace()
		if err != nil {
			return err
		}
		o.Pod = withoutKind(args[0], "pod")
		return why.Run(cmd.Context(), client, o, cmd.OutOrStdout())
	}
	return cmd
}
