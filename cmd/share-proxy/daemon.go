package main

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

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/input/facts"
	"github.com/share-proxy/share-proxy/internal/input/podwatch"
	"github.com/share-proxy/share-proxy/internal/sidecar"
	"github.com/share-proxy/share-proxy/internal/usage"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/internal/view/describe"
	"github.com/share-proxy/share-proxy/internal/view/faults"
	"github.com/share-proxy/share-proxy/internal/view/metrics"
	"github.com/share-proxy/share-proxy/internal/view/node"
)

const (
	// drain is for the pods that were bound before the scheduler saw the count of 0.
	drain           = 500 * time.Millisecond
	withdrawTimeout = 2 * time.Second
)

// daemon wires the proxy to what feeds it and what reports on it.
type daemon struct {
	log      *slog.Logger
	nodeName string
	proxy    *sidecar.Sidecar
	agent    *node.Agent       // nil without an API server
	pods     *podwatch.Watcher // nil without one, or with --watch-pods=false
	ownPod   *summary.Pod      // nil unless the API server's token names one
	usage    *usage.Monitor
	metrics  *metrics.Metrics
	history  *faults.History
	refusals describe.Refusals
	// rejected says why the config file is not the config in use.
	rejected atomic.Pointer[string]
}

// serve runs until ctx ends. Whatever can be wrong with its settings shows before a socket is touched.
func serve(ctx context.Context, f runFlags, log *slog.Logger, hangups <-chan os.Signal) error {
	start, err := firstConfig(f.config, f.stateDir)
	if err != nil {
		return err
	}
	d := &daemon{log: log, nodeName: f.nodeName, metrics: metrics.New(buildVersion())}
	f.proxy.DRA.StateDir = f.stateDir
	f.proxy.Log, f.proxy.OnCall = log, func(c core.Call) {
		d.metrics.ObserveCall(c)
		d.refusals.Observe(c)
	}
	if f.nodeName == "" {
		f.proxy.Labels = f.labels
	} else {
		client, err := kubeapi.Connect(f.kubeconfig, "share-proxy/"+buildVersion())
		if err != nil {
			return err
		}
		f.proxy.DRA.Name, f.proxy.DRA.Connect = f.nodeName, client.Clientset
		if namespace, uid := client.OwnPod(); uid != "" {
			d.ownPod = &summary.Pod{Namespace: namespace, UID: uid}
		}
		if d.agent = node.New(client, f.nodeName, log); f.watchPods {
			d.pods = podwatch.New(client.Pods, f.nodeName, log)
			f.proxy.Pods = d.pods
		}
	}
	web, err := net.Listen("tcp", f.httpAddress)
	if err != nil {
		return fmt.Errorf("cannot serve probes and metrics: %w; choose another --http-address", err)
	}
	defer func() { _ = web.Close() }()
	log.Info("starting", "version", buildVersion(), "rules", len(start.config.Rules), "http", web.Addr().String())
	d.reportStart(start)
	d.openHistory(f.stateDir)
	kept := cordonCopy{f.stateDir}
	if d.agent != nil {
		f.proxy.Cordon = d.firstCordon(ctx, kept)
	}
	if d.proxy, err = sidecar.Start(start.config, f.proxy); err != nil {
		return err
	}
	defer d.proxy.Close()
	d.usage = usage.New(d.proxy, usage.Options{
		Processes: f.usage, KubeletSocket: filepath.Join(f.proxy.KubeletDir, api.KubeletSocket), Pods: f.proxy.Pods,
		Warn: d.warnPod, OnOveruse: d.refreshSummary, Log: log,
	})
	d.metrics.ShowUsage(d.usage.Latest, f.podMetrics)
	socket, err := describe.Listen(f.proxy.VendorDir)
	if err != nil {
		return err
	}

	ctx, restart := context.WithCancelCause(ctx)
	defer restart(nil)
	// These outlive ctx, because leaving needs them.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()
	recovery := newRecovery(f.proxy.VendorDir, restart)
	hardware := facts.NewWatcher(log, func(inventory facts.Inventory) {
		d.setInventory(inventory)
		recovery.consider(inventory, d.proxy.Snapshot())
	})
	tasks.Go(func() { hardware.Run(background) })
	tasks.Go(func() { d.follow(background, hardware) })
	tasks.Go(func() { d.usage.Run(ctx) })
	tasks.Go(func() { serveHTTP(background, web, d.proxy, d.metrics.Handler(d.proxy)) })
	tasks.Go(func() { describe.Serve(background, socket, d.state) })
	if d.agent != nil {
		keeper := &cordonKeeper{Sidecar: d.proxy, kept: kept, failed: wait.NewBell()}
		tasks.Go(func() { keeper.retry(background) })
		tasks.Go(func() { d.agent.Run(background, keeper) })
		tasks.Go(func() { d.agent.PublishSummary(ctx, d.proxy, d.summarize) })
	}
	if d.pods != nil {
		tasks.Go(func() { d.pods.Run(background) })
	}
	tasks.Go(func() { d.watchConfig(ctx, f, start, hangups) })

	<-ctx.Done()
	log.Info("stopping")
	d.leave(background)
	if cause := context.Cause(ctx); errors.Is(cause, errRestartForNVML) {
		return cause
	}
	return nil
}

// leave turns the scheduler away before the kubelet loses the proxy.
func (d *daemon) leave(ctx context.Context) {
	withdraw := func() bool {
		ctx, cancel := context.WithTimeout(ctx, withdrawTimeout)
		defer cancel()
		return d.agent != nil && d.agent.Withdraw(ctx, d.proxy)
	}
	withdrawn := withdraw()
	if d.agent != nil {
		marking, cancel := context.WithTimeout(ctx, drain)
		defer cancel()
		d.agent.MarkStopped(marking, d.summarize)
	}
	if withdrawn {
		wait.Sleep(ctx, drain)
		d.proxy.Close()
		withdraw() // the kubelet's own refresh may have come in between
	}
}

func (d *daemon) warn(reason, message string) {
	if d.agent != nil {
		d.agent.Warn(reason, message)
	}
}

func (d *daemon) warnPod(pod core.PodRef, reason, message string) {
	if d.agent != nil {
		d.agent.WarnPod(pod.Name, pod.UID, reason, message)
	}
}

func (d *daemon) refreshSummary() {
	if d.agent != nil {
		d.agent.RefreshSummary()
	}
}

func (d *daemon) summarize() *summary.Node {
	snap := d.proxy.Snapshot()
	if !snap.Config.Node.Facts {
		return nil
	}
	s := describe.Summarize(snap, d.usage.Latest())
	s.Proxy = buildVersion()
	s.Pod = d.ownPod
	return &s
}

func (d *daemon) state(req describe.Request) describe.State {
	measured := d.usage.Fresh()
	snap := d.proxy.Snapshot()
	s := describe.Capture(snap, req)
	describe.AddUsage(&s.Report, measured)
	s.Report.Notes = append(s.Report.Notes, warningNotes(snap.Config)...)
	s.Report.Notes = append(s.Report.Notes, d.history.Notes()...)
	s.Report.Version, s.Report.Node, s.Report.Refusals = buildVersion(), d.nodeName, d.refusals.Latest()
	if text := d.rejected.Load(); text != nil {
		s.Report.AddProblems(*text)
	}
	if d.agent != nil {
		s.Report.AddProblems(d.agent.Problems()...)
		s.Report.Notes = append(s.Report.Notes, d.agent.Notes()...)
	}
	if s.Report.Notes = append(s.Report.Notes, d.proxy.Notes()...); d.pods != nil {
		s.Report.Notes = append(s.Report.Notes, d.pods.Notes()...)
	}
	return s
}
