package configsync

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/paged"
)

// fleet is the release's proxies at one time.
type fleet struct {
	// proxies has one for each node with a pod, by the node's name.
	proxies map[string]proxy
	// desired counts the nodes that should have a pod. It describes an earlier DaemonSet unless observed is set.
	desired  int
	observed bool
	// selector is the DaemonSet's nodeSelector.
	selector string
}

// proxy is a node and the release's pod on it.
type proxy struct {
	node nodes.Node
	pod  pod
	// readAt is when they were read.
	readAt time.Time
}

// pod is the little that is kept of each.
type pod struct {
	name, uid string
	// changed is when it was created or deleted.
	changed        time.Time
	ready, deleted bool
	// running is about the proxy's own container.
	running bool
	// backingOff is set if the kubelet cannot pull an image, or a container keeps failing.
	backingOff bool
	// standalone is set if the vendor's plugin is deployed apart, often only after the proxy.
	standalone bool
}

func (f fleet) has(node string) bool {
	_, found := f.proxies[node]
	return found
}

// missing counts the nodes that have no pod yet.
func (f fleet) missing() int { return max(0, f.desired-len(f.proxies)) }

// anyBehind reports whether a proxy may be running another config.
func (f fleet) anyBehind(revision string) bool {
	for _, p := range f.proxies {
		if p.pod.running && p.node.Summary.ConfigRevision != revision {
			return true
		}
	}
	return false
}

func (j *job) readFleet(ctx context.Context) (fleet, error) {
	set, err := j.client.AppsV1().DaemonSets(j.Namespace).Get(ctx, j.Name, metav1.GetOptions{})
	if err != nil {
		return fleet{}, fmt.Errorf("read the DaemonSet: %w", err)
	}
	f := fleet{
		proxies:  map[string]proxy{},
		desired:  int(set.Status.DesiredNumberScheduled),
		observed: set.Status.ObservedGeneration >= set.Generation,
		selector: labels.Set(set.Spec.Template.Spec.NodeSelector).String(),
	}
	standalone := set.Labels["app.kubernetes.io/component"] == "standalone"
	pods := map[string]pod{}
	ofSet := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)}
	err = paged.Each(ctx, j.client.CoreV1().Pods(j.Namespace).List, ofSet, func(p *corev1.Pod) {
		_, hasAnother := pods[p.Spec.NodeName]
		if metav1.IsControlledBy(p, set) && (!hasAnother || p.DeletionTimestamp == nil) {
			pods[p.Spec.NodeName] = readPod(p, standalone)
		}
	})
	if err != nil {
		return fleet{}, fmt.Errorf("list the proxy's pods: %w", err)
	}
	err = paged.Each(ctx, j.client.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: f.selector}, func(node *corev1.Node) {
		if p, has := pods[node.Name]; has {
			f.proxies[node.Name] = proxy{node: nodes.Read(node), pod: p, readAt: time.Now()}
		}
	})
	if err != nil {
		return fleet{}, fmt.Errorf("list the nodes: %w", err)
	}
	return f, nil
}

var backOffReasons = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CrashLoopBackOff"}

func readPod(from *corev1.Pod, standalone bool) pod {
	p := pod{name: from.Name, uid: string(from.UID), changed: from.CreationTimestamp.Time, standalone: standalone}
	if from.DeletionTimestamp != nil {
		p.deleted = true
		p.changed = from.DeletionTimestamp.Time
	}
	for _, c := range from.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			p.ready = true
		}
	}
	for _, c := range slices.Concat(from.Status.InitContainerStatuses, from.Status.ContainerStatuses) {
		if c.Name == "share-proxy" && c.State.Running != nil {
			p.running = !p.deleted
		}
		if c.State.Waiting != nil && slices.Contains(backOffReasons, c.State.Waiting.Reason) {
			p.backingOff = true
		}
	}
	return p
}
