// Command share-proxy sits between the kubelet and a vendor's device plugin, and shares, renames
// or hides the vendor's devices.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/lib/escape"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
)

// version is set by the linker.
var version string

// errFindings ends plan with exit code 2, after it has printed why.
var errFindings = errors.New("the plan has findings")

func main() {
	// The kubelet makes one call at a time. More threads would only wake each other, and on a node
	// with a hundred cores each would keep memory of its own.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	os.Exit(execute(context.Background(), newRoot()))
}

func execute(ctx context.Context, root *cobra.Command) (exitCode int) {
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	} else if errors.Is(err, errFindings) {
		return 2
	}
	indent := "share-proxy: "
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		root.PrintErrln(indent + escape.Plain(strings.TrimSpace(line)))
		indent = "  "
	}
	return 1
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "share-proxy",
		Short: "Share and rename the devices of any Kubernetes device plugin",
		Long: `share-proxy sits between the kubelet and a vendor's unmodified device plugin.
It shares devices by replicas or by memory, renames them, and hides them.

Each flag can also be set by a variable: --vendor-dir by SHARE_PROXY_VENDOR_DIR.`,
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return flagsFromEnv(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(newRunCommand(), newPlanCommand(), newManifestsCommand(), newStatusCommand(), newWaitCommand())
	root.AddCommand(newSyncCommand(), newStuckCommand(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "share-proxy %s (%s, %s/%s, %s)\n",
				buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH, facts.Support)
			return err
		},
	})
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return cmp.Or(version, "dev")
}
