package main

import (
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/cleanup"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
)

func newCleanupCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup [NODE]",
		Short: "Remove what an uninstalled proxy has left on Nodes",
		Long: `Remove what an uninstalled proxy has left on one Node, or on all: every label and
annotation under share-proxy.io/, also those that you set, the taint
share-proxy.io/reserved, its resource names, and its ResourceSlices. A node on
which a proxy may still run is refused, and then no other is changed unless it is
chosen. A name that another plugin serves now is left alone. At a terminal it
asks before it takes all nodes.

The kubelet keeps a name for 5 minutes after the proxy has left, so cleanup waits.`,
		Example:           "  kubectl share-proxy cleanup --dry-run\n  kubectl share-proxy cleanup gpu-1 --keep share-proxy.io/cordon",
		Args:              takes(0, 1),
		ValidArgsFunction: c.complete(nodeNames),
	}
	var o cleanup.Options
	addSelectorFlag(cmd, &o.Selector)
	addDryRunFlag(cmd, &o.DryRun)
	flags := cmd.Flags()
	flags.StringSliceVar(&o.Resources, "resource", nil, "a name that the proxy has offered, and that its last summary lacks")
	flags.StringSliceVar(&o.Keep, "keep", nil, "a label, annotation, taint or resource name to leave alone")
	flags.DurationVar(&o.Timeout, "timeout", 7*time.Minute, "how long to wait for the kubelet to forget the names; 0 is for ever")
	flags.BoolVar(&o.Force, "force", false, "also clean a node whose summary is current, if it has no pod of the proxy")
	yes := flags.BoolP("yes", "y", false, "do not ask before cleaning all nodes")
	waits := flags.Bool("wait", true, "wait for the kubelet; if false, remove what can go now, and fail if more is left")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		o.Node, err = chooseNodes(args, o.Selector)
		if err != nil {
			return err
		}
		for _, name := range o.Resources {
			if err := api.CheckResource(name); err != nil {
				return fmt.Errorf("--resource: %w", err)
			}
		}
		if err := checkTimeout(o.Timeout); err != nil {
			return err
		}
		o.Timeout = cleanupTimeout(o.Timeout, *waits)
		if o.AllNodes() && o.DryRun == kube.DryRunNone && !*yes && isTerminal(cmd.InOrStdin()) {
			o.Confirm = func(nodes []string) error { return confirmCleanup(cmd.InOrStdin(), cmd.ErrOrStderr(), nodes) }
		}
		client, err := c.connect()
		if err != nil {
			return err
		}
		return cleanup.Run(cmd.Context(), client, o, cmd.OutOrStdout())
	}
	return cmd
}

// cleanupTimeout turns --timeout, where 0 is for ever, and --wait into the time that a cleanup may wait.
func cleanupTimeout(timeout time.Duration, waits bool) time.Duration {
	switch {
	case !waits:
		return 0
	case timeout == 0:
		return math.MaxInt64
	}
	return timeout
}
