package main

import (
	"context"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/fleet/api"
	"github.com/share-proxy/share-proxy/internal/fleet/term"
	"github.com/share-proxy/share-proxy/internal/fleet/why"
	"github.com/share-proxy/share-proxy/internal/util/podclaims"
)

func newWhyCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why POD",
		Short: "Explain why a pod is Pending or was refused, and what would help",
		Long: `Explain why a pod is Pending or was refused, node by node, and what would help.
It takes the right to get that pod and to list Nodes, and names no other pod.
For a pod that uses DRA it also reads the pod's claims and Events, if it may.`,
		Example:           "  kubectl share-proxy why -n research notebook-0",
		Args:              takes(1, 1),
		ValidArgsFunction: c.complete(c.podNames),
	}
	var format string
	addChoiceFlag(cmd, &format, "output", "o", "the format", "text", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := c.connect()
		if err != nil {
			return err
		}
		namespace, err := c.namespace()
		if err != nil {
			return err
		}
		input, err := gather(cmd.Context(), client, namespace, withoutKind(args[0], "pod"))
		if err != nil {
			return err
		}
		report := why.Explain(input)
		if format == "json" {
			return term.JSON(cmd.OutOrStdout(), report)
		}
		return write(cmd.OutOrStdout(), report.Text())
	}
	return cmd
}

func gather(ctx context.Context, client *api.Client, namespace, name string) (in why.Input, err error) {
	if in.Pod, err = client.Pod(ctx, namespace, name); err != nil {
		return in, err
	}
	if in.Pod.Spec.NodeName != "" && in.Pod.Status.Phase == corev1.PodPending {
		in.Events, err = client.Events(ctx, in.Pod)
		in.EventsUnread = err != nil
	}
	for _, name := range podclaims.Names(in.Pod) {
		if made := in.Pod.Status.ExtendedResourceClaimStatus; made != nil && made.ResourceClaimName == name {
			continue // the scheduler made it of the pod's own limits
		}
		if claim, err := client.Claim(ctx, namespace, name); err == nil {
			in.Claims = append(in.Claims, *claim)
		} else {
			in.ClaimsUnread = true
		}
	}
	err = client.EachNode(ctx, "", func(node *corev1.Node) { in.Nodes = append(in.Nodes, why.Consider(in.Pod, node)) })
	return in, err
}
