package configsync

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/cluster/paged"
)

// Helm takes over an object that has its label and annotations, and changes without a conflict the fields that were
// written in its name. So a release can go on to the value manifests, which has objects of the same names.
const (
	helmFieldManager        = "helm"
	helmLabel               = "app.kubernetes.io/managed-by"
	helmReleaseAnnotation   = "meta.helm.sh/release-name"
	helmNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// store reads and writes the kinds that the release generates.
type store struct {
	namespace, release string
	clients            map[string]kindClient
	// live is from the latest read.
	live inventory
}

// kindClient is a client of one kind, without that kind's Go types.
type kindClient struct {
	each   func(ctx context.Context, visit func(metav1.Object)) error
	apply  func(ctx context.Context, name string, body []byte) error
	merge  func(ctx context.Context, name string, patch []byte) error
	delete func(ctx context.Context, name string, options metav1.DeleteOptions) error
}

type typedClient[Item metav1.Object, List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (Item, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

func newKindClient[Item metav1.Object, List runtime.Object](c typedClient[Item, List]) kindClient {
	return kindClient{
		each: func(ctx context.Context, visit func(metav1.Object)) error {
			return paged.Each(ctx, c.List, metav1.ListOptions{}, visit)
		},
		apply: func(ctx context.Context, name string, body []byte) error {
			_, err := c.Patch(ctx, name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: helmFieldManager, Force: new(true)})
			return err
		},
		merge: func(ctx context.Context, name string, patch []byte) error {
			_, err := c.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
			return err
		},
		delete: c.Delete,
	}
}

func (j *job) openStore(ctx context.Context) (_ *store, err error) {
	s := &store{namespace: j.Namespace, release: j.Release, clients: map[string]kindClient{}}
	admission := j.client.AdmissionregistrationV1()
	if j.Classes {
		s.live.classOwner, err = j.readOwner(ctx, j.Name+classOwnerSuffix)
		if err != nil {
			return nil, err
		}
		s.clients[classKind] = newKindClient(j.client.ResourceV1().DeviceClasses())
	}
	if j.Policies {
		s.live.policyOwner, err = j.readOwner(ctx, j.Name+policyOwnerSuffix)
		if err != nil {
			return nil, err
		}
		s.clients[policyKind] = newKindClient(admission.ValidatingAdmissionPolicies())
		s.clients[bindingKind] = newKindClient(admission.ValidatingAdmissionPolicyBindings())
	}
	if j.Given.Controller {
		s.live.controllerOwner, err = j.readOwner(ctx, j.Name+controllerOwnerSuffix)
		if err != nil {
			return nil, err
		}
		s.clients[mutatingKind] = newKindClient(admission.MutatingAdmissionPolicies())
		s.clients[mutatingBindingKind] = newKindClient(admission.MutatingAdmissionPolicyBindings())
	}
	return s, s.read(ctx)
}

func (j *job) readOwner(ctx context.Context, name string) (metav1.OwnerReference, error) {
	role, err := j.client.RbacV1().ClusterRoles().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return metav1.OwnerReference{}, fmt.Errorf("read the owner of the generated objects: %w", err)
	}
	return metav1.OwnerReference{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: name, UID: role.UID}, nil
}

func (s *store) read(ctx context.Context) error {
	s.live.objects = map[key]metav1.Object{}
	for kind, client := range s.clients {
		err := client.each(ctx, func(obj metav1.Object) { s.live.objects[key{kind: kind, name: obj.GetName()}] = obj })
		if isMutating(kind) && apierrors.IsNotFound(err) {
			return fmt.Errorf("--controller: this cluster has no %s, which quotas and memory by name need; "+
				"upgrade to Kubernetes 1.36 or later, or leave that flag out, since making room works without it", mutatingKind)
		}
		if err != nil && !apierrors.IsNotFound(err) { // a cluster without DRA has no classes
			return fmt.Errorf("list each %s: %w", kind, err)
		}
	}
	return nil
}

// writingOrder puts a binding before its policy, for [inventory.isUnbound]. The controller's policies come before their
// bindings, because a binding to a ResourceQuota would otherwise need the right to read every kind.
// They also keep their order, so that a pod is given its gate or claim before another policy asks for that.
func writingOrder(obj object) int {
	switch {
	case obj.Kind == classKind, needsController(obj.Labels):
		return 0
	case obj.Kind == bindingKind:
		return 1
	}
	return 2
}

func (s *store) apply(ctx context.Context, objects []object, found findings) error {
	inOrder := func(a, b object) int { return cmp.Compare(writingOrder(a), writingOrder(b)) }
	for _, obj := range slices.SortedStableFunc(slices.Values(objects), inOrder) {
		body, err := s.encode(obj, found)
		if err != nil {
			return err
		}
		err = s.clients[obj.Kind].apply(ctx, obj.Name, body)
		if obj.Kind == classKind && apierrors.IsNotFound(err) {
			return fmt.Errorf(`apply the DeviceClass %s: %w; "via: dra" needs Kubernetes 1.36.4 or later`, obj.Name, err)
		}
		if err != nil {
			return fmt.Errorf("apply the %s %s: %w", obj.Kind, obj.Name, err)
		}
	}
	return nil
}

// encode marks an object as the release's.
func (s *store) encode(obj object, found findings) ([]byte, error) {
	record, err := json.Marshal(storedFindings{Version: findingsVersion, findings: found})
	if err != nil {
		return nil, err
	}
	obj.ObjectMeta = *obj.DeepCopy()
	obj.OwnerReferences = []metav1.OwnerReference{s.live.ownerFor(obj.Kind, obj.Labels)}
	metav1.SetMetaDataLabel(&obj.ObjectMeta, helmLabel, "Helm")
	obj.Annotations = map[string]string{
		helmReleaseAnnotation:   s.release,
		helmNamespaceAnnotation: s.namespace,
		findingsAnnotation:      string(record),
	}
	return json.Marshal(obj)
}

// own adds the release to the classes' owners.
func (s *store) own(ctx context.Context, keys []key) error {
	for _, k := range keys {
		owner, err := json.Marshal(s.live.classOwner)
		if err != nil {
			return err
		}
		if err := s.mergeOwner(ctx, k, owner); err != nil {
			return err
		}
	}
	return nil
}

// disown takes the release out of the objects' owners.
func (s *store) disown(ctx context.Context, keys []key) error {
	for _, k := range keys {
		owner, _ := s.live.ownerOf(k)
		if err := s.mergeOwner(ctx, k, fmt.Appendf(nil, `{"$patch":"delete","uid":%q}`, owner.UID)); err != nil {
			return err
		}
	}
	return nil
}

// mergeOwner changes one item of an object's ownerReferences, and nothing else.
func (s *store) mergeOwner(ctx context.Context, k key, item []byte) error {
	err := s.clients[k.kind].merge(ctx, k.name, fmt.Appendf(nil, `{"metadata":{"ownerReferences":[%s]}}`, item))
	if err != nil {
		return fmt.Errorf("change the owners of the %s %s: %w", k.kind, k.name, err)
	}
	return nil
}

func (s *store) delete(ctx context.Context, keys []key) error {
	for _, k := range keys {
		err := s.clients[k.kind].delete(ctx, k.name, onlyUID(s.live.objects[k].GetUID()))
		if unlessGone(err) != nil {
			return fmt.Errorf("delete the %s %s: %w", k.kind, k.name, err)
		}
	}
	return nil
}
