package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/cluster/why"
	"github.com/share-proxy/share-proxy/internal/cluster/workloads"
)

func newWhyCommand(c cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [POD | KIND/NAME]",
		Short: "Explain why pods are Pending, were refused or killed, or are not created",
		Long: `Explain why a pod is Pending or was refused, node by node, and what would help.
For a pod that has a node, also find a faulty card, a kill for overuse, and what
keeps it Terminating.

Without an argument, explain all the Pending pods that have a ResourceClaim or
ask for an extended resource, such as a GPU. Pods that ask for the same and wait
for the same reason are shown together.

For a Deployment, ReplicaSet, StatefulSet, DaemonSet, Job or CronJob, explain
its pods that do not run, were killed or have a faulty card, and why it has too
few, as when a policy or a quota rejects them.

If the cards are full and you may read the whole cluster, it also says whether
make-room has a plan.

It takes the role view in the namespace, and the right to list Nodes, which the
component user-access gives. For one pod, the right to get it will do in place
of view. It names no pod but those that it explains.`,
		Example: `  kubectl share-proxy why -n research notebook-0
  kubectl share-proxy why deploy/inference
  kubectl share-proxy why -A`,
		Args:              takes(0, 2),
		ValidArgsFunction: c.completeSubject,
	}
	var o why.Options
	allNamespaces := cmd.Flags().BoolP("all-namespaces", "A", false, "the Pending pods of all namespaces")
	addChoiceFlag(cmd, &o.Format, "output", "o", "the format", term.FormatText, term.FormatJSON, term.FormatYAML)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *allNamespaces && len(args) > 0 {
			return errors.New("a name needs its namespace; use -n in place of --all-namespaces")
		}
		o.Kind, o.Name, err = parseSubject(args)
		if err != nil {
			return err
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
		return why.Run(cmd.Context(), client, o, cmd.OutOrStdout())
	}
	return cmd
}

// parseSubject takes nothing, POD, KIND/NAME or KIND NAME. A pod has no kind.
func parseSubject(args []string) (kind workloads.Kind, name string, err error) {
	subject := strings.Join(args, "/")
	word, name, hasKind := strings.Cut(subject, "/")
	switch {
	case !hasKind:
		return "", subject, nil
	case name == "" || strings.Contains(name, "/"):
		return "", "", fmt.Errorf("%q does not name one object; write POD or KIND/NAME, and give the namespace with -n", strings.Join(args, " "))
	}
	kind, err = parseKind(word)
	return kind, name, err
}

// parseKind returns "" for a pod.
func parseKind(word string) (workloads.Kind, error) {
	if isPodKind(word) {
		return "", nil
	}
	return workloads.ParseKind(word)
}

func isPodKind(word string) bool {
	return slices.Contains([]string{"po", "pod", "pods"}, strings.ToLower(word))
}
