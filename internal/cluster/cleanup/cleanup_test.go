package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
)

// oneNode is a cluster whose kubelet writes its count of the shared name until it forgets that.
type oneNode struct {
	node *corev1.Node
	// proxy is the pod on it, and elsewhere one on a second node.
	proxy, elsewhere string
	count            int64
	forgetsAt        time.Time
	forgot           bool
	// noticesAt is when the kubelet reports that the proxy's devices are no longer healthy.
	noticesAt time.Time
	// pods are on it, and lack the proxy's label.
	pods []corev1.Pod
	// beforeEdit, if set, is called as each edit begins.
	beforeEdit func()
	slices     map[string][]string
}

func (c *oneNode) Node(context.Context, string) (*corev1.Node, error) {
	switch now := time.Now(); {
	case now.Before(c.noticesAt):
	case now.Before(c.forgetsAt):
		fake.SetCounts(c.node, fake.SharedGPU, c.count, 0)
	case !c.forgot:
		fake.SetCounts(c.node, fake.SharedGPU, 0, 0)
		c.forgot = true
	}
	return c.node, nil
}

func (c *oneNode) EachNode(ctx context.Context, _ string, visit func(*corev1.Node)) error {
	node, err := c.Node(ctx, "")
	visit(node)
	visit(fake.Bare("b"))
	return err
}

func (c *oneNode) EditNode(_ context.Context, _ string, _ kube.DryRun, decide func(*corev1.Node) (kube.NodeEdit, error)) error {
	if c.beforeEdit != nil {
		c.beforeEdit()
	}
	edit, err := decide(c.node)
	if edit.Taints != nil {
		c.node.Spec.Taints = edit.Taints
	}
	for key := range edit.Labels {
		delete(c.node.Labels, key)
	}
	for key := range edit.Annotations {
		delete(c.node.Annotations, key)
	}
	for key := range edit.Resources {
		delete(c.node.Status.Capacity, corev1.ResourceName(key))
		delete(c.node.Status.Allocatable, corev1.ResourceName(key))
	}
	return err
}

func (c *oneNode) Proxies(context.Context) (map[string]string, error) {
	return map[string]string{"a": c.proxy, "b": c.elsewhere}, nil
}

func (c *oneNode) PodsOn(context.Context, string) ([]corev1.Pod, error) { return c.pods, nil }
func (c *oneNode) Slices(context.Context) (map[string][]string, error)  { return c.slices, nil }

func (c *oneNode) DeleteSlice(context.Context, string, kube.DryRun) error {
	c.slices = nil
	return nil
}

func TestCleanup(t *testing.T) {
	const replicas, vram, earlier = api.Prefix + "replicas", api.Prefix + "vram", "nvidia.com/earlier"
	others := []string{"other.example/pool", "not-share-proxy.io/x", fake.GPU}
	for name, tc := range map[string]struct {
		given       func(*oneNode, *Options)
		left        []string
		shows, fail string
	}{
		"it waits for the kubelet": {given: func(*oneNode, *Options) {}, left: []string{earlier}, shows: "labels " + replicas + "=4"},
		"also for one that writes 0 back": {
			given: func(c *oneNode, _ *Options) { c.count = 0 }, left: []string{earlier}, shows: "left " + earlier},
		"a killed proxy's last counts are not taken for another plugin's": {
			given: func(c *oneNode, _ *Options) { c.noticesAt = time.Now().Add(10 * time.Second) }, left: []string{earlier}, shows: "cleaned"},
		"an earlier name goes if it is named": {
			given: func(_ *oneNode, o *Options) { o.Resources = []string{earlier, fake.GPU} }, shows: "left " + fake.GPU},
		"the label of memory limits goes": {
			given: func(c *oneNode, _ *Options) { c.node.Labels[api.MemoryLimitLabel] = "driver" },
			left:  []string{earlier}, shows: "labels " + api.MemoryLimitLabel + "=driver"},
		"a key can be kept": {
			given: func(_ *oneNode, o *Options) { o.Keep = []string{replicas} }, left: []string{earlier, replicas}, shows: "cleaned"},
		"without waiting the summary stays for the next run": {
			given: func(_ *oneNode, o *Options) { o.Timeout = 0 }, left: []string{earlier, fake.SharedGPU, summary.Annotation}, fail: "not clean yet"},
		"the counts of a node that is not Ready prove nothing": {
			given: func(c *oneNode, _ *Options) { c.node.Status.Conditions, c.noticesAt = nil, time.Now().Add(time.Hour) },
			left:  []string{earlier, fake.SharedGPU, summary.Annotation}, fail: "it is not Ready"},
		"no node is touched while the proxy is installed": {
			given: func(c *oneNode, _ *Options) { c.elsewhere = "ns/p" },
			left:  []string{earlier, fake.SharedGPU, summary.Annotation, replicas, vram}, fail: "node/b still has the proxy's pod"},
		"unless it is chosen": {
			given: func(c *oneNode, o *Options) { c.elsewhere, o.Node = "ns/p", "a" }, left: []string{earlier}, shows: "cleaned"},
		"a name that the summary remembers goes": {
			given: func(c *oneNode, _ *Options) {
				c.node.Annotations[summary.Annotation] = `{"version": 1, "stopped": true, "formerNames": ["` + earlier + `", "` + fake.SharedGPU + `"]}`
			}, shows: "cleaned"},
		"a proxy's node is not touched": {
			given: func(c *oneNode, _ *Options) { c.proxy = "ns/p" },
			left:  []string{earlier, fake.SharedGPU, summary.Annotation, replicas, vram}, fail: "still has the proxy's pod ns/p"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := fake.Summary(fake.Card(fake.Whole(0, 1), fake.Shared(0, 4)))
				s.Pod = &summary.Pod{Namespace: "gpu", UID: "gone"}
				node := fake.Node("a", s)
				node.Labels = map[string]string{replicas: "4", others[0]: "x", others[1]: "x"}
				fake.SetCounts(node, vram, 16384, 16384)
				fake.SetCounts(node, earlier, 0, 0)
				c, o := &oneNode{node: node, count: 4, forgetsAt: time.Now().Add(5 * time.Minute)}, Options{Timeout: 7 * time.Minute, DryRun: kube.DryRunNone}
				tc.given(c, &o)
				var out strings.Builder
				err := Run(t.Context(), c, o, &out)
				if (err == nil) != (tc.fail == "") || !strings.Contains(fmt.Sprint(err), tc.fail) || !strings.Contains(out.String(), tc.shows) {
					t.Errorf("got %v, want %q; want %q in:\n%s", err, tc.fail, tc.shows, &out)
				}
				node, _ = c.Node(t.Context(), "")
				got := slices.Concat(slices.Collect(maps.Keys(node.Labels)), slices.Collect(maps.Keys(node.Annotations)),
					slices.Collect(maps.Keys(nodes.Extended(node.Status.Capacity))))
				want := slices.Concat(others, tc.left)
				slices.Sort(got)
				if slices.Sort(want); !slices.Equal(got, want) {
					t.Errorf("the Node has %v, want %v", got, want)
				}
			})
		})
	}
}

func TestADryRunDoesNotTakeLastCountsForProof(t *testing.T) {
	s := fake.Summary(fake.Card(fake.Shared(0, 4)))
	s.Pod = &summary.Pod{Namespace: "gpu", UID: "gone"}
	later := time.Now().Add(time.Hour)
	c := &oneNode{node: fake.Node("a", s), count: 4, noticesAt: later, forgetsAt: later}
	var out strings.Builder
	err := Run(t.Context(), c, Options{DryRun: kube.DryRunClient}, &out)
	if err != nil || !strings.Contains(out.String(), "unless the proxy left only seconds ago") {
		t.Errorf("got %v and:\n%s", err, &out)
	}
}

func TestNothingIsRemovedWhileAProxyMayRun(t *testing.T) {
	const current, hasPod = "has a current summary", "still has the proxy's pod default/p"
	pod := func(container corev1.Container, mountsHost bool) []corev1.Pod {
		p := fake.Pod("p", "")
		p.UID, p.Spec.InitContainers = "1", []corev1.Container{container}
		if mountsHost {
			p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}}}}
		}
		return []corev1.Pod{*p}
	}
	writer := &summary.Pod{Namespace: "default", UID: "1"}
	for name, tc := range map[string]struct {
		writer                     *summary.Pod
		stopped, noSlices, rewrite bool
		pods                       []corev1.Pod
		options                    Options
		refusal                    string
	}{
		"a current summary is refused":          {refusal: current},
		"also on a chosen node":                 {options: Options{Node: "a"}, refusal: current},
		"unless it is forced":                   {options: Options{Force: true}},
		"or the kubelet has deleted the slices": {noSlices: true},
		"or its pod is gone":                    {writer: writer},
		"the summary's pod under any name":      {writer: writer, stopped: true, pods: pod(corev1.Container{Name: "x"}, false), refusal: hasPod},
		"a pod with the container's name":       {stopped: true, pods: pod(corev1.Container{Name: "share-proxy"}, true), refusal: hasPod},
		"a pod with the image, even if forced": {
			pods: pod(corev1.Container{Image: "example.com/a/share-proxy:1"}, true), options: Options{Force: true}, refusal: hasPod},
		"a user's pod of that name is no proxy": {stopped: true, pods: pod(corev1.Container{Name: "share-proxy"}, false)},
		"a proxy that writes meanwhile":         {stopped: true, rewrite: true, refusal: "has just changed"},
		"the answer is no": {
			stopped: true, options: Options{Confirm: func(nodes []string) error { return errors.New("not " + nodes[0]) }}, refusal: "not a"},
		"the answer is yes": {stopped: true, options: Options{Confirm: func([]string) error { return nil }}},
	} {
		t.Run(name, func(t *testing.T) {
			s := fake.Summary(fake.Card(fake.Shared(0, 4)))
			s.Pod, s.Stopped, s.Cards[0].Offers[0].Via = tc.writer, tc.stopped, summary.ViaDRA
			c := &oneNode{node: fake.Node("a", s), pods: tc.pods, forgot: true}
			c.node.Labels[api.Prefix+"replicas"] = "4"
			if !tc.noSlices {
				c.slices = map[string][]string{"a": {"slice"}}
			}
			if tc.rewrite {
				c.beforeEdit = func() { c.node.Annotations[summary.Annotation] += " " }
			}
			tc.options.DryRun = kube.DryRunNone
			err := Run(t.Context(), c, tc.options, &strings.Builder{})
			want := 0
			if tc.refusal != "" {
				want = 3
			}
			if left := len(c.node.Labels) + len(c.node.Annotations) + len(c.slices); left != want || !strings.Contains(fmt.Sprint(err), tc.refusal) {
				t.Errorf("%d of the label, the summary and the slice are left, with %v; want %d and %q", left, err, want, tc.refusal)
			}
		})
	}
}
