package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/share-proxy/share-proxy/internal/cluster/paged"
)

// Reader lists objects from the API server itself, so that they are as new as the call.
type Reader struct{ clients map[Kind]*rest.RESTClient }

// NewReader makes no call yet.
func NewReader(config *rest.Config) (*Reader, error) {
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	r := &Reader{clients: map[Kind]*rest.RESTClient{}}
	for _, s := range sources {
		own := rest.CopyConfig(config)
		own.GroupVersion = &s.group
		own.APIPath = "/apis"
		if s.group == corev1.SchemeGroupVersion {
			own.APIPath = "/api"
		}
		own.ContentType = runtime.ContentTypeProtobuf
		own.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
		r.clients[s.kind], err = rest.RESTClientForConfigAndClient(own, connection)
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Scope narrows a list. The zero value is the whole cluster.
type Scope struct {
	Namespace string
	// Fields is a field selector.
	Fields string
}

// Named returns the scope of one object.
func Named(namespace, name string) Scope {
	return Scope{Namespace: namespace, Fields: metav1.ObjectNameField + "=" + name}
}

// All lists the whole cluster, one kind after another.
func (r *Reader) All(ctx context.Context) (*Cluster, error) {
	var kinds []Kind
	for _, s := range sources {
		kinds = append(kinds, s.kind)
	}
	return r.List(ctx, Scope{}, kinds...)
}

// List returns only those kinds. One that this Kubernetes lacks stays empty.
func (r *Reader) List(ctx context.Context, scope Scope, kinds ...Kind) (*Cluster, error) {
	c := &Cluster{}
	for _, s := range sources {
		if !slices.Contains(kinds, s.kind) {
			continue
		}
		err := paged.Each(ctx, r.listWatch(s, scope).ListWithContext, metav1.ListOptions{}, func(object runtime.Object) { s.add(c, s.reduce(object)) })
		if err != nil && !s.isAbsent(err) {
			return nil, fmt.Errorf("list %s: %w", s.kind, err)
		}
	}
	return c, nil
}

func (r *Reader) listWatch(s source, scope Scope) *cache.ListWatch {
	return cache.NewFilteredListWatchFromClient(r.clients[s.kind], string(s.kind), scope.Namespace, func(options *metav1.ListOptions) {
		options.FieldSelector = strings.Trim(s.only+","+scope.Fields, ",")
	})
}

// isAbsent reports whether the error of a list says that this Kubernetes lacks the kind.
func (s source) isAbsent(err error) bool { return s.optional() && apierrors.IsNotFound(err) }
