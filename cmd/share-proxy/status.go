package main

import (
	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/node/report/describe"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show who is on each device of this node",
		Long: `Show each device of this node with its health, its rule, its names, its pods and
what they use, then what is withheld and why, and the latest refusals and kills.
Run it in the proxy's container.`,
		Example: "  kubectl exec -n share-proxy ds/share-proxy -- share-proxy status",
		Args:    noArgs,
	}
	var vendorDir string
	addVendorDirFlag(cmd, &vendorDir, "the running proxy's --vendor-dir")
	format := addChoiceFlag(cmd, "output", "o", "the format", "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		state, err := describe.Fetch(vendorDir, describe.Request{})
		if err != nil {
			return err
		}
		return printAs(format, cmd.OutOrStdout(), state.Report)
	}
	return cmd
}
