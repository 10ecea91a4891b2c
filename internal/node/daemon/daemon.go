// Package daemon is share-proxy run: it builds each part of the proxy, connects it to the others,
// starts it and stops it. It decides nothing itself.
//
// The parts that admit pods are connected in package admission, because other programs can run those
// alone through pkg/proxy. This package adds the inputs, the measuring and the reports.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/daemon/admission"
	"github.com/share-proxy/share-proxy/internal/node/enforce"
	"github.com/share-proxy/share-proxy/internal/node/input/nvmlrestart"
	"github.com/share-proxy/share-proxy/internal/node/input/podwatch"
	"github.com/share-proxy/share-proxy/internal/node/input/presence"
	"github.com/share-proxy/share-proxy/internal/node/input/reload"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
	"github.com/share-proxy/share-proxy/internal/node/report/faults"
	"github.com/share-proxy/share-proxy/internal/node/report/metrics"
	"github.com/share-proxy/share-proxy/internal/node/report/nodeagent"
	"github.com/share-proxy/share-proxy/internal/node/report/podwriter"
	"github.com/share-proxy/share-proxy/internal/node/report/probes"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

// Options are the flags of share-proxy run, which documents them.
type Options struct {
	Admission admission.Options

	ConfigPath  string
	StateDir    string
	NodeName    string
	Kubeconfig  string
	HTTPAddress string
	WatchPods   bool
	Usage       bool
	PodMetrics  bool
	PodStatus   bool

	ServesNVIDIA, ServesAMD, ServesIntel bool

	Version string
	Log     *slog.Logger
	// Reloads asks for the config file to be read again.
	Reloads <-chan os.Signal
}

// daemon has the parts of a running proxy. Its fields are set before any task starts.
type daemon struct {
	Options

	proxy  *admission.Proxy
	client *kubeapi.Client   // nil without an API server
	agent  *nodeagent.Agent  // nil without one
	pods   *podwatch.Watcher // nil without one, or with --watch-pods=false
	ownPod *summary.Pod      // nil unless the API server's token names one
	gpus   *presence.Judge
	usage  *usage.Monitor
	// podWriter is nil without --pod-status.
	podWriter *podwriter.Writer
	metrics   *metrics.Metrics
	history   *faults.History
	refusals  describe.Refusals

	startedAt time.Time
	// configRevision is nil for the built-in config.
	configRevision atomic.Pointer[string]
}

// Run works until ctx ends. Whatever can be wrong with the options shows before a socket is touched.
func Run(ctx context.Context, opts Options) error {
	d := &daemon{Options: opts, metrics: metrics.New(opts.Version), startedAt: time.Now().UTC().Truncate(time.Millisecond)}

	// 1. Do what can fail because of a flag or a file.
	start, err := reload.LoadFirst(d.ConfigPath, d.StateDir)
	if err != nil {
		return err
	}
	if err := d.connect(); err != nil {
		return err
	}
	web, err := net.Listen("tcp", d.HTTPAddress)
	if err != nil {
		return fmt.Errorf("cannot serve probes and metrics: %w; choose another --http-address", err)
	}
	defer func() { _ = web.Close() }()
	d.Log.Info("starting", "version", d.Version, "rules", len(start.Config.Rules), "http", web.Addr().String())

	// 2. Read what the last proxy stored, and start to admit pods.
	d.warnOfDamage(start.Damaged)
	d.history, err = faults.Open(d.StateDir)
	d.warnOfDamage(err)
	d.gpus = d.newGPUJudge()
	d.proxy, err = admission.Start(start.Config, d.admissionOptions(ctx))
	if err != nil {
		return errors.Join(err, start.Refused)
	}
	defer d.proxy.Close()
	d.configureNVIDIA(false) // before the start-up probe passes, which lets that plugin start
	d.reportFirstConfig(start)
	d.setUpUsage()
	socket, err := describe.Listen(d.Admission.VendorDir)
	if err != nil {
		return err
	}

	// 3. Start the inputs and the reports. Those that leaving needs outlive ctx.
	ctx, exit := context.WithCancelCause(ctx)
	defer exit(nil)
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()
	d.reportToOwners(ctx, &tasks)
	hardware := d.newHardwareWatcher(exit)
	tasks.Go(func() { hardware.Run(background) })
	tasks.Go(func() { d.follow(background, hardware) })
	tasks.Go(func() { d.followIdleness(ctx) })
	tasks.Go(func() { d.watchConfig(ctx, start) })
	tasks.Go(func() { d.measure(ctx) })
	tasks.Go(func() { probes.Serve(background, web, d.proxy, d.metrics.Handler(d.proxy)) })
	tasks.Go(func() { describe.Serve(background, socket, d.state) })
	if d.agent != nil {
		proxy := d.keepingCordon()
		tasks.Go(func() { proxy.keeper.Run(background) })
		tasks.Go(func() { d.agent.Run(background, proxy) })
		tasks.Go(func() { d.agent.PublishSummary(ctx, d.proxy, d.summarize) })
	}
	if d.pods != nil {
		tasks.Go(func() { d.pods.Run(background) })
	}

	// 4. Leave.
	<-ctx.Done()
	d.Log.Info("stopping")
	d.leave(background)
	if cause := context.Cause(ctx); errors.Is(cause, nvmlrestart.Err) {
		return cause
	}
	return nil
}

// connect builds the parts that need the API server, if there is one.
func (d *daemon) connect() error {
	if d.NodeName == "" {
		return nil
	}
	client, err := kubeapi.Connect(d.Kubeconfig, "share-proxy/"+d.Version)
	if err != nil {
		return err
	}
	d.client = client
	d.Admission.DRA.Name = d.NodeName
	d.Admission.DRA.Client = client
	if namespace, uid := client.OwnPod(); uid != "" {
		d.ownPod = &summary.Pod{Namespace: namespace, UID: uid}
	}
	d.agent = nodeagent.New(client, d.NodeName, d.Log)
	if d.WatchPods {
		d.pods = podwatch.New(client.CoreV1().Pods(metav1.NamespaceAll), d.NodeName, d.Log)
		d.Admission.Pods = d.pods
	}
	return nil
}

func (d *daemon) admissionOptions(ctx context.Context) admission.Options {
	opts := d.Admission
	opts.Log = d.Log
	opts.DRA.StateDir = d.StateDir
	opts.CannotKill = enforce.WhyCannotKill(d.Usage)
	opts.NoGPU = d.gpus.Idle
	opts.Cordon = d.firstCordon(ctx)
	opts.OnCall = func(c core.Call) {
		d.metrics.ObserveCall(c)
		d.refusals.Observe(c)
	}
	return opts
}

// measure runs the monitor until ctx ends, and then stores what the next proxy needs of it.
func (d *daemon) measure(ctx context.Context) {
	d.usage.Run(ctx)
	err := d.usage.SaveProven()
	if err != nil {
		d.Log.Warn("needs attention", "problem", err)
	}
}

func (d *daemon) setUpUsage() {
	kubeletSocket := filepath.Join(d.Admission.KubeletDir, api.KubeletSocket)
	enforcer := enforce.New(d.proxy, enforce.Options{
		KubeletSocket: kubeletSocket,
		HasPodWatch:   d.Admission.Pods != nil,
		Warn:          d.warnPod,
		Log:           d.Log,
	})
	d.usage = usage.New(d.proxy, usage.Options{
		Processes:     d.Usage,
		KubeletSocket: kubeletSocket,
		StateDir:      d.StateDir,
		Cgroups:       d.Admission.Cgroups,
		Pods:          d.Admission.Pods,
		Enforcer:      enforcer,
	})
	d.metrics.ShowUsage(d.usage.Latest, d.PodMetrics)
}
