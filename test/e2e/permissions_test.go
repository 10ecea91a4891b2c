package e2e

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

func TestTheProxysTokenChangesOnlyWhatItPublishesOnItsOwnNode(t *testing.T) {
	const own, other = cluster.NodePath, "/api/v1/nodes/other"
	n := lab.Node(t, twoCards...)
	n.Install(cluster.Proxy{})
	expectNoTokenForTheVendor(t, n)
	n.Label("example.com/pool", "a")
	n.Send(http.MethodPost, "/api/v1/nodes", cluster.Object{"metadata": cluster.Object{"name": "other"}})
	// Bound to the pod, it carries the same claims as the token that the kubelet mounts.
	proxy := n.API.As(n.Run("kubectl", "create", "token", "share-proxy", "--namespace", cluster.ProxyNamespace,
		"--bound-object-kind", "Pod", "--bound-object-name", n.AwaitProxy().Metadata.Name))

	patch := func(path string, change cluster.Object) error {
		_, err := proxy.Do(http.MethodPatch, path+"?dryRun=All", change)
		return err
	}
	set := func(section, field, key string, value any) cluster.Object {
		return cluster.Object{section: cluster.Object{field: cluster.Object{key: value}}}
	}
	label := set("metadata", "labels", prefix+"product.test", "1")
	annotation := set("metadata", "annotations", prefix+"sum.memory.used", "1")
	allocatable := set("status", "allocatable", sharedGPU, "1")

	// Without these, a token that is simply broken would pass.
	for _, change := range []cluster.Object{
		label, annotation, allocatable,
		set("metadata", "annotations", prefix+"cards", "{}"),
		set("metadata", "labels", prefix+"memory-limit", "driver"),
	} {
		if err := patch(own+"/status", change); err != nil {
			t.Fatalf("the token cannot do the proxy's own work: %v", err)
		}
	}
	for name, tc := range map[string]struct {
		node   string
		change cluster.Object
	}{
		"label another Node":            {other, label},
		"annotate another Node":         {other, annotation},
		"change another Node's counts":  {other, allocatable},
		"add a foreign label":           {own, set("metadata", "labels", "example.com/new", "b")},
		"change a foreign label":        {own, set("metadata", "labels", "example.com/pool", "b")},
		"remove a foreign label":        {own, set("metadata", "labels", "example.com/pool", nil)},
		"set the administrator's label": {own, set("metadata", "labels", replicasLabel, "99")},
		"add a foreign annotation":      {own, set("metadata", "annotations", "example.com/note", "b")},
		"cordon a card":                 {own, set("metadata", "annotations", prefix+"cordon", "0")},
		"change allocatable CPU":        {own, set("status", "allocatable", "cpu", "1m")},
	} {
		// A Node's metadata can be written through its status too.
		for _, path := range []string{tc.node, tc.node + "/status"} {
			if err := patch(path, tc.change); !denied(err) {
				t.Errorf("%s through %s: got %v, want it denied", name, path, err)
			}
		}
	}
	if err := patch(own, cluster.Object{"spec": cluster.Object{"unschedulable": true}}); !denied(err) {
		t.Errorf("cordon the Node: got %v, want it denied", err)
	}

	event := func(kind, reason, host string) error {
		_, err := proxy.Do(http.MethodPost, "/api/v1/namespaces/kube-system/events?dryRun=All", cluster.Object{
			"metadata": cluster.Object{"name": "e"}, "reason": reason, "source": cluster.Object{"host": host},
			"involvedObject": cluster.Object{"kind": kind, "namespace": "kube-system", "name": "x"},
		})
		return err
	}
	for _, reason := range []string{"GPUMemoryKilled", "GPUMemoryLoan", "GPUMemoryLimitNotHeld", "DeviceFaulty"} {
		if err := event("Pod", reason, cluster.NodeName); err != nil {
			t.Errorf("the Event %s on a pod of any namespace: %v", reason, err)
		}
	}
	for _, e := range [][3]string{{"Pod", "Evicted", cluster.NodeName}, {"Pod", "GPUMemoryKilled", "other"}, {"Secret", "GPUMemoryKilled", cluster.NodeName}} {
		if err := event(e[0], e[1], e[2]); !denied(err) {
			t.Errorf("the Event %q: got %v, want it denied", e, err)
		}
	}
}

// denied tells a refusal by RBAC or the policy from one of a malformed request.
func denied(err error) bool {
	status, ok := errors.AsType[*cluster.StatusError](err)
	return ok && (status.Code == http.StatusForbidden || strings.Contains(status.Body, "ValidatingAdmissionPolicy"))
}

func expectNoTokenForTheVendor(t *testing.T, n *cluster.Node) {
	t.Helper()
	for _, container := range n.AwaitProxy().Spec.Containers {
		for _, mount := range container.VolumeMounts {
			if strings.Contains(mount.MountPath, "/secrets/") {
				t.Errorf("container %s mounts %s", container.Name, mount.MountPath)
			}
		}
	}
}
