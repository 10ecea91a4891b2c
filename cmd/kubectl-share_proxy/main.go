// Command kubectl-share_proxy is the kubectl plugin "kubectl share-proxy". It is a program of its
// own, so that kubectl's libraries do not weigh on every node.
//
// This package has only flags, arguments, help and completion. To add a command:
//
//  1. Put its work in a new package under internal/cluster, with Options, a Run function, and an interface
//     Cluster for the calls that it needs. Package overview, the command status, is a short example.
//  2. If it needs a new call to the API server, add that to internal/cluster/kube.
//  3. Add a file here that turns its flags into those Options, and list the command in newRoot.
//  4. Describe it in docs/reference/kubectl.md, and record its flags with go test -promise in this folder.
package main

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as kubectl has it

	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// version is set by the linker.
var version string

func main() { os.Exit(execute(context.Background(), newRoot())) }

func execute(ctx context.Context, root *cobra.Command) (exitCode int) {
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	indent := "error: "
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		// Cobra indents its suggestions with a tab, which term would escape.
		term.Line(root.ErrOrStderr(), "%s%s", indent, strings.ReplaceAll(line, "\t", "  "))
		indent = "  "
	}
	return 1
}

// cluster is kubectl's flags for choosing a cluster, a user and a namespace.
type cluster struct{ *genericclioptions.ConfigFlags }

func (c cluster) connect() (*kube.Client, error) {
	config, err := c.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config.UserAgent = "kubectl-share_proxy/" + buildVersion()
	return kube.New(config)
}

func (c cluster) namespace() (string, error) {
	namespace, _, err := c.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:               "kubectl-share_proxy",
		Short:             "Operate the cards that share-proxy offers, across a cluster",
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl share-proxy"},
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true}, // kubectl's own completion calls the plugin
	}
	root.SetFlagErrorFunc(explainFlagError)
	c := cluster{ConfigFlags: genericclioptions.NewConfigFlags(true)}
	c.AddFlags(root.PersistentFlags())
	root.AddCommand(
		newStatusCommand(c),
		newTopCommand(c),
		newOffersCommand(c),
		newWhyCommand(c),
		newCordonCommand(c),
		newUncordonCommand(c),
		newDrainCommand(c),
		newMakeRoomCommand(c),
		newCleanupCommand(c),
		newVersionCommand(),
	)
	return root
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the plugin's version",
		Args:  takes(0, 0),
		Run: func(cmd *cobra.Command, _ []string) {
			term.Line(cmd.OutOrStdout(), "kubectl share-proxy %s (%s, %s/%s)", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return cmp.Or(version, "dev")
}
