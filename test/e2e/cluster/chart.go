package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Chart is the shipped Helm chart's path in the checkout.
const Chart = "deploy/helm/share-proxy"

// Helm runs helm with the arguments, and returns all that it printed.
func (n *Node) Helm(args ...string) (string, error) {
	out, err := n.cluster.Command(slices.Concat([]string{"helm"}, args, []string{"--timeout", patience.String()})...).CombinedOutput()
	return string(out), err
}

// ChartValues returns a file with the chart's values for local images and the NVML stand-in.
func (n *Node) ChartValues() string {
	n.t.Helper()
	nvml := withNVML("", nil)
	values := filepath.Join(n.t.TempDir(), "values.json")
	n.must(os.WriteFile(values, n.marshal(Object{
		"image": Object{"repository": proxyRepository, "tag": imageTag},
		"env":   nvml["env"], "volumeMounts": nvml["volumeMounts"], "extraVolumes": []Object{n.nvmlVolume()},
		"controller": Object{"nodeSelector": Object{"kubernetes.io/hostname": NodeName}}, // only its image has that program
		"vendors":    Object{"nvidia": Object{"image": VendorImage, "env": nvml["env"], "volumeMounts": nvml["volumeMounts"]}},
	}), 0o644))
	return values
}

// UninstallAtEnd removes the release, if there is one, when the test ends. It skips the Job that warns of stuck pods.
func (n *Node) UninstallAtEnd(release, namespace string) {
	n.t.Cleanup(func() {
		if n.t.Failed() {
			n.report() // while there are still logs to read
		}
		n.Run("helm", "uninstall", release, "--namespace", namespace, "--ignore-not-found", "--no-hooks")
		n.deleteJobs(namespace)
	})
}

// deleteJobs removes the finished Jobs that the chart keeps, whose pods would be taken for a proxy's.
func (n *Node) deleteJobs(namespace string) {
	n.t.Helper()
	n.Run("kubectl", "delete", "jobs", "--all", "--namespace", namespace, "--ignore-not-found")
}

// UpgradeChart runs helm upgrade --install with [Node.ChartValues], and returns all that it printed.
// The release is uninstalled when the test ends.
func (n *Node) UpgradeChart(release, namespace string, args ...string) (string, error) {
	n.t.Helper()
	n.UninstallAtEnd(release, namespace)
	return n.Helm(append([]string{
		"upgrade", "--install", release, filepath.Join(n.cluster.Root, Chart),
		"--namespace", namespace, "--create-namespace", "--values", n.ChartValues(),
	}, args...)...)
}

// InstallChart is [Node.UpgradeChart] for values that have to work. It returns the proxy's pod once it is ready.
func (n *Node) InstallChart(release, namespace string, args ...string) Pod {
	n.t.Helper()
	if out, err := n.UpgradeChart(release, namespace, args...); err != nil {
		n.t.Fatalf("helm: %v\n%s", err, out)
	}
	n.deleteJobs(namespace)
	var pods []Pod
	n.Await("the chart's pod to be ready", func() error {
		pods = n.podsIn(namespace)
		if len(pods) != 1 || !pods[0].Ready() {
			return fmt.Errorf("its pods are %v", pods)
		}
		return nil
	})
	return pods[0]
}
