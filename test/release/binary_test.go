//go:build release

package release

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

const crossCompiler = "aarch64-linux-gnu-gcc"

// underQEMU returns the command that runs an arm64 binary with the cross compiler's C library.
func underQEMU(binary string) []string {
	return []string{"qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu", binary}
}

// unpack returns the top directory of an archive.
func unpack(t *testing.T, dist, arch string) string {
	t.Helper()
	dir, name := t.TempDir(), "share-proxy-"+version+"-linux-"+arch
	run(t, dir, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"))
	return filepath.Join(dir, name)
}

func TestMakeDist(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Fatal("this check runs one archive natively and emulates the other; run it on amd64")
	}
	need(t, crossCompiler, "qemu-aarch64-static")
	checkout, dist := clone(t), filepath.Join(t.TempDir(), "dist")
	expectText(t, runFailing(t, checkout, "make", "dist", "DOWNLOAD_URL=downloads.example"), "DOWNLOAD_URL is not")
	run(t, checkout, "make", "dist", "VERSION="+version, "REQUIRE_NVML=1",
		"DOWNLOAD_URL="+downloadURL+"/", "PLUGIN_PLATFORMS="+strings.Join(pluginPlatforms, " "))
	must(t, os.Rename(filepath.Join(checkout, "dist"), dist))
	must(t, os.RemoveAll(checkout))

	t.Run("each archive runs without the checkout", func(t *testing.T) { checkArchives(t, dist) })
	t.Run("the krew manifest describes the plugin's archives", func(t *testing.T) { checkKrewManifest(t, dist) })
}

// checksums returns what sha256sum says of the archives.
func checksums(t *testing.T, dist string) string {
	t.Helper()
	return run(t, dist, "sha256sum", "--check", "share-proxy-"+version+"-checksums.txt")
}

func checkArchives(t *testing.T, dist string) {
	for _, arch := range []string{"amd64", "arm64"} {
		t.Run(arch, func(t *testing.T) {
			expectText(t, "\n"+checksums(t, dist), "\nshare-proxy-"+version+"-linux-"+arch+".tar.gz: OK")
			dir := unpack(t, dist, arch)
			for _, file := range []string{"LICENSE", "README.md", "docs/tasks/install.md", "deploy/kustomize/base/daemonset.yaml", "deploy/helm/share-proxy/Chart.yaml"} {
				_, err := os.Stat(filepath.Join(dir, file))
				must(t, err)
			}
			command := []string{filepath.Join(dir, "share-proxy")}
			if arch == "arm64" {
				command = underQEMU(command[0])
				t.Setenv("CC", crossCompiler)
			}
			expectText(t, run(t, dir, slices.Concat(command, []string{"version"})...), version, "linux/"+arch, "with NVML support")
			expectText(t, run(t, dir, slices.Concat(command, []string{
				"plan", "--config", "config/examples/by-product.yaml", "--node-file", "config/examples/nodes/mixed-cards.yaml",
			})...), "nvidia.com/tesla-t4")
			expectMainJob(t, command...)
		})
	}
}

func TestAnArchiveBuiltWithoutACompilerSaysWhatItLacks(t *testing.T) {
	need(t, "qemu-aarch64-static")
	checkout := clone(t)
	t.Setenv("CC_ARM64", "no-such-compiler")
	t.Setenv("PLUGIN_PLATFORMS", "")
	expectText(t, runFailing(t, checkout, "make", "dist", "VERSION="+version, "REQUIRE_NVML=1"), "linux-arm64.tar.gz would lack NVML support")
	expectText(t, run(t, checkout, "make", "dist", "VERSION="+version), "linux-arm64.tar.gz has NO NVML SUPPORT")
	expectText(t, run(t, unpack(t, filepath.Join(checkout, "dist"), "arm64"), append(underQEMU("./share-proxy"), "version")...), "without NVML support")
}

func TestMakeInstallGivesABinaryThatRunsWithoutTheCheckout(t *testing.T) {
	checkout, prefix := clone(t), t.TempDir()
	commit := run(t, checkout, "git", "describe", "--tags", "--always")
	run(t, checkout, "make", "install", "PREFIX="+prefix)
	must(t, os.RemoveAll(checkout))

	binary := filepath.Join(prefix, "bin", "share-proxy")
	expectText(t, run(t, prefix, binary, "version"), "share-proxy "+commit+" ")
	expectMainJob(t, binary)
	expectPlugin(t, filepath.Join(prefix, "bin"), commit)
}
