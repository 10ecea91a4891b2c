package main

import (
	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/cluster/cordoning"
	"github.com/share-proxy/share-proxy/internal/cluster/drain"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

func newDrainCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NODE [CARD]",
		Short: "Cordon one card or all of a node's, and evict their pods",
		Long: `Cordon one card, evict the pods that have it, and wait until they are gone.
Disruption budgets are respected, and pods on other cards are left alone.
The card stays cordoned until uncordon, even if the drain fails.

Without CARD, do that for every device that the proxy lists, even a network card
that only passes through it. Pods that have none of them are left alone.
uncordon NODE lifts the whole cordon, also what was there before the drain.`,
		Example: "  kubectl share-proxy drain gpu-1 3 --timeout 10m\n  kubectl share-proxy drain gpu-1 -o json",
	}
	var o drain.Options
	flags := cmd.Flags()
	flags.BoolVar(&o.Force, "force", false, "also evict pods that have no controller, which nothing replaces")
	flags.BoolVar(&o.IgnoreDaemonSets, "ignore-daemonsets", false, "go on although pods of DaemonSets stay on the card")
	flags.BoolVar(&o.DeleteEmptyDirData, "delete-emptydir-data", false, "also evict pods that have an emptyDir, whose data is lost")
	flags.Int64Var(&o.GraceSeconds, "grace-period", -1, "seconds that each pod has to end; if negative, the pod's own")
	flags.DurationVar(&o.Timeout, "timeout", 0, "how long to wait before giving up; 0 is for ever")
	addChoiceFlag(cmd, &o.Format, "output", "o", "the format; with json and yaml, progress goes to stderr", term.FormatText, term.FormatJSON, term.FormatYAML)
	return aboutACard(c, cmd, func(client *kube.Client, t cordoning.Target) error {
		if err := checkTimeout(o.Timeout); err != nil {
			return err
		}
		o.Target = t
		return drain.Run(cmd.Context(), client, o, cmd.OutOrStdout(), cmd.ErrOrStderr())
	})
}
