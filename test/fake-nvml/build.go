// Package fakenvml is a stand-in for NVIDIA's management library, so that tests need no GPU.
// NVIDIA's device plugin and go-nvml run on it unmodified.
//
// [Build] compiles the library. It answers every call from the file that [EnvConfig] names,
// so a [Config.Write] takes effect at once in every process that has it loaded.
package fakenvml

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// EnvConfig is the environment variable that gives the library the path of its file.
// If that file is missing, NVML's Init fails as it does without a driver.
const EnvConfig = "FAKE_NVML_CONFIG"

// Library is the file name under which programs look for NVML.
const Library = "libnvidia-ml.so.1"

//go:embed csrc
var sources embed.FS

// Build compiles the library into dir with $CC, or else cc, and returns its path.
func Build(dir string) (string, error) { return build(dir) }

// BuildOld is Build for a driver before 510, which has no call that reports reserved memory, and only
// the first version of the process lists, without that of MPS.
func BuildOld(dir string) (string, error) { return build(dir, "-DOLD_DRIVER") }

// BuildWithoutLimits is Build without the two calls for memory limits, which a real driver before 615 does not have.
// [BuildOld] lacks them too.
func BuildWithoutLimits(dir string) (string, error) { return build(dir, "-DWITHOUT_LIMITS") }

func build(dir string, flags ...string) (string, error) {
	library, err := filepath.Abs(filepath.Join(dir, Library))
	if err != nil {
		return "", err
	}
	work, err := os.MkdirTemp("", "fake-nvml")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := os.CopyFS(work, sources); err != nil {
		return "", fmt.Errorf("unpack the NVML stand-in's source: %w", err)
	}
	files, err := fs.Glob(sources, "csrc/*.c")
	if err != nil {
		return "", err
	}

	cc := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	// With nodelete, a call that is hanging survives the library being closed by another thread.
	args := append(slices.Clone(cc[1:]), "-shared", "-fPIC", "-O1", "-Wall", "-pthread", "-fvisibility=hidden",
		"-Wl,-z,nodelete", "-Wl,-soname,"+Library, "-o", library)
	cmd := exec.Command(cc[0], slices.Concat(args, flags, files)...)
	cmd.Dir = work
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("compile the NVML stand-in (install gcc, or set CC): %w\n%s", err, out)
	}
	return library, nil
}
