package dra

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/names"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// survey asks the API server which claims this node's pods have, until ctx ends. It does so only while
// a retired device or a prepared claim may have outlived them.
func (f *FrontEnd) survey(ctx context.Context) {
	var left []string // the retired devices that the last survey had to keep, though no prepared claim has them
	next, failed := time.Now(), false
	for due := len(f.core.Snapshot().Pool.Claims) > 0; ; due = false {
		snap := f.core.Snapshot()
		for !due {
			pause := time.Hour
			if len(snap.Published.Retired) > 0 || failed {
				pause = time.Until(next)
			}
			if due = pause <= 0 || slices.ContainsFunc(unclaimed(snap), func(name string) bool { return !slices.Contains(left, name) }); due {
				break
			}
			select {
			case <-snap.Changed:
			case <-f.suspect:
				due = true
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
			snap = f.core.Snapshot()
		}
		err := f.surveyOnce(ctx, snap)
		if ctx.Err() != nil {
			return
		}
		f.core.SetProblem("dra survey", err)
		before, after := unclaimed(snap), f.core.Snapshot()
		left = slices.DeleteFunc(unclaimed(after), func(name string) bool { return !slices.Contains(before, name) })
		if next, failed = time.Now().Add(300*f.Timing.Poll), err != nil; len(left) > 0 || failed {
			next = time.Now().Add(5 * f.Timing.Poll)
		}
	}
}

// unclaimed returns the names of the retired devices that no prepared claim has.
func unclaimed(snap core.Snapshot) (devices []string) {
	if len(snap.Published.Retired) == 0 {
		return nil
	}
	claimed := snap.Pool.Claimed()
	for _, d := range snap.Published.Retired {
		if !claimed[d.Name] {
			devices = append(devices, d.Name)
		}
	}
	return devices
}

// surveyOnce drops the snapshot's retired devices and claims that no pod of this node has.
func (f *FrontEnd) surveyOnce(ctx context.Context, snap core.Snapshot) error {
	if f.api == nil { // nothing can be prepared any more, and nothing can be learnt
		f.core.DropRetired(snap.Mark, nil)
		return nil
	}
	// The scheduler gives out a device until it has seen the taint, and binds the pod a moment later.
	open, binding := map[string]bool{}, false
	if len(unclaimed(snap)) > 0 {
		// A write that is under way may still open a device that the slices now lack, or show as tainted.
		_, err := f.handOver()
		if err != nil {
			return nil // the publisher reports it, and the devices stay
		}
		if open, err = f.awaitTaints(ctx, snap.Published.Retired); err != nil {
			return err
		}
		wait.Sleep(ctx, f.Timing.Retire)
		// This comes before the list of bound pods, so that a pod on its way is in one of the two.
		if binding, err = f.isPodBinding(ctx); err != nil {
			return fmt.Errorf("devices that DRA had stay closed: %w", explain("list the pods on their way to this node", err))
		}
	}
	found, err := f.claimsOfPods(ctx)
	if kubeapi.Denied(err) && len(snap.Pool.Claims) == 0 { // the driver has been removed, and has left no pod behind
		found, err = podClaims{devices: map[string]bool{}}, nil
	} else if err != nil {
		return fmt.Errorf("devices that DRA had stay closed: %w", explain("read the claims of this node's pods", err))
	}
	for uid, claim := range snap.Pool.Claims {
		if !found.uids[uid] && !found.unread[claim.Name] {
			err = errors.Join(err, f.releaseStale(uid, snap.Mark))
		}
	}
	claimed := snap.Pool.Claimed()
	for _, d := range snap.Published.Retired {
		// One that was claimed until just now has not had its wait.
		found.devices[d.Name] = found.devices[d.Name] || open[d.Name] || claimed[d.Name] || binding
	}
	f.core.DropRetired(snap.Mark, found.devices)
	return err
}

// awaitTaints waits a while for the slices to show the devices as tainted, or not at all. It returns
// those that are still open then.
func (f *FrontEnd) awaitTaints(ctx context.Context, devices []pool.Device) (open map[string]bool, _ error) {
	for range 10 {
		tainted, err := f.listSlices(ctx)
		if kubeapi.Denied(err) || apierrors.IsNotFound(err) { // then the driver publishes none either
			return nil, nil
		} else if err != nil {
			return nil, explain("list this node's ResourceSlices", err)
		}
		open = map[string]bool{}
		for _, d := range devices {
			if isTainted, published := tainted[d.Name]; published && !isTainted {
				open[d.Name] = true
			}
		}
		if len(open) == 0 || !wait.Sleep(ctx, 5*f.Timing.Propagation) {
			break
		}
	}
	return open, nil
}

// listSlices returns, for each device that the API server has of this node, whether it is tainted.
func (f *FrontEnd) listSlices(ctx context.Context) (tainted map[string]bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	list, err := f.api.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: fields.Set{
		resourceapi.ResourceSliceSelectorNodeName: f.Name, resourceapi.ResourceSliceSelectorDriver: names.Driver,
	}.String()})
	if err != nil {
		return nil, err
	}
	tainted = map[string]bool{}
	for _, slice := range list.Items {
		for _, d := range slice.Spec.Devices {
			tainted[d.Name] = len(d.Taints) > 0
		}
	}
	return tainted, nil
}

func (f *FrontEnd) listPods(ctx context.Context) (*corev1.PodList, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	return f.api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", f.Name).String()})
}

// isPodBinding reports whether the scheduler has chosen this node for a pod that still waits, as for a
// volume. Until it is bound, only the scheduler may know which devices it has.
func (f *FrontEnd) isPodBinding(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	pods, err := f.api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.Set{"spec.nodeName": "", "status.nominatedNodeName": f.Name}.String(),
	})
	if kubeapi.Denied(err) { // the list of bound pods deals with that
		return false, nil
	}
	return err == nil && len(pods.Items) > 0, err
}

// podClaims is what the live pods of this node have.
type podClaims struct {
	uids, devices map[string]bool
	// unread has, as namespace/name, the claims that the proxy may not read.
	unread map[string]bool
}

// claimsOfPods reads the pods afresh, since a watch can lag.
func (f *FrontEnd) claimsOfPods(ctx context.Context) (podClaims, error) {
	found := podClaims{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	pods, err := f.listPods(ctx)
	if err != nil {
		return found, err
	}
	for _, pod := range pods.Items {
		for _, name := range kubeapi.ClaimNames(&pod) {
			call, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
			claim, err := f.api.ResourceV1().ResourceClaims(pod.Namespace).Get(call, name, metav1.GetOptions{})
			switch cancel(); {
			case apierrors.IsNotFound(err):
			case kubeapi.Denied(err):
				found.unread[pod.Namespace+"/"+name] = true
			case err != nil:
				return found, err
			default:
				found.uids[string(claim.UID)] = true
				for _, result := range ourResults(claim) {
					found.devices[result.Device] = true
				}
			}
		}
	}
	return found, nil
}

// releaseStale ends a claim that no pod has, unless it was prepared again after the mark.
func (f *FrontEnd) releaseStale(uid string, mark core.Mark) error {
	defer f.turns.take(uid)()
	if !f.core.HeldSince(uid, mark) {
		return nil
	}
	f.Log.Info("released a claim that no pod has", "uid", uid)
	return f.release(uid)
}
