package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/share-proxy/share-proxy/internal/cluster/kube"
)

// takes checks the count of arguments, and that none is empty, as an unset shell variable would be.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most || slices.Contains(args, "") {
			return fmt.Errorf("an argument is missing, empty or one too many; the usage is: %s", cmd.UseLine())
		}
		return nil
	}
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && invalid.GetFlag().Value.Type() == "duration" {
		return fmt.Errorf("%w; use s, m or h, and write a day as 24h", err)
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// nodeName also takes what kubectl get -o name prints.
func nodeName(arg string) string {
	prefix, name, _ := strings.Cut(arg, "/")
	if name != "" && (prefix == "node" || prefix == "nodes") {
		return name
	}
	return arg
}

// chooseNodes returns the node that the arguments name, if any.
func chooseNodes(args []string, selector string) (node string, err error) {
	switch {
	case len(args) == 0:
		return "", nil
	case selector != "":
		return "", errors.New("give a node or --selector, not both")
	}
	return nodeName(args[0]), nil
}

func checkTimeout(timeout time.Duration) error {
	if timeout < 0 {
		return fmt.Errorf("--timeout is %v; use 0 or more", timeout)
	}
	return nil
}

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value *T
	words []string
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return strings.Join(c.words, "|") }

func (c choice[T]) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("use one of %s", strings.Join(c.words, ", "))
	}
	*c.value = T(word)
	return nil
}

// addChoiceFlag makes the first word the default.
func addChoiceFlag[T ~string](cmd *cobra.Command, value *T, name, short, usage string, choices ...T) {
	*value = choices[0]
	var words []string
	for _, each := range choices {
		words = append(words, string(each))
	}
	cmd.Flags().VarP(choice[T]{value: value, words: words}, name, short, usage)
	// This fails only for a flag that is missing, or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

func addDryRunFlag(cmd *cobra.Command, dryRun *kube.DryRun) {
	addChoiceFlag(cmd, dryRun, "dry-run", "", "client only prints what would change; server also has the API server check it",
		kube.DryRunNone, kube.DryRunClient, kube.DryRunServer)
	cmd.Flags().Lookup("dry-run").NoOptDefVal = string(kube.DryRunClient)
}

func addSelectorFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().StringVarP(selector, "selector", "l", "", "only the nodes with these labels, such as pool=a100")
}

func addProxyNamespaceFlag(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVar(namespace, "proxy-namespace", "", "where the proxy's pods are, if not to be looked for in all namespaces")
}
