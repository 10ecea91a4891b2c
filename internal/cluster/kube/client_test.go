package kube

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func clientOf(t *testing.T, serve http.HandlerFunc) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		serve(w, r)
	}))
	t.Cleanup(server.Close)
	client, err := New(&rest.Config{Host: server.URL})
	testkit.Must(t, err)
	return client
}

func TestAnEditThatLosesARaceIsDecidedAgain(t *testing.T) {
	var patches []string
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch {
			body, _ := io.ReadAll(r.Body)
			if patches = append(patches, string(body)); len(patches) == 1 {
				w.WriteHeader(http.StatusConflict)
				return
			}
		}
		_, _ = fmt.Fprintf(w, `{"metadata": {"resourceVersion": "%d"}}`, 1+len(patches))
	})
	testkit.Must(t, client.EditNode(t.Context(), "a", DryRunNone, func(node *corev1.Node) (NodeEdit, error) {
		return NodeEdit{Annotations: Changes{"seen": &node.ResourceVersion}}, nil
	}))
	want := []string{`{"metadata":{"resourceVersion":"1","annotations":{"seen":"1"}}}`, `{"metadata":{"resourceVersion":"2","annotations":{"seen":"2"}}}`}
	if !slices.Equal(patches, want) {
		t.Errorf("the patches are %q, want %q", patches, want)
	}
}

func TestARefusalToReadNodesNamesTheFix(t *testing.T) {
	for code, forbidden := range map[int]bool{http.StatusForbidden: true, http.StatusNotFound: false} {
		client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
		_, getErr := client.Node(t.Context(), "a")
		listErr := client.EachNode(t.Context(), "", func(*corev1.Node) {})
		for _, err := range []error{getErr, listErr} {
			namesFix := strings.Contains(fmt.Sprint(err), "user-access (chart: userAccess.enabled)")
			if err == nil || namesFix != forbidden || apierrors.IsForbidden(err) != forbidden {
				t.Errorf("the status %d gives the error %v", code, err)
			}
		}
	}
}

func TestAClaimKeepsADeviceThatNoSliceHas(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"status": {"allocation": {"devices": {"results": [
			{"driver": "share-proxy.io", "pool": "a", "device": "lost"},
			{"driver": "share-proxy.io", "pool": "b", "device": "elsewhere"},
			{"driver": "example.com", "pool": "a", "device": "nic"}]}}}}`)
	})
	devices, err := client.ClaimedDevices(t.Context(), "a", "n", "c")
	if err != nil || !slices.Equal(devices.UnsortedList(), []string{"lost"}) {
		t.Errorf("got %v and %v, want only lost", devices, err)
	}
}

func TestAnEvictionNamesThePodsUID(t *testing.T) {
	var got policyv1.Eviction
	client := clientOf(t, func(_ http.ResponseWriter, r *http.Request) { _ = json.NewDecoder(r.Body).Decode(&got) })
	testkit.Must(t, client.Evict(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "p", UID: "u"}}, 7, DryRunServer))
	if o := got.DeleteOptions; o == nil || *o.Preconditions.UID != "u" || *o.GracePeriodSeconds != 7 || len(o.DryRun) != 1 {
		t.Errorf("the eviction is %+v", got)
	}
}

func TestOnlyOneRealLookingPodIsTakenForTheProxy(t *testing.T) {
	proxy := func(namespace string, change func(*corev1.Pod)) corev1.Pod {
		pod := corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "p", OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}},
			Spec: corev1.PodSpec{
				InitContainers: []corev1.Container{{Name: proxyContainer}},
				Volumes:        []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}}}},
			},
		}
		change(&pod)
		return pod
	}
	for name, tc := range map[string]struct {
		other func(*corev1.Pod)
		err   string
	}{
		"without an owner":         {other: func(p *corev1.Pod) { p.OwnerReferences = nil }},
		"without a host directory": {other: func(p *corev1.Pod) { p.Spec.Volumes = nil }},
		"without the container":    {other: func(p *corev1.Pod) { p.Spec.InitContainers = nil }},
		"failed":                   {other: func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }},
		"alike in all":             {other: func(*corev1.Pod) {}, err: "real/p, user/p; choose one with --proxy-namespace"},
	} {
		got, err := onlyProxy([]corev1.Pod{proxy("real", func(*corev1.Pod) {}), proxy("user", tc.other)}, "a")
		if tc.err == "" && (err != nil || got.Namespace != "real") || !strings.Contains(fmt.Sprint(err), tc.err) {
			t.Errorf("beside a pod %s: got %v, %v; want the real one, or %q", name, got, err, tc.err)
		}
	}
}

func TestStatusSaysWhyTheProxyIsNotRunning(t *testing.T) {
	const list = `{"items": [{
		"metadata": {"namespace": "gpu", "name": "p", "ownerReferences": [{"kind": "DaemonSet", "controller": true}]},
		"spec": {"initContainers": [{"name": "share-proxy"}], "volumes": [{"hostPath": {"path": "/"}}]},
		"status": {"initContainerStatuses": [{"name": "share-proxy", "state": {"waiting": {"reason": "ErrImagePull"}}}]}}]}`
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/exec") {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, list)
	})
	const want = "the proxy in gpu/p is not running (ErrImagePull); see kubectl describe pod --namespace gpu p"
	if _, err := client.Status(t.Context(), "a", "", "text"); fmt.Sprint(err) != want {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestASummaryWhoseProxyHasLeftIsStale(t *testing.T) {
	const running = `{"items": [{"metadata": {"uid": "1"}, "status": {"initContainerStatuses": [{"name": "share-proxy", "state": {"running": {}}}]}}]}`
	writer := &summary.Pod{Namespace: "gpu", UID: "1"}
	for name, tc := range map[string]struct {
		pod          *summary.Pod
		list, reason string
	}{
		"its pod runs":                  {pod: writer, list: running},
		"another pod does":              {pod: writer, list: strings.Replace(running, `"1"`, `"2"`, 1), reason: "the proxy's pod is gone"},
		"its container has crashed":     {pod: writer, list: strings.Replace(running, "running", "waiting", 1), reason: "the proxy's container is not running"},
		"pods may not be listed":        {pod: writer},
		"it names none, and has slices": {list: `{"items": [{"spec": {"nodeName": "a"}}]}`},
		"it names none, and has none":   {list: `{"items": []}`, reason: "it has devices under DRA, and the node has no ResourceSlice of them"},
		"slices may not be listed":      {},
	} {
		client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			if tc.list == "" {
				w.WriteHeader(http.StatusForbidden)
			}
			_, _ = io.WriteString(w, tc.list)
		})
		s := fake.Summary(fake.Card(fake.Shared(0, 4)))
		s.Pod, s.Cards[0].Offers[0].Via = tc.pod, summary.ViaDRA
		n := nodes.Read(fake.Node("a", s))
		if err := client.Verify(t.Context(), &n); err != nil || n.Reason != tc.reason || (n.State == nodes.Stale) != (tc.reason != "") {
			t.Errorf("%s: it is %s (%s), with %v; want the reason %q", name, n.State, n.Reason, err, tc.reason)
		}
		// A crashed proxy's counts are still its own, and not those of a plugin that came after it.
		if name == "its container has crashed" && n.Summary.Stopped {
			t.Errorf("%s: it counts as having left", name)
		}
	}
}

func TestTheLastTaintCanBeRemoved(t *testing.T) {
	var patch []byte
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		patch, _ = io.ReadAll(r.Body)
		_, _ = io.WriteString(w, `{"metadata": {"resourceVersion": "1"}}`)
	})
	testkit.Must(t, client.EditNode(t.Context(), "a", DryRunNone, func(*corev1.Node) (NodeEdit, error) { return NodeEdit{Taints: []corev1.Taint{}}, nil }))
	if want := `{"metadata":{"resourceVersion":"1"},"spec":{"taints":[]}}`; string(patch) != want {
		t.Errorf("the patch is %s, want %s", patch, want)
	}
}

func TestAUserWhoLacksOneRightIsSentNoLongList(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("limit") != "1" {
			t.Errorf("it asks for %s", r.URL)
		}
		if strings.HasSuffix(r.URL.Path, "/persistentvolumes") {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, `{"kind": "List", "apiVersion": "v1"}`)
	})
	if _, err := client.Inventory(t.Context()); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "persistentvolumes") {
		t.Errorf("got %v", err)
	}
}
