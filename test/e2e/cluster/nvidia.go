package cluster

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

const (
	kubeletDir = "/var/lib/kubelet/device-plugins"
	nvmlMount  = "/fake-nvml" // the hook in cluster.sh looks here too
	// nvmlDir holds the stand-in library and its files on each node. Containers mount it at nvmlMount.
	nvmlDir = "/var/lib/fake-nvml"

	nvidiaName       = "nvidia-device-plugin"
	nvidiaNamespace  = "kube-system"
	nvidiaDaemonSets = "/apis/apps/v1/namespaces/" + nvidiaNamespace + "/daemonsets"
)

// NVIDIA says how to run NVIDIA's plugin in a DaemonSet of its own. Every field is optional.
type NVIDIA struct {
	// Config is the text of the plugin's config file.
	Config string
	// MIGStrategy is its MIG_STRATEGY.
	MIGStrategy string
	// KubeletSocket is where it registers, if not with the real kubelet.
	KubeletSocket string
}

// InstallNVIDIA starts NVIDIA's plugin, and returns its pod once it has registered a resource.
func (n *Node) InstallNVIDIA(options NVIDIA) Pod {
	n.t.Helper()
	env := map[string]string{"MIG_STRATEGY": options.MIGStrategy, "KUBELET_SOCKET": options.KubeletSocket}
	if options.Config != "" {
		for _, node := range n.cluster.nodes {
			n.must(os.WriteFile(node.HostPath(nvmlDir+"/nvidia.yaml"), []byte(options.Config), 0o644))
		}
		env["CONFIG_FILE"] = nvmlMount + "/nvidia.yaml"
	}
	container := withNVML(VendorContainer, env, Object{"name": "plugins", "mountPath": kubeletDir})
	container["image"] = VendorImage
	container["securityContext"] = Object{"allowPrivilegeEscalation": false, "capabilities": Object{"drop": []string{"ALL"}}}
	labels := Object{"app": nvidiaName}
	n.Send(http.MethodPost, nvidiaDaemonSets, Object{
		"metadata": Object{"name": nvidiaName},
		"spec": Object{
			"selector": Object{"matchLabels": labels},
			"template": Object{"metadata": Object{"labels": labels}, "spec": Object{
				"priorityClassName": "system-node-critical",
				"containers":        []Object{container},
				"volumes":           []Object{n.nvmlVolume(), {"name": "plugins", "hostPath": Object{"path": kubeletDir}}},
			}},
		},
	})

	var pods []Pod
	n.Await("NVIDIA's plugin to register", func() error {
		pods = n.podsIn(nvidiaNamespace)
		if len(pods) != 1 || !pods[0].Running() {
			return fmt.Errorf("its pods are %v", pods)
		}
		return n.logHas(pods[0], "", "Registered device plugin")
	})
	return pods[0]
}

// UninstallNVIDIA deletes the DaemonSet of [Node.InstallNVIDIA] and waits until its pod is gone.
func (n *Node) UninstallNVIDIA() {
	n.t.Helper()
	n.Send(http.MethodDelete, nvidiaDaemonSets+"/"+nvidiaName, nil)
	n.Await("NVIDIA's plugin to end", func() error { return noneLeft(n.podsIn(nvidiaNamespace)) })
}

// InjectNVML does the work of NVIDIA's container runtime for manifests that were applied unchanged:
// it patches the proxy's DaemonSet, so that its containers load the stand-in.
func (n *Node) InjectNVML() {
	n.t.Helper()
	patch := n.marshal(Object{"spec": Object{"template": Object{"spec": n.nvmlPatch(Proxy{})}}})
	n.Run("kubectl", "patch", "daemonset", proxyName, "--namespace", ProxyNamespace, "--patch", string(patch))
}

// nvmlPatch is a patch of the proxy's pod, under which its containers load the stand-in.
func (n *Node) nvmlPatch(p Proxy) Object {
	spec := Object{"volumes": []Object{n.nvmlVolume()}}
	spec[p.containerList()] = []Object{withNVML(ProxyContainer, nil)}
	if !p.Standalone {
		spec["containers"] = []Object{withNVML(VendorContainer, map[string]string{"MIG_STRATEGY": p.MIGStrategy})}
	}
	return spec
}

// withNVML describes a container that loads the stand-in. Empty values in extra are left out.
func withNVML(name string, extra map[string]string, mounts ...Object) Object {
	env := []Object{
		{"name": "LD_LIBRARY_PATH", "value": nvmlMount},
		{"name": fakenvml.EnvConfig, "value": nvmlMount + "/machine"},
		// A CDI spec has hooks, which would run a program of NVIDIA's toolkit on the node.
		{"name": "NVIDIA_CDI_HOOK_PATH", "value": "/bin/true"},
	}
	for _, key := range slices.Sorted(maps.Keys(extra)) {
		if extra[key] != "" {
			env = append(env, Object{"name": key, "value": extra[key]})
		}
	}
	mounts = append(mounts, Object{"name": "fake-nvml", "mountPath": nvmlMount, "readOnly": true})
	return Object{"name": name, "env": env, "volumeMounts": mounts}
}

// installNVML gives the node the stand-in library.
func (n *Node) installNVML() error {
	dir := n.HostPath(nvmlDir)
	if err := os.MkdirAll(filepath.Join(dir, "driver", "nvidia-caps"), 0o755); err != nil {
		return err
	}
	return os.Link(filepath.Join(n.cluster.State, fakenvml.Library), filepath.Join(dir, fakenvml.Library))
}

func (n *Node) nvmlVolume() Object {
	return Object{"name": "fake-nvml", "hostPath": Object{"path": nvmlDir, "type": "Directory"}}
}
