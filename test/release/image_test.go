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
	checkout, flags := prepareImageBuild(t)
	buildah := func(args ...string) string {
		t.Helper()
		return run(t, checkout, append([]string{"buildah"}, args...)...)
	}
	buildah(slices.Concat([]string{"build", "--tag", "localhost/share-proxy", "--build-arg", "VERSION=" + version}, flags, []string{"."})...)

	var inspected struct {
		OCIv1 struct{ Config struct{ Entrypoint []string } }
	}
	must(t, json.Unmarshal([]byte(buildah("inspect", "--type", "image", "localhost/share-proxy")), &inspected))
	buildah("from", "--pull-never", "--name", "proxy", "localhost/share-proxy")
	// The manifests rely on the entry point, and kubectl exec on the PATH.
	for _, command := range [][]string{inspected.OCIv1.Config.Entrypoint, {"share-proxy"}} {
		expectText(t, buildah(slices.Concat([]string{"run", "proxy", "--"}, command, []string{"version"})...), version, "with NVML support")
	}
	expectText(t, buildah("run", "--user", "65532:65532", "proxy", "--", "/usr/bin/share-proxy-controller", "--version"), version)
}

// A directory takes the registry's place, and each architecture's image is pulled back from it.
func TestThePushedListHasAnImageWithNVMLForEachArchitecture(t *testing.T) {
	need(t, crossCompiler, "qemu-aarch64-static")
	checkout, flags := prepareImageBuild(t)
	const pushed = "oci:dist"
	run(t, checkout, slices.Concat([]string{"tools/push-images.sh", version, pushed}, flags)...)

	for _, arch := range []string{"amd64", "arm64"} {
		run(t, checkout, "buildah", "from", "--arch", arch, "--name", arch, pushed)
		root := run(t, checkout, "buildah", "mount", arch)
		runProgram := func(name, argument string) string {
			command := []string{filepath.Join(root, "usr/bin", name)}
			if arch == "arm64" {
				command = underQEMU(command[0])
			}
			return run(t, checkout, append(command, argument)...)
		}
		expectText(t, runProgram("share-proxy", "version"), version, "linux/"+arch, "with NVML support")
		expectText(t, runProgram("share-proxy-controller", "--version"), version)
	}
}

// prepareImageBuild gives buildah a store of its own, with stand-ins for the Dockerfile's base
// images. It returns a clone, and the flags that make a build use the stand-ins.
func prepareImageBuild(t *testing.T) (checkout string, flags []string) {
	t.Helper()
	need(t, "buildah")
	checkout, work := clone(t), t.TempDir()
	// These are the ways that need neither overlayfs nor an OCI runtime.
	t.Setenv("BUILDAH_ISOLATION", "chroot")
	t.Setenv("CONTAINERS_STORAGE_CONF", filepath.Join(work, "storage.conf"))
	write(t, filepath.Join(work, "storage.conf"), fmt.Appendf(nil,
		"[storage]\ndriver = \"vfs\"\ngraphroot = %q\nrunroot = %q\n", filepath.Join(work, "store"), filepath.Join(work, "run")))

	run(t, checkout, "go", "mod", "download")
	mounts := writeBuildImageContext(t, filepath.Join(work, "builder"))
	run(t, work, "buildah", "build", "--tag", "localhost/builder", "builder")
	run(t, work, "buildah", "manifest", "create", "localhost/runtime")
	for _, arch := range []string{"amd64", "arm64"} {
		writeRuntimeImage(t, filepath.Join(work, arch+".tar"), arch)
		run(t, work, "buildah", "pull", "--arch", arch, "docker-archive:"+arch+".tar")
		run(t, work, "buildah", "manifest", "add", "localhost/runtime", "containers-storage:localhost/runtime:"+arch)
	}
	return checkout, append(mounts,
		"--pull-never", "--build-arg", "BUILD_IMAGE=localhost/builder", "--build-arg", "RUNTIME_IMAGE=localhost/runtime")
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

// writeRuntimeImage writes an image with this machine's glibc and no program at all. For another
// architecture only its label is right, which is enough to build on.
func writeRuntimeImage(t *testing.T, file, arch string) {
	t.Helper()
	program, err := exec.LookPath("env")
	must(t, err)
	im, err := image.Program("localhost/runtime:"+arch, program, "env")
	must(t, err)
	delete(im.Files, im.Entrypoint[0])
	im.Entrypoint, im.Architecture = nil, arch
	for _, library := range im.Files {
		if dir, name := filepath.Split(library); name == "libc.so.6" {
			im.Files[dir+"libresolv.so.2"] = dir + "libresolv.so.2" // for Go's resolver
			break
		}
	}
	must(t, im.WriteFile(file))
}
