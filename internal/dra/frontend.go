// Package dra offers the core's devices through Dynamic Resource Allocation. It publishes them as
// ResourceSlices, and prepares a claim by handing the vendor's reply to the runtime as a CDI spec.
//
// It does nothing, and needs no permission or mount, until a rule with via: dra takes a device.
package dra

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/dra/store"
	"github.com/share-proxy/share-proxy/internal/upstream"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/timing"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// damagedDevices is the subject of the problem that the file of the devices cannot be read.
const damagedDevices = "dra devices"

// Node says where the driver runs. The zero value is a node on which it cannot.
type Node struct {
	Name string
	// Connect returns a client of the API server. It is nil if there is none.
	Connect func() (kubernetes.Interface, error)
	// StateDir outlives the pod.
	StateDir string
	// RegistryDir is where the kubelet looks for plugins, and CDIDir where the runtime looks for specs.
	// PluginDir is for the driver's socket, and has the same path on the node.
	RegistryDir, PluginDir, CDIDir string
}

// Options are those of a front end.
type Options struct {
	Node
	// OnCall, if set, is told of each attempt to prepare a claim. It must not block.
	OnCall func(core.Call)
	Timing timing.Timing
	Log    *slog.Logger
}

// FrontEnd is the DRA driver of one node.
type FrontEnd struct {
	Options
	core  *core.Core
	store *store.Store
	// ranBefore is set if an earlier proxy was a DRA driver here. The kubelet may then have claims to unprepare.
	ranBefore bool
	// suspect is rung when a claim finds no room, which a claim that was never unprepared can cause.
	suspect wait.Bell
	// writeFailed and readFailed are rung when a claim fails in a way that others may too.
	writeFailed, readFailed wait.Bell
	// absences asks the driver to leave the kubelet until the channel that is sent is closed.
	absences  chan (<-chan struct{})
	turns     claimTurns
	leftovers leftovers
	handover  handover

	// These are set before the kubelet can call. Specs stays nil in a pod without the driver's mounts.
	vendors *upstream.Vendors
	api     kubernetes.Interface
	specs   *cdi.Cache
}

// New gives the core what an earlier proxy had published and prepared.
func New(c *core.Core, opts Options) *FrontEnd {
	f := &FrontEnd{
		Options: opts, core: c, leftovers: newLeftovers(),
		suspect: wait.NewBell(), writeFailed: wait.NewBell(), readFailed: wait.NewBell(), absences: make(chan (<-chan struct{})),
	}
	if opts.StateDir != "" {
		var found store.Contents
		f.store, found = store.Open(opts.StateDir, func(d store.Damage) {
			// The problem can end before it would be logged, when the file is written anew.
			f.Log.Warn("a file of the DRA driver is damaged", "error", d.Err)
			subject := damagedDevices
			if d.IsClaim {
				subject = claimSubject(d.UID)
			}
			c.SetProblem(subject, d.Err)
		})
		for uid := range found.Lost {
			f.leftovers.noteTrouble(uid, "")
		}
		c.RestorePool(found.Devices, found.Claims, found.Lost)
		f.ranBefore = found.Exists
	}
	c.SetDriver(core.ErrDriverStarting)
	c.SetDriverFault(partServer, core.ErrDriverStarting)
	return f
}

// Run works until ctx ends. The slices stay, so that the next proxy's pods are scheduled meanwhile.
func (f *FrontEnd) Run(ctx context.Context, vendors *upstream.Vendors) {
	f.vendors = vendors
	if !f.ranBefore && !f.await(ctx, func(s core.Snapshot) bool { return s.WantsDRA }) {
		return
	}
	ctx = klog.NewContext(ctx, klog.Background())
	var tasks sync.WaitGroup
	defer tasks.Wait()
	unusable := f.setUp()
	if unusable == nil {
		removed := newRemovals(f.Node)
		tasks.Go(func() { removed.run(ctx) })
		tasks.Go(func() { f.serve(ctx, removed.sockets) })
		tasks.Go(func() { f.keepSpecs(ctx, removed.specs) })
		tasks.Go(func() { f.checkDirs(ctx) })
		tasks.Go(func() { f.checkAccess(ctx) })
	}
	if f.store != nil {
		tasks.Go(func() { f.survey(ctx) })
	}
	startPublishing := sync.OnceFunc(func() { tasks.Go(func() { f.publish(ctx) }) })
	if f.awaitUsable(ctx, unusable, startPublishing) {
		startPublishing()
		f.watchClasses(ctx)
	}
}

// await reports false if ctx ends before the core's state is as wanted.
func (f *FrontEnd) await(ctx context.Context, wanted func(core.Snapshot) bool) bool {
	for {
		snap := f.core.Snapshot()
		if wanted(snap) {
			return true
		}
		select {
		case <-snap.Changed:
		case <-ctx.Done():
			return false
		}
	}
}

const fixManifests = "add the kustomize component dra, or set the chart's dra.enabled"

// setUp says what the pod lacks to be a DRA driver. It needs no answer from the API server, so pods can end
// during an outage.
func (f *FrontEnd) setUp() (err error) {
	if f.Connect == nil {
		return errors.New("DRA needs the API server; run share-proxy with --node-name")
	}
	f.api, err = f.Connect()
	if err != nil {
		return err
	}
	if f.store == nil {
		return errors.New("DRA needs --state-dir, to remember its claims; apply the manifests of this release")
	}
	for _, dir := range []string{f.RegistryDir, f.PluginDir, f.CDIDir} {
		if _, err := os.Stat(dir); err != nil {
			return fmt.Errorf("the node's %s is not mounted; %s", dir, fixManifests)
		}
	}
	f.specs, err = cdi.NewCache(cdi.WithSpecDirs(f.CDIDir), cdi.WithAutoRefresh(false))
	if err != nil {
		return fmt.Errorf("cannot use %s for CDI specs: %w", f.CDIDir, err)
	}
	return nil
}

// awaitUsable returns once there is something to publish or remove, and the cluster has been found to take it.
// Local says what the pod lacks, if anything. While the driver cannot run, an earlier proxy's slices would
// still attract pods, so it calls startPublishing to have them tainted.
func (f *FrontEnd) awaitUsable(ctx context.Context, local error, startPublishing func()) bool {
	defer f.core.SetProblem("dra", nil)
	for pause := kubeapi.Backoff(0); local == nil && f.mayHaveLeftSlices(ctx) || f.await(ctx, isNeeded); {
		unusable := local
		if unusable == nil {
			unusable = f.probe(ctx)
		}
		if ctx.Err() != nil {
			break
		}
		f.core.SetDriver(unusable)
		if unusable == nil {
			return true
		}
		if f.ranBefore && f.api != nil {
			if open, _ := f.hasOpenSlices(ctx); open {
				startPublishing()
			}
		}
		// While a rule wants DRA, its devices already carry the message.
		if snap := f.core.Snapshot(); snap.WantsDRA || len(snap.Pool.Claims) == 0 {
			f.core.SetProblem("dra", nil)
		} else {
			f.core.SetProblem("dra", fmt.Errorf("pods still have devices through DRA, and cannot end without the driver: %w", unusable))
		}
		if !wait.Sleep(ctx, min(pause.Next(), 10*time.Second)) {
			break
		}
		if !isNeeded(f.core.Snapshot()) {
			f.core.SetProblem("dra", nil)
		}
	}
	return false
}

// mayHaveLeftSlices reports whether an earlier proxy's slices may still be there, though no device is
// left to publish. Only the publisher removes them.
func (f *FrontEnd) mayHaveLeftSlices(ctx context.Context) bool {
	if isNeeded(f.core.Snapshot()) {
		return false
	}
	devices, err := f.listSlices(ctx)
	return len(devices) > 0 || err != nil && !kubeapi.Denied(err) && !apierrors.IsNotFound(err)
}

func isNeeded(s core.Snapshot) bool { return s.WantsDRA || len(s.Published.Retired) > 0 }
