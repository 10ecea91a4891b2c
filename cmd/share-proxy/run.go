package main

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/share-proxy/share-proxy/internal/node/daemon"
)

func newRunCommand() *cobra.Command {
	var opts daemon.Options
	labels := labelFlag{}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the proxy",
		Long: `Run the proxy until SIGTERM or SIGINT.

Vendors' plugins register at kubelet.sock in --vendor-dir, and the proxy offers their devices
to the real kubelet as the config says. The config is reloaded when it changes, and on SIGHUP.`,
		Args: noArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.ConfigPath, "config", "", "the config file (default: share on nodes labelled share-proxy.io/replicas=N)")
	flags.StringVar(&opts.StateDir, "state-dir", "", "a directory that outlives the pod, for the last good config, the cordon, faults, DRA's claims, the cards' processes and the namespaces' counters (default: keep none)")
	flags.StringVar(&opts.Admission.KubeletDir, "kubelet-dir", "/var/lib/kubelet/device-plugins", "the kubelet's device plugin directory")
	addVendorDirFlag(cmd, &opts.Admission.VendorDir, "where vendors register; the sockets in it are deleted at start")
	flags.StringVar(&opts.Admission.VendorEndpointDir, "vendor-endpoint-dir", "", "where vendors make their own sockets (default: --vendor-dir)")
	flags.StringVar(&opts.Admission.PodResourcesSocket, "pod-resources-socket", "/var/lib/kubelet/pod-resources/kubelet.sock", "the kubelet's PodResources socket")
	flags.StringVar(&opts.Admission.DRA.RegistryDir, "dra-registry-dir", "/var/lib/kubelet/plugins_registry", "for via: dra, where the kubelet looks for plugins")
	flags.StringVar(&opts.Admission.DRA.PluginDir, "dra-plugin-dir", "/var/lib/kubelet/plugins/share-proxy.io", "for via: dra, where to serve the kubelet; it must have this path on the node too")
	flags.StringVar(&opts.Admission.DRA.CDIDir, "cdi-dir", "/var/run/cdi", "for via: dra, where the container runtime looks for CDI specs")
	flags.StringVar(&opts.NodeName, "node-name", "", "the Node to watch and tag (default: use no API server)")
	flags.StringVar(&opts.Kubeconfig, "kubeconfig", "", "credentials for the API server (default: the pod's service account)")
	flags.BoolVar(&opts.WatchPods, "watch-pods", true, "with --node-name, watch the node's pods, to release their devices as soon as they end")
	flags.BoolVar(&opts.Usage, "usage", false, "measure what each pod uses of each card; it needs the host's PID namespace")
	flags.BoolVar(&opts.PodMetrics, "pod-metrics", false, "with --usage, serve metrics for each pod and namespace, which puts their names on the network")
	flags.BoolVar(&opts.PodStatus, "pod-status", false, "write each GPU pod's booking, and with --usage its use, into its annotation share-proxy.io/gpu")
	flags.StringVar((*string)(&opts.Admission.Cgroups), "cgroup-dir", "", "for memoryLimit, where the node's cgroup tree is mounted (default: no driver holds a limit)")
	flags.BoolVar(&opts.ServesNVIDIA, "serves-nvidia", false, "NVIDIA's plugin is among the vendors; on a node without a GPU of any that is named so, be ready and idle")
	flags.BoolVar(&opts.ServesAMD, "serves-amd", false, "as --serves-nvidia, for AMD's plugin")
	flags.BoolVar(&opts.ServesIntel, "serves-intel", false, "as --serves-nvidia, for Intel's GPU plugin")
	flags.Var(labels, "node-label", "a label of the node, in place of --node-name; may be repeated")
	flags.StringVar(&opts.HTTPAddress, "http-address", ":9410", "where to serve probes and metrics")
	format := addChoiceFlag(cmd, "log-format", "", "the format of the log", "text", "json")
	level := addChoiceFlag(cmd, "log-level", "", "the least level to log", "info", "warn")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case opts.NodeName != "" && len(labels) > 0:
			return errors.New("--node-label has no effect beside --node-name, which reads the Node's own labels; leave out one of them")
		case opts.NodeName == "" && opts.Kubeconfig != "":
			return errors.New("--kubeconfig has no effect without --node-name; give the Node's name too")
		case opts.PodMetrics && !opts.Usage:
			return errors.New("--pod-metrics has no effect without --usage; give that too")
		case opts.PodStatus && (opts.NodeName == "" || !opts.WatchPods):
			return errors.New("--pod-status needs the Pod watch; give --node-name, and leave out --watch-pods=false and the component without-pod-watch")
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)

		if opts.NodeName == "" {
			opts.Admission.Labels = labels
		}
		opts.Version = buildVersion()
		opts.Log = newLogger(cmd.ErrOrStderr(), format.value, level.value)
		opts.Reloads = hangups
		return daemon.Run(ctx, opts)
	}
	return cmd
}

func newLogger(w io.Writer, format, level string) *slog.Logger {
	options := &slog.HandlerOptions{}
	if level == "warn" {
		options.Level = slog.LevelWarn
	}
	log := slog.New(slog.NewTextHandler(w, options))
	if format == "json" {
		log = slog.New(slog.NewJSONHandler(w, options))
	}
	klog.SetSlogLogger(log) // client-go would otherwise write in a format of its own
	return log
}
