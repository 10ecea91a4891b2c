package configsync

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	k8stesting "k8s.io/client-go/testing"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	namespace = "gpu"
	release   = "gpus"
)

var (
	nodeResource      = corev1.SchemeGroupVersion.WithResource("nodes")
	podResource       = corev1.SchemeGroupVersion.WithResource("pods")
	configMapResource = corev1.SchemeGroupVersion.WithResource("configmaps")
	setResource       = appsv1.SchemeGroupVersion.WithResource("daemonsets")
	classResource     = resourceapi.SchemeGroupVersion.WithResource("deviceclasses")
	policyResource    = admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicies")
)

// rig is a cluster with one release. Use it in a synctest bubble.
type rig struct {
	t       *testing.T
	client  *fake.Clientset
	options Options
	set     *appsv1.DaemonSet
	hosts   map[string]*host
	// revision is that of the ConfigMap.
	revision string
}

// host is a node with the release's pod. When that is annotated, its proxy takes the ConfigMap's config.
type host struct {
	summary summary.Node
	pod     *corev1.Pod
	down    bool
	// missedNudges is how many nudges find the kubelet with an old ConfigMap.
	missedNudges int
}

func newRig(t *testing.T) *rig {
	labels := map[string]string{"app": release}
	set := &appsv1.DaemonSet{ObjectMeta: named(namespace, release)}
	set.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
	set.Spec.Template.Spec.NodeSelector = map[string]string{"pool": "gpu"}
	r := &rig{t: t, set: set, hosts: map[string]*host{}}
	r.options = Options{Namespace: namespace, Release: release, Name: release, Classes: true, Policies: true, Timeout: time.Minute}
	r.client = fake.NewSimpleClientset(set, &corev1.ConfigMap{ObjectMeta: named(namespace, release)},
		&rbacv1.ClusterRole{ObjectMeta: named("", "gpus-dra")}, &rbacv1.ClusterRole{ObjectMeta: named("", "gpus-policies")},
		&rbacv1.ClusterRole{ObjectMeta: named("", "gpus-controller-policies")})
	r.client.PrependReactor("patch", "*", r.apply)
	r.client.PrependReactor("patch", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
		name := strings.TrimPrefix(action.(k8stesting.PatchAction).GetName(), "proxy-")
		h := r.hosts[name]
		h.missedNudges--
		if h.missedNudges < 0 && !h.down && h.summary.ConfigRevision != "" {
			h.summary.ConfigRevision = r.revision
			r.publish(name)
		}
		return true, h.pod, nil
	})
	return r
}

// apply stands for a server-side apply by an object's only writer. The fake's own takes many times as long.
func (r *rig) apply(action k8stesting.Action) (bool, runtime.Object, error) {
	if action.(k8stesting.PatchAction).GetPatchType() != types.ApplyPatchType {
		return false, nil, nil
	}
	obj, _, err := scheme.Codecs.UniversalDeserializer().Decode(action.(k8stesting.PatchAction).GetPatch(), nil, nil)
	testkit.Must(r.t, err)
	err = r.client.Tracker().Add(obj)
	if apierrors.IsAlreadyExists(err) {
		err = r.client.Tracker().Update(action.GetResource(), obj, "")
	}
	return true, obj, err
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID("uid-" + name)}
}

// card offers the names as replicas.
func card(gib int64, names ...string) summary.Card {
	c := summary.Card{ID: "GPU-1", MemoryMiB: gib << 10}
	for _, name := range names {
		c.Offers = append(c.Offers, summary.Offer{Name: name, Kind: "replicas", Via: summary.ViaDRA, Slots: 2})
	}
	return c
}

// addHost adds a node whose proxy has been ready for an hour, with an earlier config.
func (r *rig) addHost(name string, cards ...summary.Card) *host {
	since := metav1.NewTime(time.Now().Add(-time.Hour))
	p := &corev1.Pod{ObjectMeta: named(namespace, "proxy-"+name)}
	p.CreationTimestamp = since
	p.Labels = r.set.Spec.Selector.MatchLabels
	p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(r.set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	p.Spec.NodeName = name
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "share-proxy", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	h := &host{pod: p, summary: summary.Node{
		Version: summary.Version, ConfigRevision: "earlier", Cards: cards, Pod: &summary.Pod{Namespace: namespace, UID: string(p.UID)},
	}}
	if len(cards) == 0 {
		h.summary.GPU = summary.GPUNone
	}
	r.hosts[name] = h
	r.set.Status.DesiredNumberScheduled++
	testkit.Must(r.t, r.client.Tracker().Add(p))
	testkit.Must(r.t, r.client.Tracker().Add(&corev1.Node{ObjectMeta: named("", name)}))
	return h
}

func (r *rig) removeHost(name string) {
	delete(r.hosts, name)
	r.set.Status.DesiredNumberScheduled--
	testkit.Must(r.t, r.client.Tracker().Delete(podResource, namespace, "proxy-"+name))
	testkit.Must(r.t, r.client.Tracker().Delete(nodeResource, "", name))
}

// publish puts a host's state into the cluster. A summary without a version is left out.
func (r *rig) publish(name string) {
	h := r.hosts[name]
	node := nodeWith(r.t, name, h.summary)
	node.Labels = r.set.Spec.Template.Spec.NodeSelector
	if h.down {
		node.Status.Conditions = nil
	}
	testkit.Must(r.t, r.client.Tracker().Update(nodeResource, node, ""))
	testkit.Must(r.t, r.client.Tracker().Update(podResource, h.pod, namespace))
}

func nodeWith(t *testing.T, name string, s summary.Node) *corev1.Node {
	node := &corev1.Node{ObjectMeta: named("", name)}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	if s.Version > 0 {
		text, err := json.Marshal(s)
		testkit.Must(t, err)
		node.Annotations = map[string]string{summary.Annotation: string(text)}
	}
	return node
}

// prepare does what Helm does before the Job starts.
func (r *rig) prepare(config string) {
	r.revision = summary.ConfigRevision([]byte(config))
	for name := range r.hosts {
		r.publish(name)
	}
	objects := r.client.Tracker()
	configMap := &corev1.ConfigMap{ObjectMeta: named(namespace, release), Data: map[string]string{configKey: config}}
	testkit.Must(r.t, objects.Update(configMapResource, configMap, namespace))
	testkit.Must(r.t, objects.Update(setResource, r.set, namespace))
	testkit.Must(r.t, objects.Add(&rbacv1.RoleBinding{ObjectMeta: named(namespace, "gpus-sync")}))
	testkit.Must(r.t, objects.Add(&rbacv1.ClusterRoleBinding{ObjectMeta: named("", "gpus-sync")}))
	r.client.ClearActions()
}

// sync runs the Job for a config. It must succeed, and its log must have each of the texts.
func (r *rig) sync(config string, texts ...string) {
	r.t.Helper()
	r.prepare(config)
	r.run(texts...)
}

func (r *rig) run(texts ...string) {
	r.t.Helper()
	var log strings.Builder
	testkit.Must(r.t, r.options.Run(r.t.Context(), r.client, &log))
	for _, text := range texts {
		if !strings.Contains(log.String(), text) {
			r.t.Errorf("the log lacks %q:\n%s", text, &log)
		}
	}
}

// writes lists the last run's requests that change something, as in "patch pods/proxy-a".
func (r *rig) writes() (lines []string) {
	short := strings.NewReplacer("validatingadmissionpolicies", "policies", "validatingadmissionpolicybindings", "bindings")
	for _, action := range r.client.Actions() {
		if named, has := action.(interface{ GetName() string }); has && action.GetVerb() != "get" {
			lines = append(lines, fmt.Sprintf("%s %s/%s", action.GetVerb(), short.Replace(action.GetResource().Resource), named.GetName()))
		}
	}
	return lines
}

func (r *rig) expectClasses(want ...string) {
	r.t.Helper()
	list, err := r.client.ResourceV1().DeviceClasses().List(r.t.Context(), metav1.ListOptions{})
	testkit.Must(r.t, err)
	got := map[string]bool{}
	for _, class := range list.Items {
		got[class.Name] = true
	}
	if names := slices.Sorted(maps.Keys(got)); !slices.Equal(names, want) {
		r.t.Errorf("the classes are %v, want %v", names, want)
	}
}

// expectLargestCard checks how many units of a.io/mem the policy for pods admits. 0 is any number.
func (r *rig) expectLargestCard(units int) {
	r.t.Helper()
	policy, err := r.client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(r.t.Context(), "gpus-pods", metav1.GetOptions{})
	testkit.Must(r.t, err)
	got := 0
	for _, v := range policy.Spec.Variables {
		if v.Name == "cardUnits" {
			_, err := fmt.Sscanf(v.Expression, "{\n \"a.io/mem\": %d", &got)
			testkit.Must(r.t, err)
		}
	}
	if got != units {
		r.t.Errorf("the policy admits %d units, want %d", got, units)
	}
}

// expectOwners checks the names of an object's owners.
func (r *rig) expectOwners(resource schema.GroupVersionResource, name string, want ...string) {
	r.t.Helper()
	obj, err := r.client.Tracker().Get(resource, "", name)
	testkit.Must(r.t, err)
	var got []string
	for _, ref := range obj.(metav1.Object).GetOwnerReferences() {
		got = append(got, ref.Name)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		r.t.Errorf("the owners of %s are %v, want %v", name, got, want)
	}
}

// expectChecked checks which of some names a policy looks for.
func (r *rig) expectChecked(policy string, want map[string]bool) {
	r.t.Helper()
	p, err := r.client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(r.t.Context(), policy, metav1.GetOptions{})
	testkit.Must(r.t, err)
	for name, checked := range want {
		if got := strings.Contains(fmt.Sprint(p.Spec.MatchConditions), `"`+name+`"`); got != checked {
			r.t.Errorf("that %s looks for %s is %t", policy, name, got)
		}
	}
}
