package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/fleet/cards"
	"github.com/share-proxy/share-proxy/internal/fleet/kube"
	"github.com/share-proxy/share-proxy/internal/fleet/nodes"
	"github.com/share-proxy/share-proxy/internal/fleet/term"
)

// target is the card that a command is about.
type target struct {
	client                     *kube.Client
	node, card, proxyNamespace string
	dryRun                     kube.DryRun
	out, errOut                io.Writer
}

// aboutACard completes a command that takes NODE CARD.
func aboutACard(c cluster, cmd *cobra.Command, run func(context.Context, target) error) *cobra.Command {
	var t target
	addDryRunFlag(cmd, &t.dryRun)
	addProxyNamespaceFlag(cmd, &t.proxyNamespace)
	cmd.Args, cmd.ValidArgsFunction = takes(2, 2), c.complete(nodeNames, cardNames)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if t.client, err = c.connect(); err != nil {
			return err
		}
		t.node, t.card, t.out, t.errOut = nodeName(args[0]), args[1], cmd.OutOrStdout(), cmd.ErrOrStderr()
		return run(cmd.Context(), t)
	}
	return cmd
}

func newCordonCommand(c cluster) *cobra.Command {
	return aboutACard(c, &cobra.Command{
		Use:   "cordon NODE CARD",
		Short: "Keep new pods off one card",
		Long: `Keep new pods off one card, until uncordon. Its pods run on.
CARD is an index, an ID or a PCI address, as status -o wide shows them.`,
		Example: "  kubectl share-proxy cordon gpu-1 3",
	}, func(ctx context.Context, t target) error {
		if _, err := t.cordon(ctx); err != nil {
			return err
		}
		if n, err := t.client.VerifiedNode(ctx, t.node); err == nil && n.State != nodes.Current {
			term.Line(t.errOut, "Warning: the summary of %s is %s, so nothing shows that a proxy obeys the cordon; see kubectl share-proxy status %[1]s",
				t.node, n.State)
		}
		return nil
	})
}

func newUncordonCommand(c cluster) *cobra.Command {
	return aboutACard(c, &cobra.Command{
		Use:     "uncordon NODE CARD",
		Short:   "Put a cordoned card back into service",
		Long:    "Put a cordoned card back into service. CARD can also be an entry of the cordon that names no card.",
		Example: "  kubectl share-proxy uncordon gpu-1 3",
	}, func(ctx context.Context, t target) error { return t.uncordon(ctx) })
}

func (t target) cordon(ctx context.Context) (entry string, err error) {
	devices, doubt := t.devices(ctx)
	if entry, err = cards.Resolve(t.card, devices); err != nil {
		return "", explain(err, doubt, devices)
	}
	return entry, t.edit(ctx, entry, "cordoned", func(entries []string) ([]string, error) { return cards.Add(entries, entry), nil })
}

func (t target) uncordon(ctx context.Context) error {
	devices, doubt := t.devices(ctx)
	shown, err := cards.Resolve(t.card, devices)
	if err != nil {
		shown = t.card
	}
	return t.edit(ctx, shown, "uncordoned", func(entries []string) ([]string, error) {
		kept, err := cards.Remove(entries, t.card, devices)
		if err != nil {
			return nil, errors.Join(err, doubt)
		}
		return kept, nil
	})
}

// devices come from the summary if that is current, complete and has the card, and else from the
// proxy. Failing that, a stale summary still has the right IDs, and doubt says what went wrong.
func (t target) devices(ctx context.Context) (devices []cordon.Device, doubt error) {
	n, err := t.client.VerifiedNode(ctx, t.node)
	if err != nil {
		return nil, err
	}
	if devices = cards.OfSummary(n.Summary); n.State == nodes.Current && n.Summary.Omitted == 0 && len(cordon.Match(t.card, devices)) > 0 {
		return devices, nil
	}
	report, err := t.client.Report(ctx, t.node, t.proxyNamespace)
	if err == nil {
		return cards.OfReport(report), nil
	}
	if n.State == nodes.Current {
		return devices, fmt.Errorf("the Node's summary may be behind or incomplete, and the proxy cannot be asked: %w", err)
	}
	for i := range devices {
		devices[i].Index = nil
	}
	return devices, fmt.Errorf("the summary of %s is %s, so no index is known, and the proxy cannot be asked: %w", t.node, n.State, err)
}

// explain leaves out that a card was not found among none.
func explain(err, doubt error, devices []cordon.Device) error {
	if len(devices) == 0 && doubt != nil {
		return doubt
	}
	return errors.Join(err, doubt)
}

func (t target) edit(ctx context.Context, shown, done string, change func(entries []string) ([]string, error)) error {
	var already string
	err := t.client.EditNode(ctx, t.node, t.dryRun, func(node *corev1.Node) (kube.NodeEdit, error) {
		before := cordon.Split(node.Annotations[cordon.Annotation])
		after, err := change(before)
		if already = ""; err != nil || slices.Equal(before, after) {
			already = "already "
			return kube.NodeEdit{}, err
		}
		var value *string
		if len(after) > 0 {
			value = new(strings.Join(after, ","))
		}
		return kube.NodeEdit{Annotations: kube.Changes{cordon.Annotation: value}}, nil
	})
	if err == nil {
		term.Line(t.out, "card %s of node/%s %s%s%s", shown, t.node, already, done, t.dryRun.Suffix())
	}
	return err
}
