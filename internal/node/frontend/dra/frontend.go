// Package dra offers the core's devices through Dynamic Resource Allocation. It publishes them as
// ResourceSlices, and prepares a claim by handing the vendor's reply to the runtime as a CDI spec.
//
// It does nothing, and needs no permission or mount, until a rule with via: dra takes a device.
//
// [FrontEnd] only starts these parts:
//
//   - prober finds out whether the pod and the cluster can take the driver.
//   - publisher keeps the node's ResourceSlices as the core has them.
//   - registrar serves the kubelet, and keeps the driver registered with it.
//   - preparer prepares and releases claims, with the packages store and claimspec.
//   - surveyor asks the API server which claims and retired devices no pod has any more.
//   - dirChecker and accessChecker report faults that would keep every pod from starting.
//   - watchClasses reports names that no DeviceClass leads to.
package dra

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra/claimspec"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra/store"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	"github.com/share-proxy/share-proxy/internal/node/upstream"
)

// Node says where the driver runs. The zero value is a node on which it cannot.
type Node struct {
	Name string
	// Client is nil if there is no API server.
	Client kubernetes.Interface
	// StateDir outlives the pod.
	StateDir string
	// RegistryDir is where the kubelet looks for plugins, and CDIDir where the runtime looks for specs.
	// PluginDir is for the driver's socket, and has the same path on the node.
	RegistryDir, PluginDir, CDIDir string
}

// Options are those of a front end.
type Options struct {
	Node
	SetLimits core.SetLimits
	// OnCall, if set, is told of each attempt to prepare a claim. It must not block.
	OnCall func(core.Call)
	Timing timing.Timing
	Log    *slog.Logger
}

// FrontEnd is the DRA driver of one node.
type FrontEnd struct {
	opts Options
	core *core.Core
	// store is nil without a state directory.
	store *store.Store
	// ranBefore is set if an earlier proxy was a DRA driver here. The kubelet may then have claims to unprepare.
	ranBefore bool
	// lostClaims has the UIDs of the claims whose file was damaged at the start.
	lostClaims []string
}

// New gives the core what an earlier proxy had published and prepared.
func New(c *core.Core, opts Options) *FrontEnd {
	f := &FrontEnd{opts: opts, core: c}
	if opts.StateDir != "" {
		var found store.Contents
		f.store, found = store.Open(opts.StateDir, f.reportDamage)
		f.ranBefore = found.Exists
		f.lostClaims = sets.List(found.Lost)
		c.RestorePool(found.Devices, found.Claims, found.Lost)
	}
	c.SetDriver(core.ErrDriverStarting)
	c.SetDriverFault(partServer, core.ErrDriverStarting)
	return f
}

func (f *FrontEnd) reportDamage(d store.Damage) {
	// The problem can end before it would be logged, when the file is written anew.
	f.opts.Log.Warn("a file of the DRA driver is damaged", "error", d.Err)
	if d.IsClaim {
		f.core.SetProblem(claimSubject(d.UID), d.Err)
	} else {
		f.core.SetProblem(subjectDevices, d.Err)
	}
}

// Alive says why only a restart would help the driver.
func (f *FrontEnd) Alive() error {
	for _, fault := range f.core.Snapshot().DriverFaults {
		if errors.Is(fault, errRemount) {
			return fault
		}
	}
	return nil
}

// Run works until ctx ends. The slices stay, so that the next proxy's pods are scheduled meanwhile.
func (f *FrontEnd) Run(ctx context.Context, vendors *upstream.Vendors) {
	if !f.ranBefore {
		wanted := awaitState(ctx, f.core, func(s core.Snapshot) bool { return s.WantsDRA })
		if !wanted {
			return
		}
	}
	ctx = klog.NewContext(ctx, klog.Background())
	var tasks sync.WaitGroup
	defer tasks.Wait()

	// 1. Serve the kubelet. That needs no answer from the API server, so pods can end during an outage.
	apiServer, specs, setUpErr := f.setUp()
	preparer := newPreparer(f.core, f.store, specs, vendors, f.opts, f.lostClaims)
	if setUpErr == nil {
		f.startServing(ctx, &tasks, apiServer, preparer)
	}

	// 2. Survey, even if the driver cannot run. Retired devices keep their cards from the device plugin API.
	publisher := newPublisher(f.core, f.store, apiServer, f.opts)
	if f.store != nil {
		surveyor := &surveyor{core: f.core, apiServer: apiServer, preparer: preparer, flushSlices: publisher.flush, timing: f.opts.Timing}
		tasks.Go(func() { surveyor.run(ctx) })
	}

	// 3. Publish, once the cluster has been found to take the driver.
	startPublishing := sync.OnceFunc(func() { tasks.Go(func() { publisher.run(ctx) }) })
	prober := prober{core: f.core, apiServer: apiServer, setUpErr: setUpErr, ranBefore: f.ranBefore}
	usable := prober.awaitUsable(ctx, startPublishing)
	if usable {
		startPublishing()
		watchClasses(ctx, f.core, apiServer.client)
	}
}

// startServing starts the parts that let the kubelet prepare claims, and those that report when it cannot.
func (f *FrontEnd) startServing(ctx context.Context, tasks *sync.WaitGroup, apiServer *apiServer, preparer *preparer) {
	removed := newRemovals(f.opts.Node)
	access := newAccessChecker(f.core, apiServer, f.opts)
	registrar := &registrar{
		core:       f.core,
		client:     apiServer.client,
		preparer:   preparer,
		node:       f.opts.Node,
		timing:     f.opts.Timing,
		log:        f.opts.Log,
		removed:    removed.sockets,
		readFailed: access.readFailed,
		absences:   access.absences,
	}
	dirs := dirChecker{
		core:        f.core,
		dirs:        map[string]string{partState: f.store.Dir(), partSpecs: f.opts.CDIDir},
		timing:      f.opts.Timing,
		writeFailed: preparer.writeFailed,
	}
	tasks.Go(func() { removed.run(ctx) })
	tasks.Go(func() { registrar.run(ctx) })
	tasks.Go(func() { preparer.keepSpecs(ctx, removed.specs) })
	tasks.Go(func() { dirs.run(ctx) })
	tasks.Go(func() { access.run(ctx) })
}

// setUp says what the pod lacks to be a DRA driver. It then returns no directory of specs, but still the
// API server if there is a client for it. It makes no request.
func (f *FrontEnd) setUp() (*apiServer, *claimspec.Dir, error) {
	if f.opts.Client == nil {
		return nil, nil, errors.New("DRA needs the API server; run share-proxy with --node-name")
	}
	specs, err := f.openMounts()
	return &apiServer{client: f.opts.Client, node: f.opts.Name, lacksMounts: err != nil}, specs, err
}

func (f *FrontEnd) openMounts() (*claimspec.Dir, error) {
	if f.store == nil {
		return nil, errors.New("DRA needs --state-dir, to remember its claims; apply the manifests of this release")
	}
	for _, dir := range []string{f.opts.RegistryDir, f.opts.PluginDir, f.opts.CDIDir} {
		if _, err := os.Stat(dir); err != nil {
			return nil, fmt.Errorf("the node's %s is not mounted; %s", dir, fixManifests)
		}
	}
	return claimspec.OpenDir(f.opts.CDIDir)
}

// awaitState reports false if ctx ends before the core's state is as wanted.
func awaitState(ctx context.Context, c *core.Core, wanted func(core.Snapshot) bool) bool {
	for {
		snap := c.Snapshot()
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
