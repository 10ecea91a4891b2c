// Command share-proxy-controller makes room on cards for waiting pods, and keeps namespaces to their quotas of GPU memory.
// It is a program of its own, so that its libraries do not weigh on every node. This package has only its flags.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/share-proxy/share-proxy/internal/cluster/controller"
	"github.com/share-proxy/share-proxy/internal/lib/escape"
)

// version is set by the linker.
var version string

func main() {
	logger := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil))
	log.SetLogger(logger)
	klog.SetLogger(logger)
	root := newRoot()
	if err := root.ExecuteContext(signals.SetupSignalHandler()); err != nil {
		root.PrintErrln(controller.Name + ": " + escape.Plain(err.Error()))
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	var o controller.Options
	root := &cobra.Command{
		Use:   controller.Name,
		Short: "Make room on cards for waiting pods, and keep namespaces to their quotas of GPU memory",
		Long: `Make room on cards for waiting pods, and keep namespaces to their quotas of GPU memory.
Of several replicas, one leads. Outside a cluster it uses $KUBECONFIG, and needs --lease-namespace.`,
		Version:       cmp.Or(version, "dev"),
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := check(o); err != nil {
				return err
			}
			cluster, err := config.GetConfig()
			if err != nil {
				return fmt.Errorf("find the API server: %w", err)
			}
			cluster.UserAgent = controller.Name + "/" + cmd.Version
			return controller.Run(cmd.Context(), cluster, o)
		},
	}
	flags := root.Flags()
	flags.BoolVar(&o.DryRun, "dry-run", false, "evict no pod and hold none back, and raise Events that say what would happen")
	flags.DurationVar(&o.Patience, "wait", 30*time.Second, "how long a pod must have been unschedulable before room is made for it")
	flags.IntVar(&o.MaxEvictionsPerHour, "max-evictions-per-hour", 60, "the most pods to evict in any hour, in the whole cluster; with 0, no plan is begun")
	flags.StringVar(&o.LeaseNamespace, "lease-namespace", "", "where the Lease of the leader is (default: the pod's own namespace)")
	flags.StringVar(&o.MetricsAddress, "metrics-address", ":9411", "where to serve /metrics; 0 for nowhere")
	flags.StringVar(&o.ProbesAddress, "probes-address", ":9412", "where to serve /livez and /readyz; 0 for nowhere")
	return root
}

func check(o controller.Options) error {
	switch {
	case o.Patience < 0:
		return fmt.Errorf("--wait is %v; use 0 or more", o.Patience)
	case o.MaxEvictionsPerHour < 0:
		return fmt.Errorf("--max-evictions-per-hour is %d; use 0 or more", o.MaxEvictionsPerHour)
	case o.LeaseNamespace == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "":
		return errors.New("outside a pod, give --lease-namespace, with the namespace of any other replica")
	case o.LeaseNamespace != "" && len(validation.IsDNS1123Label(o.LeaseNamespace)) > 0:
		return fmt.Errorf("--lease-namespace is %q; use the name of a namespace", o.LeaseNamespace)
	}
	return cmp.Or(checkAddress("--metrics-address", o.MetricsAddress), checkAddress("--probes-address", o.ProbesAddress))
}

func checkAddress(flag, address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil && address != "0" {
		return fmt.Errorf("%s is %q; use HOST:PORT, :PORT, or 0 for nowhere", flag, address)
	}
	return nil
}
