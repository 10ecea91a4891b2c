package main

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/workloads"
)

// shellWord matches what a shell can take as it is. A card's ID can be any text.
var shellWord = regexp.MustCompile(`^\w[\w.:/-]*$`)

// lister gives the words for one argument, after those before it. On an error it gives none.
type lister func(ctx context.Context, client *kube.Client, before []string) []string

// complete takes a lister for each argument.
func (c cluster) complete(listers ...lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		client, err := c.connect()
		if err != nil || len(args) >= len(listers) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 10*time.Second)
		defer cancel()
		words := slices.DeleteFunc(listers[len(args)](ctx, client, args), func(word string) bool {
			return !strings.HasPrefix(word, typed) || !shellWord.MatchString(word)
		})
		return slices.Compact(slices.Sorted(slices.Values(words))), cobra.ShellCompDirectiveNoFileComp
	}
}

func nodeNames(ctx context.Context, client *kube.Client, _ []string) (words []string) {
	_ = client.EachNode(ctx, "", func(node *corev1.Node) {
		if len(nodes.Keys(node.Labels))+len(nodes.Keys(node.Annotations)) > 0 {
			words = append(words, node.Name)
		}
	})
	return words
}

func cardNames(ctx context.Context, client *kube.Client, before []string) []string {
	node, err := client.Node(ctx, nodeName(before[0]))
	if err != nil {
		return nil
	}
	n := nodes.Read(node)
	words := n.Cordon
	for _, card := range n.Summary.Cards {
		words = append(words, card.ID, nodes.Label(card))
	}
	return words
}

func (c cluster) podNames(ctx context.Context, client *kube.Client, _ []string) (words []string) {
	namespace, err := c.namespace()
	if err != nil {
		return nil
	}
	pods, _ := client.PodsIn(ctx, namespace)
	for _, pod := range pods {
		words = append(words, pod.Name)
	}
	return words
}

// completeSubject offers pods, and after KIND or KIND/ the objects of that kind.
func (c cluster) completeSubject(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	word, _, hasKind := strings.Cut(typed, "/")
	if !hasKind {
		return c.complete(c.podNames, c.namesOfKind)(cmd, args, typed)
	}
	return c.complete(func(ctx context.Context, client *kube.Client, _ []string) (words []string) {
		for _, name := range c.namesOfKind(ctx, client, []string{word}) {
			words = append(words, word+"/"+name)
		}
		return words
	})(cmd, args, typed)
}

func (c cluster) namesOfKind(ctx context.Context, client *kube.Client, before []string) (names []string) {
	kind, kindErr := parseKind(before[0])
	namespace, namespaceErr := c.namespace()
	switch {
	case kindErr != nil || namespaceErr != nil:
		return nil
	case kind == "":
		return c.podNames(ctx, client, nil)
	}
	_ = client.EachWorkload(ctx, kind, namespace, "", func(w workloads.Workload) { names = append(names, w.Name) })
	return names
}
