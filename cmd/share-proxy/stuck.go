package main

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/cluster/stuck"
)

// stuckTimeout ends the search before the deadline of the chart's Job does.
const stuckTimeout = 40 * time.Second

func newStuckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stuck-pods",
		Short: "List the pods that cannot end or restart without the proxy",
		Long: `List the pods that cannot end, or cannot restart a container, without the proxy. Nothing is changed.

The chart runs this in a Job at an uninstall. What it cannot read is a warning too, and it exits with 0.`,
		Args: noArgs,
	}
	var release stuck.Release
	flags := cmd.Flags()
	flags.StringVar(&release.NodeSelector, "node-selector", "", "look only at the pods of the nodes with these labels")
	flags.StringVar(&release.DaemonSet.Namespace, "namespace", "share-proxy", "the release's namespace")
	flags.StringVar(&release.DaemonSet.Name, "daemonset", "share-proxy", "the name of the release's DaemonSet; nodes where another one's proxy runs are left out")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := connectFromPod(cmd)
		if err != nil {
			cmd.PrintErrln("WARNING: No pod could be checked:", err)
			return nil
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), stuckTimeout)
		defer cancel()
		_, err = io.WriteString(cmd.OutOrStdout(), stuck.Find(ctx, client, release).Text())
		return err
	}
	return cmd
}
