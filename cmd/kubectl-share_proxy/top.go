package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/cluster/top"
)

func newTopCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top [POD]",
		Short: "Show what pods have booked of their GPUs, what they use, and how long they are idle",
		Long: `Show each GPU pod's booking, use, peak, limit and idle time. That takes only the
right to list those pods, and the component pod-status.

SHARE is the booking in whole cards. In the bar, # is use within the booking,
+ is on loan, and ! is over the booking. A figure that is not known is ?, and
a sum that lacks such a part starts with >=. Of pods that share a claim, each
shows the whole booking, and has a bar against its equal part of that.

The figures come from an annotation that the node's proxy writes after a change,
at most once a minute. top cannot tell that a proxy is down, or fails to write.
Use and peak then stand still, but the idle time keeps growing, even for a pod
that works again. Before you delete a pod that --idle lists, check that it is
still idle with kubectl share-proxy status NODE, which asks the proxy itself.`,
		Example: `  kubectl share-proxy top -n research
  kubectl share-proxy top -A --idle 1h
  kubectl share-proxy top -A --by namespace -o csv`,
		Args:              takes(0, 2),
		ValidArgsFunction: c.complete(c.podNames),
	}
	var o top.Options
	flags := cmd.Flags()
	allNamespaces := flags.BoolP("all-namespaces", "A", false, "the pods of all namespaces")
	flags.StringVarP(&o.Selector, "selector", "l", "", "only the pods with these labels, such as app=notebook")
	idle := flags.Duration("idle", 0, "only the pods that are reported idle on all their cards for so long, such as 30m or 48h")
	addChoiceFlag(cmd, &o.By, "by", "", "what a row stands for", top.ByPod, top.ByNamespace)
	addChoiceFlag(cmd, &o.Format, "output", "o", "the format; wide and csv have a row for each card of a pod",
		term.FormatText, term.FormatWide, term.FormatJSON, term.FormatYAML, term.FormatCSV)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		o.Pod, err = parsePod(args)
		switch {
		case err != nil:
			return err
		case o.Pod != "" && o.Selector != "":
			return errors.New("give a pod or --selector, not both")
		case o.Pod != "" && *allNamespaces:
			return errors.New("a pod's name needs its namespace; use -n in place of --all-namespaces")
		case *idle < 0:
			return fmt.Errorf("--idle is %v; use 0 or more", *idle)
		}
		if flags.Changed("idle") {
			o.Idle = idle
		}
		client, err := c.connect()
		if err != nil {
			return err
		}
		if !*allNamespaces {
			o.Namespace, err = c.namespace()
			if err != nil {
				return err
			}
		}
		o.Now = time.Now()
		return top.Run(cmd.Context(), client, o, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

// parsePod takes NAME, pod/NAME or pod NAME. For nothing, or only the word pods, it returns "".
func parsePod(args []string) (string, error) {
	word, name, hasKind := strings.Cut(strings.Join(args, "/"), "/")
	switch {
	case !hasKind && isPodKind(word):
		return "", nil
	case !hasKind:
		return word, nil
	case !isPodKind(word) || name == "" || strings.Contains(name, "/"):
		return "", fmt.Errorf("%q does not name one pod; for a workload's pods, give their labels with -l, as in -l app=web", strings.Join(args, " "))
	}
	return name, nil
}
