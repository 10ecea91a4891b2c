package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
	"github.com/share-proxy/share-proxy/internal/lib/escape"
	"github.com/share-proxy/share-proxy/internal/lib/size"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
)

type manifestsFlags struct {
	config  string
	options manifests.Options
}

func newManifestsCommand() *cobra.Command {
	var f manifestsFlags
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print the DeviceClasses and admission policies for a config",
		Long: `Print the cluster objects that a config implies: a DeviceClass for each name under "via: dra",
a policy that rejects what no node could run, and one that warns. With --controller, also those that keep
a namespace to its quota, and one that turns a limit on a DRA memory name into a claim. Nothing is changed.`,
		Example: `  share-proxy manifests --config config.yaml --largest-card 80Gi | kubectl apply -f -`,
		Args:    noArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "the config file, or - for standard input (default: the built-in one)")
	addClusterFlags(flags, &f.options)
	return cmd
}

// addClusterFlags adds the flags for what a config does not know about the cluster.
func addClusterFlags(flags *pflag.FlagSet, options *manifests.Options) {
	flags.StringArrayVar(&options.Names, "name", nil, "a `name` that only a node can resolve, from a wildcard or {product}; may be repeated")
	flags.Var((*sizeFlag)(&options.LargestCardMiB), "largest-card", "the usable memory of the cluster's largest card, as in 80Gi; larger requests are rejected")
	flags.IntVar(&options.CardsPerNode, "cards-per-node", 0,
		"the most whole devices of one name on a node, partitions included; DRA requests for more are rejected")
	flags.BoolVar(&options.Controller, "controller", false,
		"add the policies for quotas and for memory by name; they need share-proxy-controller and Kubernetes 1.36")
}

func (f *manifestsFlags) run(cmd *cobra.Command) error {
	cfg, err := (&planFlags{config: f.config}).load(cmd.InOrStdin())
	if err != nil {
		return err
	}
	out, err := manifests.Generate(cfg, f.options)
	if err != nil {
		return err
	}
	if f.options.Controller {
		out.Notes = append(out.Notes, "these policies need Kubernetes 1.36 or later, and a running share-proxy-controller; "+
			"on an older cluster leave --controller out, since making room works without it")
	}
	for _, note := range append(describe.WarningNotes(cfg), out.Notes...) {
		cmd.PrintErrln("share-proxy: " + escape.Plain(note))
	}
	_, err = cmd.OutOrStdout().Write(out.YAML)
	return err
}

// sizeFlag is an amount of memory in MiB, or 0 if it is not set.
type sizeFlag int64

func (s *sizeFlag) String() string {
	return resource.NewQuantity(int64(*s)<<20, resource.BinarySI).String()
}
func (s *sizeFlag) Type() string { return "size" }

func (s *sizeFlag) Set(text string) error {
	mib, _, err := size.ParseMiB(text)
	*s = sizeFlag(mib)
	return err
}
