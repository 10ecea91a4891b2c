package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/share-proxy/share-proxy/internal/cluster/configsync"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
)

type syncFlags struct {
	options configsync.Options
	check   planFlags
}

func newSyncCommand() *cobra.Command {
	f := syncFlags{check: planFlags{format: &choice{value: "text"}}}
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Get a Helm release's config to its nodes, and apply its classes and policies",
		Long: `Get a Helm release's config to its nodes at once, and wait until they run it. Apply the DeviceClasses
and policies that it implies, with the largest card taken from the nodes, and delete those that it no longer does.

The chart runs this in a Job after each install, upgrade and rollback. It ends by deleting that Job's bindings.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.options.Namespace, "namespace", "share-proxy", "the release's namespace")
	flags.StringVar(&f.options.Release, "release", "share-proxy", "the release's name")
	flags.StringVar(&f.options.Name, "daemonset", "share-proxy", "the name of the release's DaemonSet and ConfigMap, which also starts those of its policies")
	flags.BoolVar(&f.options.Classes, "classes", false, "apply the DeviceClasses")
	flags.BoolVar(&f.options.Policies, "policies", false, "apply the admission policies")
	addClusterFlags(flags, &f.options.Given)
	flags.DurationVar(&f.options.Timeout, "timeout", time.Minute, "how long to wait for the nodes; those that are still behind are named")
	flags.StringVar(&f.check.config, "check", "", "change nothing, and only check that this config `file` is valid and its objects can be generated")
	flags.BoolVar(&f.check.strict, "strict", false, "with --check, exit with 2 if the config has a warning")
	return cmd
}

func (f *syncFlags) run(cmd *cobra.Command) error {
	if f.options.Given.Controller && !f.options.Policies {
		return errors.New("--controller has no effect without --policies; add that, or leave it out")
	}
	if f.check.config != "" {
		return f.runCheck(cmd)
	}
	if f.check.strict {
		return errors.New("--strict has no effect without --check; add that, or leave it out")
	}
	client, err := connectFromPod(cmd)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return f.options.Run(ctx, client, cmd.OutOrStdout())
}

func (f *syncFlags) runCheck(cmd *cobra.Command) error {
	cfg, err := f.check.load(cmd.InOrStdin())
	if err != nil {
		return err
	}
	if err := f.options.Check(cfg); err != nil {
		return err
	}
	return f.check.runWithoutNode(cfg, cmd.OutOrStdout())
}

// connectFromPod returns the client of a command that the chart runs in a Job.
func connectFromPod(cmd *cobra.Command) (*kubeapi.Client, error) {
	cfg, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("%s needs a pod's service account: %w; let the Helm chart run it", cmd.CommandPath(), err)
	}
	cfg.UserAgent = "share-proxy-" + cmd.Name() + "/" + buildVersion()
	cfg.ContentType = runtime.ContentTypeProtobuf
	cfg.Timeout = 30 * time.Second
	return kubeapi.NewClient(*cfg)
}
