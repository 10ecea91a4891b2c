package main

import (
	"context"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/offers"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// imageName has the characters of an image's reference.
var imageName = regexp.MustCompile(`^[\w.:/@+\[\]-]+$`)

func newOffersCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "offers [NAME]",
		Short: "Show which GPUs a pod can ask for, with YAML to paste",
		Long: `Show each resource name: what one gives, its limit, what is free, and a pod that
asks for one. LARGEST is the most that one container can get now, and MAX the
most that it may ever ask for. A card with several names is counted under each.

With a name, the whole output is YAML that kubectl can apply. -o yaml is the
report for programs, which has that YAML under "manifest".

It takes the right to list Nodes, which the component user-access gives.`,
		Example: `  kubectl share-proxy offers
  kubectl share-proxy offers nvidia.com/sharedgpu | kubectl apply -f -`,
		Args:              takes(0, 1),
		ValidArgsFunction: c.complete(offerNames),
	}
	var o offers.Options
	cmd.Flags().StringVar(&o.Image, "image", "docker.io/library/debian:12-slim", "the pods' image, which needs a shell")
	addChoiceFlag(cmd, &o.Format, "output", "o", "the format", term.FormatText, term.FormatJSON, term.FormatYAML)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !imageName.MatchString(o.Image) {
			return fmt.Errorf("--image is %q; write it like registry.example/team/image:tag", o.Image)
		}
		if len(args) > 0 {
			o.Name = args[0]
		}
		o.Namespace = *c.Namespace // without -n, whoever applies the pod chooses
		client, err := c.connect()
		if err != nil {
			return err
		}
		return offers.Run(cmd.Context(), client, o, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

func offerNames(ctx context.Context, client *kube.Client, _ []string) (words []string) {
	_ = client.EachNode(ctx, "", func(node *corev1.Node) {
		for _, card := range nodes.Read(node).Summary.Cards {
			for _, o := range card.Offers {
				if o.Kind != summary.Retired {
					words = append(words, o.Name)
				}
			}
		}
	})
	return words
}
