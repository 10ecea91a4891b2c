package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Names in the shipped manifests.
const (
	ProxyNamespace  = "share-proxy"
	ProxyContainer  = "share-proxy"
	VendorContainer = "vendor"
	// StandaloneSocket is where NVIDIA's plugin registers in that layout.
	StandaloneSocket = kubeletDir + "/share-proxy/kubelet.sock"

	proxyName = "share-proxy" // of the DaemonSet and the ConfigMap
	configKey = "config.yaml"
)

// Proxy says how to install the proxy. The zero value is the shipped base.
type Proxy struct {
	// Standalone picks the layout with two DaemonSets, and installs NVIDIA's plugin too.
	Standalone bool
	// Manifests, if set, is used in place of the layout's own kustomization: a kustomization or
	// a YAML file, either absolute or relative to the checkout.
	Manifests string
	// Components names shipped components to add.
	Components []string
	// Config, if set, replaces the shipped config.
	Config string
	// MIGStrategy, if set, is the vendor's MIG_STRATEGY.
	MIGStrategy string
	// WithoutNVIDIA is for manifests whose pod lacks NVIDIA's plugin.
	WithoutNVIDIA bool
	// Patches are patches of the pod's spec.
	Patches []Object
	// Spec, if set, is a last patch of the pod's spec.
	Spec Object
}

// containerList names the list of the pod's spec that has the proxy's container.
func (p Proxy) containerList() string {
	if p.Standalone {
		return "containers"
	}
	return "initContainers"
}

// Install applies the shipped manifests with local images and the NVML stand-in, and waits until
// the proxy is ready.
func (n *Node) Install(p Proxy) {
	n.t.Helper()
	n.Apply(p)
	if p.Standalone {
		n.AwaitVendorSocket()
		n.InstallNVIDIA(NVIDIA{MIGStrategy: p.MIGStrategy, KubeletSocket: StandaloneSocket})
	}
	n.AwaitProxy()
}

// Apply is the first step of [Node.Install]. It waits for nothing.
func (n *Node) Apply(p Proxy) {
	n.t.Helper()
	n.writeKustomization(p)
	n.Run("kubectl", "apply", "-k", n.kustomizationDir())
}

// AwaitVendorSocket waits until a standalone proxy serves [StandaloneSocket]. NVIDIA's plugin exits
// if its directory is missing, and its back-off is slow.
func (n *Node) AwaitVendorSocket() {
	n.t.Helper()
	n.Await("the proxy's socket", func() error {
		_, err := os.Stat(filepath.Join(n.pluginDir(), "share-proxy", "kubelet.sock"))
		return err
	})
}

// AwaitProxyLog waits until a container of the proxy's pod has logged the text, and returns the pod.
func (n *Node) AwaitProxyLog(container, text string) (pod Pod) {
	n.t.Helper()
	n.Await(container+" to log "+text, func() error {
		pods := n.podsIn(ProxyNamespace)
		if len(pods) != 1 {
			return fmt.Errorf("its pods are %v", pods)
		}
		pod = pods[0]
		return n.logHas(pod, container, text)
	})
	return pod
}

// Uninstall deletes what Install applied, and waits until it is gone.
func (n *Node) Uninstall() {
	n.t.Helper()
	n.Run("kubectl", "delete", "-k", n.kustomizationDir(), "--timeout", patience.String())
}

// AwaitProxy waits until the node has one proxy pod, ready and not among the old, and returns it.
func (n *Node) AwaitProxy(old ...Pod) (pod Pod) {
	n.t.Helper()
	n.Await("the proxy to be ready", func() (err error) {
		pod, err = n.ReadyProxy(old...)
		return err
	})
	return pod
}

// ReadyProxy is one poll of [Node.AwaitProxy].
func (n *Node) ReadyProxy(old ...Pod) (Pod, error) {
	n.t.Helper()
	pods := n.podsIn(ProxyNamespace)
	if len(pods) != 1 || !pods[0].Ready() ||
		slices.ContainsFunc(old, func(p Pod) bool { return p.Metadata.UID == pods[0].Metadata.UID }) {
		return Pod{}, fmt.Errorf("its pods are %v", pods)
	}
	return pods[0], nil
}

// Status returns the output of share-proxy status on this node.
func (n *Node) Status() string {
	n.t.Helper()
	status, err := n.TryStatus()
	n.must(err)
	return status
}

// AwaitStatus waits until share-proxy status shows all the texts, and returns its output.
func (n *Node) AwaitStatus(texts ...string) (status string) {
	n.t.Helper()
	n.Await(fmt.Sprintf("status to show %q", texts), func() (err error) {
		status, err = n.TryStatus()
		if err == nil && !containsAll(status, texts) {
			err = fmt.Errorf("it shows:\n%s", status)
		}
		return err
	})
	return status
}

// TryStatus is [Node.Status] for a proxy that may not be up yet.
func (n *Node) TryStatus() (string, error) {
	pods := n.podsIn(ProxyNamespace)
	for _, pod := range pods {
		if pod.Container(ProxyContainer).State.Running != nil {
			return output(n.Command("kubectl", "exec", "--namespace", ProxyNamespace, pod.Metadata.Name, "--container", ProxyContainer, "--", "share-proxy", "status"))
		}
	}
	return "", fmt.Errorf("no proxy runs on %s; its pods are %v", n.Name, pods)
}

// ProxyMetrics returns what the proxy serves at /metrics.
func (n *Node) ProxyMetrics() string {
	n.t.Helper()
	return string(n.Send(http.MethodGet, n.AwaitProxy().path()+":9410/proxy/metrics", nil))
}

// RollProxy begins a rolling update, as `kubectl rollout restart` does.
func (n *Node) RollProxy() {
	n.t.Helper()
	n.Send(http.MethodPatch, "/apis/apps/v1/namespaces/"+ProxyNamespace+"/daemonsets/"+proxyName,
		Object{"spec": Object{"template": touch()}})
}

// Configure edits the ConfigMap, and waits until the kubelet has put the text into the proxy's pod.
func (n *Node) Configure(config string) {
	n.t.Helper()
	pod := n.AwaitProxy()
	n.Send(http.MethodPatch, "/api/v1/namespaces/"+ProxyNamespace+"/configmaps/"+proxyName,
		Object{"data": Object{configKey: config}})
	mounted := filepath.Join(n.pluginDir(), "..", "pods", pod.Metadata.UID, "volumes", "kubernetes.io~configmap", "*", configKey)
	n.Await("the kubelet to deliver the config", func() error {
		files, err := filepath.Glob(mounted)
		n.must(err)
		for _, file := range files {
			if text, err := os.ReadFile(file); err == nil && string(text) == config {
				return nil
			}
		}
		// Left alone, the kubelet looks at a pod's volumes about once a minute.
		n.Send(http.MethodPatch, pod.path(), touch())
		return fmt.Errorf("it is in none of %v", files)
	})
}

// touch is a patch that changes an object at most once a second.
func touch() Object {
	return Object{"metadata": Object{"annotations": Object{"e2e/touched": time.Now().Format(time.RFC3339)}}}
}

// podsIn leaves out the controller's.
func (n *Node) podsIn(namespace string) []Pod {
	n.t.Helper()
	return n.list("/api/v1/namespaces/" + namespace + "/pods?fieldSelector=spec.nodeName=" + n.Name + "&labelSelector=" + nameLabel + "!=" + ControllerName)
}

func (n *Node) kustomizationDir() string { return filepath.Join(n.cluster.State, "kustomization") }

func (n *Node) writeKustomization(p Proxy) {
	n.t.Helper()
	layout := "base"
	if p.Standalone {
		layout = "standalone"
	}
	// With the shipped period, every install would wait 5 s for the probe's second try.
	specs := []Object{{p.containerList(): []Object{{"name": ProxyContainer, "readinessProbe": Object{"periodSeconds": 1}}}}}
	if !p.WithoutNVIDIA {
		specs = append(specs, n.nvmlPatch(p))
	}
	specs = append(specs, p.Patches...)
	if p.Spec != nil {
		specs = append(specs, p.Spec)
	}
	var patches []Object
	for _, spec := range specs {
		patches = append(patches, n.patch("apps/v1", "DaemonSet", "spec", Object{"template": Object{"spec": spec}}))
	}
	if p.Config != "" {
		patches = append(patches, n.patch("v1", "ConfigMap", "data", Object{configKey: p.Config}))
	}

	var images []Object
	for shipped, local := range map[string]string{
		"localhost/share-proxy": ProxyImage, "nvcr.io/nvidia/k8s-device-plugin": VendorImage,
		"docker.io/intel/intel-gpu-plugin": IntelImage, "ghcr.io/squat/generic-device-plugin": GenericImage,
	} {
		images = append(images, Object{"name": shipped, "newName": strings.TrimSuffix(local, ":"+imageTag), "newTag": imageTag})
	}

	var components []string
	for _, name := range p.Components {
		components = append(components, n.resource("deploy/kustomize/components/"+name))
	}

	dir := n.kustomizationDir()
	n.must(os.MkdirAll(dir, 0o755))
	n.must(os.WriteFile(filepath.Join(dir, "kustomization.yaml"), n.marshal(Object{
		"resources":  []string{n.resource(cmp.Or(p.Manifests, "deploy/kustomize/"+layout))},
		"components": components,
		"patches":    patches,
		"images":     images,
	}), 0o644))
}

// resource names manifests as kustomize insists: a directory by a relative path, a file by a copy.
func (n *Node) resource(path string) string {
	n.t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(n.cluster.Root, path)
	}
	if text, err := os.ReadFile(path); err == nil {
		n.must(os.WriteFile(filepath.Join(n.kustomizationDir(), "manifests.yaml"), text, 0o644))
		return "manifests.yaml"
	}
	relative, err := filepath.Rel(n.kustomizationDir(), path)
	n.must(err)
	return relative
}

func (n *Node) patch(apiVersion, kind, field string, value Object) Object {
	n.t.Helper()
	return Object{
		"target": Object{"kind": kind, "name": proxyName},
		"patch":  string(n.marshal(Object{"apiVersion": apiVersion, "kind": kind, "metadata": Object{"name": proxyName}, field: value})),
	}
}

func (n *Node) marshal(object Object) []byte {
	n.t.Helper()
	text, err := json.Marshal(object)
	n.must(err)
	return text
}
