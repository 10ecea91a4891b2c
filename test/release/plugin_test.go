//go:build release

package release

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// expectPlugin runs the plugin and its completion helper from a directory on PATH, as kubectl does.
func expectPlugin(t *testing.T, dir, version string) {
	t.Helper()
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	expectText(t, run(t, dir, "kubectl-share_proxy", "version"), "kubectl share-proxy "+version+" ")
	expectText(t, run(t, dir, "kubectl_complete-share_proxy", "unc"), "uncordon")
}

const downloadURL = "https://downloads.example/" + version

// pluginPlatforms has one for each operating system, because each takes minutes to compile.
var pluginPlatforms = []string{"linux/amd64", "darwin/arm64", "windows/amd64"}

func checkKrewManifest(t *testing.T, dist string) {
	checked := checksums(t, dist)
	text, err := os.ReadFile(filepath.Join(dist, "kubectl-share-proxy-"+version+"-krew.yaml"))
	must(t, err)
	var manifest struct {
		Metadata struct{ Name string }
		Spec     struct {
			Version   string
			Platforms []struct {
				Selector struct {
					Labels struct{ OS, Arch string } `yaml:"matchLabels"`
				}
				URI, SHA256, Bin string
			}
		}
	}
	must(t, yaml.Unmarshal(text, &manifest))
	var listed []string
	for _, p := range manifest.Spec.Platforms {
		goos, arch := p.Selector.Labels.OS, p.Selector.Labels.Arch
		listed = append(listed, goos+"/"+arch)
		name, dir := strings.TrimPrefix(p.URI, downloadURL+"/"), t.TempDir()
		archive, err := os.ReadFile(filepath.Join(dist, name))
		must(t, err)
		if sum := fmt.Sprintf("%x", sha256.Sum256(archive)); sum != p.SHA256 || name == p.URI {
			t.Errorf("the manifest has %s with the sum %s; want it under %s, with %s", p.URI, p.SHA256, downloadURL, sum)
		}
		expectText(t, checked, name+": OK")
		expectText(t, run(t, dir, "tar", "-xvzf", filepath.Join(dist, name)), "LICENSE")
		build, err := buildinfo.ReadFile(filepath.Join(dir, p.Bin))
		must(t, err)
		expectText(t, build.String(), "GOOS="+goos, "GOARCH="+arch, "CGO_ENABLED=0")
		if strings.HasSuffix(p.Bin, ".exe") != (goos == "windows") {
			t.Errorf("the program for %s is called %s", goos, p.Bin)
		}
		if goos == "linux" {
			expectPlugin(t, dir, version)
		}
	}
	if manifest.Metadata.Name != "share-proxy" || manifest.Spec.Version != version || !slices.Equal(listed, pluginPlatforms) {
		t.Errorf("want share-proxy %s for %v, got:\n%s", version, pluginPlatforms, text)
	}
}
