package dra

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/podclaims"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
)

// apiServer makes the driver's reads of the API server. None comes from a cache, since a watch can lag.
type apiServer struct {
	client kubernetes.Interface
	node   string
	// lacksMounts is set in a pod that does not have the driver's directories.
	lacksMounts bool
}

// isDRARemoved reports whether a request was denied because DRA has been taken off the manifests. The pod then lacks
// the driver's mounts too, so no claim can be prepared any more. Any other denial proves nothing, and may pass.
func (a *apiServer) isDRARemoved(err error) bool { return a.lacksMounts && kubeapi.Denied(err) }

// errNoNode is the outcome of kubectl delete node, until the kubelet starts again.
var errNoNode = errors.New("cannot publish ResourceSlices, because this node's Node has been deleted; restart its kubelet to make it again")

func (a *apiServer) nodeUID(ctx context.Context) (types.UID, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	node, err := a.client.CoreV1().Nodes().Get(ctx, a.node, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", errNoNode
	}
	if err != nil {
		return "", err
	}
	return node.UID, nil
}

// listSlices returns, for each device that the API server has of this node, whether it is tainted.
func (a *apiServer) listSlices(ctx context.Context) (tainted map[string]bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	ours := fields.Set{resourceapi.ResourceSliceSelectorNodeName: a.node, resourceapi.ResourceSliceSelectorDriver: api.Driver}
	list, err := a.client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: ours.String()})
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
func (a *apiServer) hasOpenSlices(ctx context.Context) (bool, error) {
	tainted, err := a.listSlices(ctx)
	return slices.Contains(slices.Collect(maps.Values(tainted)), false), err
}

func (a *apiServer) listPods(ctx context.Context, selector fields.Set) (*corev1.PodList, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	return a.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
}

func (a *apiServer) listBoundPods(ctx context.Context) (*corev1.PodList, error) {
	return a.listPods(ctx, fields.Set{"spec.nodeName": a.node})
}

// isPodBinding reports whether the scheduler has chosen this node for a pod that still waits, as for a
// volume. Until it is bound, only the scheduler may know which devices it has.
func (a *apiServer) isPodBinding(ctx context.Context) (bool, error) {
	pods, err := a.listPods(ctx, fields.Set{"spec.nodeName": "", "status.nominatedNodeName": a.node})
	if a.isDRARemoved(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return len(pods.Items) > 0, nil
}

func (a *apiServer) getClaim(ctx context.Context, namespace, name string) (*resourceapi.ResourceClaim, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	return a.client.ResourceV1().ResourceClaims(namespace).Get(ctx, name, metav1.GetOptions{})
}

// podClaims is what the live pods of this node have.
type podClaims struct {
	// claims are by UID.
	claims map[string]*resourceapi.ResourceClaim
	// devices has the names of this driver's devices in those claims.
	devices sets.Set[string]
	// unread has, as namespace/name, the claims that a pod names but that are gone, or that the proxy may not read.
	unread sets.Set[string]
	// denied is set if the proxy may not read one of those.
	denied error
}

// mayInclude reports whether a pod has a claim, or may have it. The name is empty if it is not known.
func (p podClaims) mayInclude(uid, name string) bool {
	mayBeUnread := p.unread.Has(name) || (name == "" && len(p.unread) > 0)
	return p.claims[uid] != nil || mayBeUnread
}

// allocated returns a pod's claim if that has devices of this driver, or else nil.
func (p podClaims) allocated(uid string) *resourceapi.ResourceClaim {
	if claim := p.claims[uid]; claim != nil && len(ourResults(claim)) > 0 {
		return claim
	}
	return nil
}

// claimsOfPods reads the pods that are bound to this node, and then each of their claims.
func (a *apiServer) claimsOfPods(ctx context.Context) (podClaims, error) {
	found := podClaims{claims: map[string]*resourceapi.ResourceClaim{}, devices: sets.New[string](), unread: sets.New[string]()}
	pods, err := a.listBoundPods(ctx)
	if err != nil {
		return found, err
	}
	for _, pod := range pods.Items {
		for _, name := range podclaims.Names(&pod) {
			claim, err := a.getClaim(ctx, pod.Namespace, name)
			switch {
			case apierrors.IsNotFound(err):
				found.unread.Insert(pod.Namespace + "/" + name)
			case kubeapi.Denied(err):
				found.unread.Insert(pod.Namespace + "/" + name)
				found.denied = err
			case err != nil:
				return found, err
			default:
				found.claims[string(claim.UID)] = claim
				for _, result := range ourResults(claim) {
					found.devices.Insert(result.Device)
				}
			}
		}
	}
	return found, nil
}
