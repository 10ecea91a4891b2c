package dra

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/podclaims"
)

// This file has the driver's reads of the API server.

// listSlices returns, for each device that the API server has of this node, whether it is tainted.
func (f *FrontEnd) listSlices(ctx context.Context) (tainted map[string]bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	list, err := f.api.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: fields.Set{
		resourceapi.ResourceSliceSelectorNodeName: f.Name, resourceapi.ResourceSliceSelectorDriver: api.Driver,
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

// hasOpenSlices reports whether the API server has a device of this node without a taint.
func (f *FrontEnd) hasOpenSlices(ctx context.Context) (bool, error) {
	tainted, err := f.listSlices(ctx)
	return slices.Contains(slices.Collect(maps.Values(tainted)), false), err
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
	if f.isRemoved(err) {
		return false, nil
	}
	return err == nil && len(pods.Items) > 0, err
}

// podClaims is what the live pods of this node have.
type podClaims struct {
	// claims are by UID.
	claims  map[string]*resourceapi.ResourceClaim
	devices map[string]bool
	// unread has, as namespace/name, the claims that a pod names but that are gone, or that the proxy may not read.
	unread map[string]bool
	// denied is set if any is of the second kind.
	denied error
}

// mayInclude reports whether a pod has a claim, or may have it. The name is empty if it is not known.
func (p podClaims) mayInclude(uid, name string) bool {
	return p.claims[uid] != nil || p.unread[name] || name == "" && len(p.unread) > 0
}

// isRemoved reports whether a request was denied because DRA has been taken off the manifests. The pod then lacks
// the driver's mounts too, so no claim can be prepared any more. Any other denial proves nothing, and may pass.
func (f *FrontEnd) isRemoved(err error) bool { return f.specs == nil && kubeapi.Denied(err) }

// claimsOfPods reads the pods afresh, since a watch can lag.
func (f *FrontEnd) claimsOfPods(ctx context.Context) (podClaims, error) {
	found := podClaims{claims: map[string]*resourceapi.ResourceClaim{}, devices: map[string]bool{}, unread: map[string]bool{}}
	pods, err := f.listPods(ctx)
	if err != nil {
		return found, err
	}
	for _, pod := range pods.Items {
		for _, name := range podclaims.Names(&pod) {
			call, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
			claim, err := f.api.ResourceV1().ResourceClaims(pod.Namespace).Get(call, name, metav1.GetOptions{})
			cancel()
			switch {
			case apierrors.IsNotFound(err):
				found.unread[pod.Namespace+"/"+name] = true
			case kubeapi.Denied(err):
				found.unread[pod.Namespace+"/"+name] = true
				found.denied = err
			case err != nil:
				return found, err
			default:
				found.claims[string(claim.UID)] = claim
				for _, result := range ourResults(claim) {
					found.devices[result.Device] = true
				}
			}
		}
	}
	return found, nil
}
