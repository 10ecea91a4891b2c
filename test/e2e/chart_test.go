package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

const limitValues = "memoryLimit.enabled=true,usage.enabled=true,overuse.enabled=true"

// overlayValues gives the --set that makes the chart equal each overlay, apart from its config.
var overlayValues = map[string]string{
	"replicas":     "",
	"dra":          "dra.enabled=true",
	"mixed":        "",
	"memory":       "",
	"notebooks":    limitValues,
	"inference":    limitValues,
	"mig":          "vendors.nvidia.migStrategy=mixed",
	"amd":          "vendors.nvidia.enabled=false,vendors.amd.enabled=true",
	"intel":        "vendors.nvidia.enabled=false,vendors.intel.enabled=true",
	"two-vendors":  "vendors.intel.enabled=true",
	"gpu-operator": "standalone=true,runtimeClassName=nvidia,gpuOperator.waitForToolkit=true",
	"generic":      "vendors.nvidia.enabled=false",
}

// componentValues gives the --set that does what some components do to an overlay.
var componentValues = []struct{ overlay, components, values string }{
	{"replicas", "nvidia-volume-mounts", "vendors.nvidia.deviceListStrategy=volume-mounts"},
	{"replicas", "nvidia-cdi-annotations", "vendors.nvidia.deviceListStrategy=cdi-annotations"},
	{"replicas", "nvidia-cdi hardened-toolkit", "vendors.nvidia.deviceListStrategy=cdi-cri,vendors.nvidia.hardenedToolkit=true"},
	{"two-vendors", "nvidia-cdi", "vendors.nvidia.deviceListStrategy=cdi-cri"},
	{"replicas", "usage", "usage.enabled=true"},
	{"replicas", "pod-status", "podStatus.enabled=true"},
	{"dra", "usage pod-status user-access controller", "usage.enabled=true,podStatus.enabled=true,userAccess.enabled=true,controller.enabled=true"},
	{"two-vendors", "usage hardened-toolkit usage-drm overuse pod-metrics",
		"usage.enabled=true,vendors.nvidia.hardenedToolkit=true,usage.drm=true,overuse.enabled=true,usage.podMetrics=true"},
	{"gpu-operator", "usage overuse", "usage.enabled=true,overuse.enabled=true"},
	{"notebooks", "hardened-toolkit overuse", "vendors.nvidia.hardenedToolkit=true"},
	{"amd", "memory-limit-dmem", "memoryLimit.enabled=true,memoryLimit.dmem=true"},
	{"gpu-operator", "memory-limit", "memoryLimit.enabled=true"},
	{"gpu-operator", "memory-limit memory-limit-dmem", "memoryLimit.enabled=true,memoryLimit.dmem=true"},
	{"gpu-operator", "dra", "dra.enabled=true"},
	{"gpu-operator", "operator-nri", "runtimeClassName=,gpuOperator.nri=true"},
	{"gpu-operator", "without-runtime-class", "runtimeClassName="},
	{"gpu-operator", "hardened-toolkit", "vendors.nvidia.hardenedToolkit=true"},
	{"gpu-operator", "nvidia-volume-mounts", "vendors.nvidia.deviceListStrategy=volume-mounts"},
}

// genericValues add the container of the component named generic.
const genericValues = `
extraContainers:
- name: generic
  image: ghcr.io/squat/generic-device-plugin:2cc50b0
  args: [--domain=example.com, '--device={name: render, groups: [{paths: [{path: /dev/dri/renderD*}]}]}']
  resources: {requests: {cpu: 10m, memory: 16Mi}}
  securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
  volumeMounts: [{name: vendor, mountPath: /var/lib/kubelet/device-plugins}, {name: dri, mountPath: /dev/dri, readOnly: true}]
extraVolumes: [{name: dri, hostPath: {path: /dev/dri, type: Directory}}]`

// helmFor returns the command that renders the chart as an overlay.
func helmFor(t *testing.T, overlay string) []string {
	t.Helper()
	values, known := overlayValues[overlay]
	if !known {
		t.Errorf("add the overlay %s to overlayValues", overlay)
	}
	helm := helmTemplate("--set", values)
	switch overlay {
	case "replicas":
		return helm
	case "gpu-operator":
		helm = append(helm, "--set-string", `nodeSelector.nvidia\.com/gpu\.deploy\.device-plugin=true`)
	case "dra":
		helm = append(helm, "--set-file", "manifests="+shipped(overlayDir+"dra/manifests.yaml"))
	case "generic":
		helm = append(helm, "--values", tempFile(t, "values.yaml", genericValues))
	}
	return append(helm, "--set-file", "config="+shipped(overlayDir+overlay+"/config.yaml"))
}

func helmTemplate(args ...string) []string {
	return append([]string{"helm", "template", "share-proxy", shipped(cluster.Chart), "--namespace", cluster.ProxyNamespace, "--no-hooks"}, args...)
}

// An install can have several objects of these kinds, and of their bindings.
var repeatedKinds = []string{"ClusterRole", "DeviceClass", "PodMonitor", "ServiceAccount", "ValidatingAdmissionPolicy"}

// fieldsOf lists every value in some manifests by its path, without what only one installer has.
func fieldsOf(t *testing.T, n *cluster.Node, source ...string) map[string]string {
	t.Helper()
	fields := map[string]string{}
	objects := json.NewDecoder(strings.NewReader(n.Run(append([]string{"kubectl", "create", "--dry-run=client", "--output=json"}, source...)...)))
	for objects.More() {
		var object cluster.Object
		if err := objects.Decode(&object); err != nil {
			t.Fatal(err)
		}
		kind := fmt.Sprint(object["kind"])
		if slices.Contains(repeatedKinds, strings.TrimSuffix(kind, "Binding")) {
			kind += fmt.Sprintf("[%v]", object["metadata"].(cluster.Object)["name"])
		}
		if kind != "Namespace" {
			flatten(kind, object, fields)
		}
	}
	maps.DeleteFunc(fields, func(path, _ string) bool {
		forSyncJob := strings.HasSuffix(path, ".metadata.ownerReferences")
		return forSyncJob || strings.HasSuffix(path, "app.kubernetes.io/instance")
	})
	return fields
}

// flatten goes by name in lists of named things, because kustomize's patches reorder those.
func flatten(path string, value any, fields map[string]string) {
	switch value := value.(type) {
	case cluster.Object:
		if len(value) == 0 {
			fields[path] = "{}"
		}
		for key, child := range value {
			flatten(path+"."+key, child, fields)
		}
	case []any:
		for i, item := range value {
			object, _ := item.(cluster.Object)
			flatten(fmt.Sprintf("%s[%v]", path, cmp.Or(object["name"], any(i))), item, fields)
		}
	default:
		fields[path] = fmt.Sprint(value)
		if strings.HasSuffix(path, ".expression") { // kustomize adds blank lines to folded text
			fields[path] = strings.Join(strings.Fields(fields[path]), " ")
		}
	}
}

// expectSameObjects checks that the chart's output is valid, and says what kubectl's source does.
func expectSameObjects(t *testing.T, n *cluster.Node, helm []string, source ...string) {
	t.Helper()
	rendered := knownKinds(t, n, "-f", tempFile(t, "chart.yaml", n.Run(helm...)))
	if err := validate(rendered...); err != nil {
		t.Error(err)
	}
	got, want := fieldsOf(t, n, rendered...), fieldsOf(t, n, knownKinds(t, n, source...)...)
	all := maps.Clone(got)
	maps.Copy(all, want)
	if len(all) == 0 {
		t.Errorf("%v has no objects", source)
	}
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if got[path] != want[path] {
			t.Errorf("%s: the chart has %q, and %v has %q", path, got[path], source, want[path])
		}
	}
}

func TestTheChartRendersValidObjectsEqualToKustomizes(t *testing.T) {
	n := validatingNode(t)
	n.Run("helm", "lint", "--strict", shipped(cluster.Chart))
	expectSameObjects(t, n, helmTemplate(), "-k", shipped("deploy/kustomize/base"))
	expectSameObjects(t, n, helmTemplate("--set", "standalone=true"), "-k", shipped("deploy/kustomize/standalone"))
	if off := n.Run(helmTemplate("--set", "podWatch.enabled=false")...); strings.Contains(off, "[pods]") || !strings.Contains(off, "SHARE_PROXY_WATCH_PODS") {
		t.Error("podWatch.enabled=false must take away the permission and turn the watch off")
	}
	expectSameObjects(t, n,
		helmTemplate("--set", "podMonitor.enabled=true,prometheusRule.enabled=true,controller.enabled=true,podStatus.enabled=true",
			"--show-only", "templates/monitoring.yaml"),
		"--namespace", cluster.ProxyNamespace,
		"-f", shipped("deploy/monitoring/podmonitor.yaml"), "-f", shipped("deploy/monitoring/prometheusrule.yaml"))

	for _, overlay := range allShipped(t, overlayDir+"*") {
		expectSameObjects(t, n, helmFor(t, filepath.Base(overlay)), "-k", overlay)
	}
	for _, tc := range componentValues {
		expectSameObjects(t, n, append(helmFor(t, tc.overlay), "--set", tc.values), "-k", withComponents(t, tc.overlay, strings.Fields(tc.components)...))
	}
}

func TestTheChartsOtherValuesReachThePod(t *testing.T) {
	n := validatingNode(t)
	rendered := tempFile(t, "chart.yaml", n.Run(helmTemplate("--values", tempFile(t, "values.yaml", `
image: {pullPolicy: Never}
imagePullSecrets: [{name: registry}]
vendors: {nvidia: {enabled: false}}
extraContainers: [{name: other, image: example.com/plugin, volumeMounts: [{name: vendor, mountPath: /plugins}]}]
affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 7, preference: {}}]}}
podLabels: {team: a}
podAnnotations: {note: b}
kubelet: {podResourcesDir: /var/lib/k0s/kubelet/pod-resources}
securityContext: {privileged: true, seLinuxOptions: {type: spc_t}}
stateDir: /opt/state
admissionPolicy: {enabled: false}
podMonitor: {enabled: true, labels: {release: c}}
prometheusRule: {enabled: true, labels: {release: d}}`))...))
	if err := validate("-f", rendered); err != nil {
		t.Error(err)
	}
	const pod = "DaemonSet.spec.template."
	got := fieldsOf(t, n, "-f", rendered)
	for path, want := range map[string]string{
		pod + "spec.initContainers[share-proxy].imagePullPolicy":                     "Never",
		pod + "spec.initContainers[share-proxy].securityContext.seLinuxOptions.type": "spc_t",
		pod + "spec.imagePullSecrets[registry].name":                                 "registry",
		pod + "spec.containers[other].image":                                         "example.com/plugin",
		pod + "spec.containers[vendor].image":                                        "",
		pod + "spec.volumes[pod-resources].hostPath.path":                            "/var/lib/k0s/kubelet/pod-resources",
		pod + "spec.volumes[state].hostPath.path":                                    "/opt/state",
		pod + "metadata.labels.team":                                                 "a",
		pod + "metadata.annotations.note":                                            "b",
		"PodMonitor[share-proxy].metadata.labels.release":                            "c",
		"PrometheusRule.metadata.labels.release":                                     "d",

		pod + "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight": "7",
	} {
		if got[path] != want {
			t.Errorf("%s = %q, want %q", path, got[path], want)
		}
	}
	if slices.Contains(slices.Collect(maps.Values(got)), "ValidatingAdmissionPolicy") {
		t.Error("admissionPolicy.enabled=false must leave the policy out")
	}
}

// helm upgrade --reuse-values takes the old chart's values in place of the new one's defaults.
func TestTheChartTakesTheFirstReleasesValues(t *testing.T) {
	n := validatingNode(t)
	chart := t.TempDir()
	if err := os.CopyFS(chart, os.DirFS(shipped(cluster.Chart))); err != nil {
		t.Fatal(err)
	}
	n.Run("cp", shipped("test/e2e/testdata/first-release-values.yaml"), filepath.Join(chart, "values.yaml"))
	const newDefaults = "podWatch.enabled=true,resources.requests.memory=48Mi"
	helm := []string{"helm", "template", "share-proxy", chart, "--namespace", cluster.ProxyNamespace, "--set", newDefaults}
	if !strings.Contains(n.Run(helm...), "kind: Job") {
		t.Error("the config is not checked")
	}
	expectSameObjects(t, n, append(helm, "--no-hooks"), "-k", shipped("deploy/kustomize/base"))
}

func TestTheChartRefusesValuesThatCannotWork(t *testing.T) {
	for values, want := range map[string]string{
		"nodeSelecter.pool=a":                          "nodeSelecter",
		"config=4":                                     "config",
		"config.map.default=version: v1":               "values of NVIDIA's charts; give one of those config files",
		"enabled=false":                                "give the dependency in its Chart.yaml a condition",
		"fullnameOverride=My_GPUs":                     "fullnameOverride",
		"vendors.nvidia.deviceListStrategy=cdi":        "deviceListStrategy",
		"vendors.nvidia.driverRoot=/run/nvidia/driver": "no effect without CDI",
		"gpuOperator.nri=true":                         "set standalone=true",
		"memoryLimit.dmem=true":                        "set memoryLimit.enabled=true",
		"memoryLimit=100%":                             "memoryLimit",
		"configSync.largestCard=80GB":                  "largestCard",
		"configSync.largestCard=80Gi,manifests=a: b":   "no effect unless the chart generates the policies",
		"configSync.policies=true,manifests=a: b":      "configSync.policies has no effect",
		"podStatus.enabled=true,podWatch.enabled=false,admissionPolicy.enabled=false": "set admissionPolicy.enabled=true,podWatch.enabled=true",
		"config=null": "config",
		"standalone=true,gpuOperator.nri=true,runtimeClassName=nvidia": "deletes its runtime class",
		"standalone=true,vendors.nvidia.deviceListStrategy=cdi-cri":    "does not run",
		"vendors.nvidia.migStrategy=all":                               "migStrategy",
		"vendors.nvidia.enabled=false":                                 "no device plugin",
		"standalone=true,vendors.amd.enabled=true":                     "only with NVIDIA's plugin",
		"standalone=true,vendors.nvidia.migStrategy=mixed":             "does not run",
	} {
		out, err := lab.Command(helmTemplate("--set", values)...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("--set %s gave %v, want an error about %q:\n%.500s", values, err, want, out)
		}
	}
}

func TestTheChartRunsPodsAndConfinesItsTokenInAnyNamespace(t *testing.T) {
	const release, namespace = "gpus", "accelerators"
	n := lab.Node(t, cardsOf(16)...)
	n.Label(replicasLabel, "4")
	proxy := n.InstallChart(release, namespace)
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 4, gpu: 0})
	sample := n.RunSample(overlayDir+"replicas/pod.yaml", "NVIDIA_VISIBLE_DEVICES="+card0)
	n.Await("the command in the chart's notes to show the pod", func() error {
		pod := n.Run("kubectl", "get", "pod", "-n", namespace, "-o", "name", "--field-selector", "spec.nodeName="+n.Name,
			"-l", "app.kubernetes.io/name=share-proxy,app.kubernetes.io/instance="+release)
		status := n.Run("kubectl", "exec", "-n", namespace, pod, "--", "share-proxy", "status")
		if !strings.Contains(status, sample.Metadata.Name) {
			return fmt.Errorf("it shows:\n%s", status)
		}
		return nil
	})
	n.Delete(sample)

	token := n.API.As(n.Run("kubectl", "create", "token", release+"-share-proxy", "--namespace", namespace,
		"--bound-object-kind", "Pod", "--bound-object-name", proxy.Metadata.Name))
	label := func(key string) error {
		_, err := token.Do(http.MethodPatch, cluster.NodePath+"/status?dryRun=All",
			cluster.Object{"metadata": cluster.Object{"labels": cluster.Object{key: "1"}}})
		return err
	}
	if err := label(prefix + "product.test"); err != nil {
		t.Errorf("the token cannot do the proxy's own work: %v", err)
	}
	if err := label("example.com/pool"); !denied(err) {
		t.Errorf("setting a foreign label gave %v, want it denied", err)
	}

	n.InstallChart(release, namespace, "--set-file", "config="+shipped(overlayDir+"memory/config.yaml"))
	n.AwaitAllocatable(cluster.Counts{gpuMemory: 16, sharedGPU: 0})
	n.RunSample(overlayDir+"memory/pod.yaml", "SHARE_PROXY_MEMORY_MIB=4096\n")
	n.ExpectUndisturbed(proxy)
}
