//go:build release

package release

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/tools/image"
)

// No registry is used, so this proves the Dockerfile's steps, and not that its base images suit them.
func TestTheDockerfileBuildsAnImageThatRuns(t *testing.T) {
	need(t, "buildah")
	checkout, work := clone(t), t.TempDir()
	// A store of its own, and the ways that need neither overlayfs nor an OCI runtime.
	t.Setenv("BUILDAH_ISOLATION", "chroot")
	buildah := func(args ...string) string {
		t.Helper()
		return run(t, work, slices.Concat([]string{
			"buildah", "--storage-driver", "vfs", "--root", filepath.Join(work, "store"), "--runroot", filepath.Join(work, "run"),
		}, args)...)
	}

	run(t, checkout, "go", "mod", "download")
	mounts := writeBuildImageContext(t, filepath.Join(work, "builder"))
	buildah("build", "--tag", "localhost/builder", "builder")
	writeRuntimeImage(t, filepath.Join(work, "runtime.tar"))
	buildah("pull", "docker-archive:runtime.tar")
	buildah(slices.Concat([]string{
		"build", "--pull-never", "--tag", "localhost/share-proxy", "--build-arg", "VERSION=" + version,
		"--build-arg", "BUILD_IMAGE=localhost/builder", "--build-arg", "RUNTIME_IMAGE=localhost/runtime:check",
	}, mounts, []string{checkout})...)

	var inspected struct {
		OCIv1 struct{ Config struct{ Entrypoint []string } }
	}
	must(t, json.Unmarshal([]byte(buildah("inspect", "--type", "image", "localhost/share-proxy")), &inspected))
	buildah("from", "--pull-never", "--name", "proxy", "localhost/share-proxy")
	// The manifests rely on the entry point, and kubectl exec on the PATH.
	for _, command := range [][]string{inspected.OCIv1.Config.Entrypoint, {"share-proxy"}} {
		expectText(t, buildah(slices.Concat([]string{"run", "proxy", "--"}, command, []string{"version"})...), version, "with NVML support")
	}
}

// writeBuildImageContext describes an empty image that becomes a Go image once this machine's
// tools and caches are mounted into it. It returns the flags that mount them.
func writeBuildImageContext(t *testing.T, dir string) (mounts []string) {
	t.Helper()
	root := filepath.Join(dir, "root")
	must(t, os.MkdirAll(filepath.Join(root, "tmp"), 0o755))
	for _, name := range []string{"bin", "lib", "lib64"} {
		must(t, os.Symlink("usr/"+name, filepath.Join(root, name)))
	}
	paths := strings.Split(run(t, ".", "go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"), "\n")
	write(t, filepath.Join(dir, "Containerfile"), fmt.Appendf(nil,
		"FROM scratch\nCOPY root /\nENV PATH=/goroot/bin:/usr/bin GOMODCACHE=%q GOCACHE=/cache GOPROXY=off GOTOOLCHAIN=local\n", paths[1]))
	for _, mount := range []string{"/usr:/usr:ro", paths[0] + ":/goroot:ro", paths[1] + ":" + paths[1], paths[2] + ":/cache"} {
		mounts = append(mounts, "--volume", mount)
	}
	return mounts
}

// writeRuntimeImage writes an image with glibc and no program at all.
func writeRuntimeImage(t *testing.T, file string) {
	t.Helper()
	program, err := exec.LookPath("env")
	must(t, err)
	im, err := image.Program("localhost/runtime:check", program, "env")
	must(t, err)
	delete(im.Files, im.Entrypoint[0])
	im.Entrypoint = nil
	for _, library := range im.Files {
		if dir, name := filepath.Split(library); name == "libc.so.6" {
			im.Files[dir+"libresolv.so.2"] = dir + "libresolv.so.2" // for Go's resolver
			break
		}
	}
	must(t, im.WriteFile(file))
}
