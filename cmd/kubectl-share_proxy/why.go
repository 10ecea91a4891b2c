package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/fleet/kube"
	"github.com/share-proxy/share-proxy/internal/fleet/nodes"
	"github.com/share-proxy/share-proxy/internal/fleet/term"
	"github.com/share-proxy/share-proxy/internal/fleet/why"
	"github.com/share-proxy/share-proxy/internal/util/podclaims"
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

func gather(ctx context.Context, client *kube.Client, namespace, name string) (in why.Input, err error) {
	if in.Pod, err = client.Pod(ctx, namespace, name); err != nil {
		return in, err
	}
	in.Now = time.Now()
	if in.Pod.Spec.NodeName != "" {
		in.Events, err = client.Events(ctx, in.Pod)
		in.EventsUnread = err != nil
	}
	gatherClaims(ctx, client, &in)
	err = client.EachNode(ctx, "", func(node *corev1.Node) { in.Nodes = append(in.Nodes, why.Consider(in.Pod, node)) })
	if err != nil {
		return in, err
	}
	all := make([]*nodes.Node, len(in.Nodes))
	for i := range in.Nodes {
		all[i] = &in.Nodes[i].Node
	}
	err = client.Verify(ctx, all...)
	return in, err
}

func gatherClaims(ctx context.Context, client *kube.Client, in *why.Input) {
	pod := in.Pod
	for _, name := range podclaims.Names(pod) {
		if made := pod.Status.ExtendedResourceClaimStatus; made != nil && made.ResourceClaimName == name && pod.Spec.NodeName == "" {
			continue // the scheduler made it of the pod's own limits
		}
		claim, err := client.Claim(ctx, pod.Namespace, name)
		if err != nil {
			in.ClaimsUnread = true
			continue
		}
		in.Claims = append(in.Claims, *claim)
		if pod.Spec.NodeName != "" {
			ids, _ := client.AllocatedTo(ctx, pod.Spec.NodeName, pod.Namespace, name) // without them, the pod's card counts as unknown
			in.ClaimedIDs = append(in.ClaimedIDs, ids...)
		}
	}
}
