package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/makeroom"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

func newMakeRoomCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "make-room [POD]",
		Short: "Evict the cheapest pods on one node, so that a waiting pod fits on its cards",
		Long: `Show the cheapest evictions on one node after which a Pending pod fits, ask, and
carry them out. The taint share-proxy.io/reserved keeps the room for that pod
until it has a node. Disruption budgets are respected. A pod may be evicted:

  move      if its replacement fits elsewhere, and it or its namespace has
            share-proxy.io/movable: "true"
  idle      if it has been idle for as long as share-proxy.io/evict-idle-after
            says, and share-proxy's controller has warned it
  priority  if its priority is lower, and the waiting pod may preempt

--allow lifts the need for those opt-ins, and for the warning. It moves no pod
that has share-proxy.io/movable: "false", itself or through its namespace.

If a plan for the pod has begun, as by a command that was interrupted, that one
is finished. First, every such taint is removed that is overdue or damaged, or
whose pod has gone or is placed. Without POD, that is all.`,
		Example: `  kubectl share-proxy make-room -n research train-0 --dry-run
  kubectl share-proxy make-room -n research train-0 --allow move,idle --idle 30m
  kubectl share-proxy make-room`,
		Args:              takes(0, 2),
		ValidArgsFunction: c.complete(c.podNames),
	}
	var o makeroom.Options
	addDryRunFlag(cmd, &o.DryRun)
	addChoiceFlag(cmd, &o.Format, "output", "o", "the format; with json and yaml, progress goes to stderr", term.FormatText, term.FormatJSON, term.FormatYAML)
	flags := cmd.Flags()
	yes := flags.BoolP("yes", "y", false, "do not ask before evicting; needed without a terminal")
	allow := flags.StringSlice("allow", nil, "the grounds that need no opt-in, of move, idle and priority")
	idle := flags.Duration("idle", makeroom.DefaultIdle, "with --allow idle, how long a pod must have been idle")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		o.Pod, err = parseWaitingPod(args)
		if err != nil {
			return err
		}
		o.Overrides, err = parseOverrides(*allow, *idle)
		switch {
		case err != nil:
			return err
		case flags.Changed("idle") && !o.Overrides.Allows(reservation.Idle):
			return errors.New("--idle counts only with --allow idle; add that, or leave it out")
		case flags.Changed("allow") && o.Pod == "":
			return errors.New("--allow needs the pod to make room for")
		}
		if !*yes {
			o.Confirm = func(ctx context.Context) error { return confirmPlan(ctx, cmd.InOrStdin(), cmd.ErrOrStderr()) }
		}
		client, err := c.connect()
		if err != nil {
			return err
		}
		o.Namespace, err = c.namespace()
		if err != nil {
			return err
		}
		signal.Ignore(syscall.SIGPIPE) // a plan goes on if nobody reads the output
		interrupts := []os.Signal{os.Interrupt, syscall.SIGTERM}
		if !signal.Ignored(syscall.SIGHUP) { // under nohup it stays ignored
			interrupts = append(interrupts, syscall.SIGHUP)
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), interrupts...)
		defer stop()
		return makeroom.Run(ctx, client, o, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

// parseWaitingPod takes nothing, NAME, pod/NAME or pod NAME.
func parseWaitingPod(args []string) (string, error) {
	kind, name, err := parseSubject(args)
	if err != nil || kind != "" {
		return "", fmt.Errorf("%q does not name one pod; write POD, and give the namespace with -n", strings.Join(args, " "))
	}
	return name, nil
}

func parseOverrides(allow []string, idle time.Duration) (o reservation.Overrides, _ error) {
	for _, word := range allow {
		if !slices.Contains(reservation.Grounds, reservation.Ground(word)) {
			return o, fmt.Errorf("--allow has %q; use move, idle or priority, with commas between them", word)
		}
	}
	if idle < 0 {
		return o, fmt.Errorf("--idle is %v; use 0 or more", idle)
	}
	for _, ground := range reservation.Grounds {
		if slices.Contains(allow, string(ground)) {
			o.Allow = append(o.Allow, ground)
		}
	}
	if o.Allows(reservation.Idle) {
		const longest = math.MaxInt64 / int64(time.Second) // one more would be a negative duration
		o.IdleSeconds = min(int64(math.Ceil(idle.Seconds())), longest)
	}
	return o, nil
}
