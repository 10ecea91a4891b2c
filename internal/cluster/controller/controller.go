// Package controller is share-proxy-controller. It makes room for waiting pods, keeps namespaces to their quotas,
// and makes the claim templates for memory that is asked for by name. Its state is only in the objects that it acts on.
package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// Name is the source of the controller's Events, and the name of its Lease.
const Name = "share-proxy-controller"

// Options are the controller's flags.
type Options struct {
	// DryRun evicts no pod and holds none back. Events say what would happen.
	DryRun bool
	// Patience is how long a pod must have been unschedulable before room is made for it.
	Patience time.Duration
	// MaxEvictionsPerHour is for the whole cluster.
	MaxEvictionsPerHour int
	// LeaseNamespace is empty for the pod's own.
	LeaseNamespace                string
	MetricsAddress, ProbesAddress string
}

// parts is what the reconcilers share.
type parts struct {
	Options
	client  kubernetes.Interface
	watcher *inventory.Watcher
	events  *events.Recorder
}

// Run returns when the context ends, or when this replica has lost the lead.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	p, err := connect(ctx, config, o)
	if err != nil {
		return err
	}
	mgr, err := manager.New(config, manager.Options{
		LeaderElection:                true,
		LeaderElectionID:              Name,
		LeaderElectionNamespace:       o.LeaseNamespace,
		LeaderElectionReleaseOnCancel: true,
		Metrics:                       metricsserver.Options{BindAddress: o.MetricsAddress},
		HealthProbeBindAddress:        o.ProbesAddress,
		LivenessEndpointName:          "/livez",
	})
	if err != nil {
		return fmt.Errorf("start the controller: %w", err)
	}
	err = errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("inventory", p.checkSynced),
		mgr.Add(watching{Watcher: p.watcher}),
		addRoom(mgr, p),
		addQuota(mgr, p),
		addTemplates(mgr, p),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func connect(ctx context.Context, config *rest.Config, o Options) (parts, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return parts{}, err
	}
	reader, err := inventory.NewReader(config)
	if err != nil {
		return parts{}, err
	}
	watcher, err := inventory.NewWatcher(ctx, reader)
	if err != nil {
		return parts{}, err
	}
	if err := watcher.CheckWatch(ctx); err != nil {
		return parts{}, err
	}
	return parts{Options: o, client: client, watcher: watcher, events: events.NewRecorder(client.CoreV1(), Name)}, nil
}

func (p parts) checkSynced(*http.Request) error {
	if !p.watcher.Synced() {
		return errors.New("the cluster has not been read yet")
	}
	return nil
}

// watching also runs on a replica that does not lead, so that it can take over at once.
type watching struct{ *inventory.Watcher }

func (w watching) Start(ctx context.Context) error {
	w.Run(ctx)
	return nil
}

func (watching) NeedLeaderElection() bool { return false }
