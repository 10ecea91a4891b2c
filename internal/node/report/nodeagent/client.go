package nodeagent

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
)

// client makes the requests for one Node, and keeps the newest copy of it.
type client struct {
	api  corev1client.NodeInterface
	name string

	mu      sync.Mutex
	node    *corev1.Node
	changed wait.Broadcast
}

// latest returns the Node, or nil until it has been read, and a channel that is closed at the next copy.
func (c *client) latest() (node *corev1.Node, changed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.node, c.changed.Next()
}

// replace keeps a copy whatever its version, since versions go back when a cluster is restored.
func (c *client) replace(node *corev1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.node = node
	c.changed.Notify()
}

// keepIfNewer is for the copies from the watch and from patches, which can overtake each other.
func (c *client) keepIfNewer(node *corev1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.node == nil || versionOf(node) >= versionOf(c.node) {
		c.node = node
		c.changed.Notify()
	}
}

func versionOf(node *corev1.Node) uint64 {
	version, _ := strconv.ParseUint(node.ResourceVersion, 10, 64)
	return version
}

func (c *client) get(ctx context.Context, timeout time.Duration) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c.api.Get(ctx, c.name, metav1.GetOptions{})
}

func (c *client) watch(ctx context.Context, length time.Duration) (watch.Interface, error) {
	return c.api.Watch(ctx, metav1.ListOptions{
		FieldSelector:  fields.OneTermEqualSelector(metav1.ObjectNameField, c.name).String(),
		TimeoutSeconds: new(int64(length.Seconds())),
	})
}

// patch returns the Node as it is after the change. It goes through the status, which takes
// labels and annotations too but never the spec.
func (c *client) patch(ctx context.Context, change patch) (*corev1.Node, error) {
	body, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	node, err := c.api.Patch(ctx, c.name, types.MergePatchType, body, metav1.PatchOptions{}, "status")
	if err != nil {
		return nil, err
	}
	c.keepIfNewer(node)
	return node, nil
}
