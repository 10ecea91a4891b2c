package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/templates"
)

const (
	// templateDelay gathers the changes of a busy namespace into one pass.
	templateDelay = 20 * time.Millisecond
	// classRetry is how often a namespace looks again for a DeviceClass that one of its pods waits for.
	classRetry = 2 * time.Second
	// templateRetry is the pause after the API server has refused a template, and the longest after another failure.
	templateRetry = 30 * time.Second
)

// templateMaker makes the claim templates for memory that pods ask for by name. It does so in a dry run too, since those
// pods could not start otherwise. Kubernetes' own controller watches templates, and makes a pod's claim as soon as one appears.
type templateMaker struct {
	client resourceclient.ResourceClaimTemplatesGetter
	events *events.Recorder
}

func addTemplates(mgr manager.Manager, p parts) error {
	if !p.watcher.Has(inventory.Templates) {
		return nil
	}
	m := templateMaker{client: p.client.ResourceV1(), events: p.events}
	c, err := controller.New("templates", mgr, controller.Options{
		ReconciliationTimeout: time.Minute,
		RateLimiter:           workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](templateDelay, templateRetry),
		Reconciler: reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			if err := p.watcher.AwaitSync(ctx); err != nil {
				return reconcile.Result{}, err
			}
			own := p.watcher.InNamespace(request.Name, inventory.Pods, inventory.Templates)
			classes := p.watcher.Snapshot(inventory.Classes).Classes
			return m.carryOut(ctx, request.Name, templates.Decide(own.Pods, own.Templates, classes))
		}),
	})
	if err != nil {
		return err
	}
	return c.Watch(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		return p.watcher.Subscribe(func(namespace string) {
			queue.AddAfter(reconcile.Request{NamespacedName: types.NamespacedName{Name: namespace}}, templateDelay)
		}, inventory.Pods, inventory.Templates)
	}))
}

// carryOut goes on after a failure, so that one template holds up no other. A refusal, as by
// a quota or a policy, is for the pod's owner to read, and is no failure of the controller.
func (m templateMaker) carryOut(ctx context.Context, namespace string, plan templates.Plan) (result reconcile.Result, err error) {
	all := plan.Events
	for name, missing := range plan.Missing {
		_, failure := m.client.ResourceClaimTemplates(namespace).Create(ctx, missing.Template, metav1.CreateOptions{})
		switch {
		case failure == nil:
			log.FromContext(ctx).Info("made a claim template", "template", name)
		case apierrors.IsAlreadyExists(failure): // the watch has not shown it yet
		case apierrors.IsForbidden(failure), apierrors.IsInvalid(failure):
			all = append(all, missing.Refused(failure)...)
			result.RequeueAfter = templateRetry
		default:
			err = errors.Join(err, fmt.Errorf("create the ResourceClaimTemplate %s/%s: %w", namespace, name, failure))
		}
	}
	if plan.LacksClass {
		result.RequeueAfter = classRetry
	}
	err = errors.Join(err, m.events.RaiseNew(ctx, "templates/"+namespace, all))
	if err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}
