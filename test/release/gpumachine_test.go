//go:build release

package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// namespaces says which ones gpu-check may make.
type namespaces string

const (
	asRoot       namespaces = "root"
	asUser       namespaces = "user"
	noNamespaces namespaces = "none"
)

// gpuMachine is a make-believe machine with a stand-in driver, and no Go or other program.
type gpuMachine struct {
	folder  string // has gpu-check
	library string // has the stand-in NVML; empty for no driver
	cards   fakenvml.Config
	// cuda has macros for testdata/gpu-check/cuda.c, such as "FREE_MIB=1". With nil, libcuda cannot be loaded.
	cuda []string
	// smi names the fixed text in testdata/gpu-check/nvidia-smi; empty for no such program.
	smi        string
	namespaces namespaces
	// kubelet gives the machine a kubelet's directory, with files in place of its sockets.
	kubelet bool
	// cgroups has the files of a made-up /sys/fs/cgroup. With nil, that looks like cgroup v1.
	cgroups map[string]string
	// noexecTemp and readOnlyFolder each take away a place in which to unpack the programs.
	noexecTemp, readOnlyFolder bool
	env, args                  []string
}

// expect runs gpu-check, and compares its verdicts, such as "PASS cards, SKIP MIG". It also wants
// the exit code to follow from them, and the machine to be as it was.
func (m gpuMachine) expect(t *testing.T, verdicts string, texts ...string) {
	t.Helper()
	dir, temp := t.TempDir(), testkit.Dir(t)
	testdata, err := filepath.Abs("testdata/gpu-check")
	must(t, err)
	files := map[string]string{"proc-driver/nvidia-caps/mig-minors": m.cards.MIGMinors(), "var-lib/other/file": ""}
	if m.kubelet {
		files["var-lib/kubelet/device-plugins/kubelet.sock"], files["var-lib/kubelet/device-plugins/nvidia-gpu.sock"] = "", ""
	}
	if m.cgroups == nil {
		files["cgroup/memory/tasks"] = ""
	}
	for file, text := range m.cgroups {
		files["cgroup/"+file] = text
	}
	for file, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, file)), 0o755))
		write(t, filepath.Join(dir, file), []byte(text))
	}
	must(t, m.cards.Write(filepath.Join(dir, "cards")))
	// Drivers do lie under /var/lib on some nodes, and hiding the kubelet must not hide them.
	if m.library != "" {
		must(t, os.CopyFS(filepath.Join(dir, "var-lib/nvidia"), os.DirFS(m.library)))
		m.installCUDA(t, filepath.Join(dir, "var-lib/nvidia/libcuda.so.1"))
	}
	path := testdata
	if m.smi == "" {
		path = temp
	}
	list := func() string {
		return run(t, dir, "find", "var-lib", "cgroup", temp, "-mindepth", "1", "-printf", "%p %y %i %T@\n") + run(t, m.folder, "ls", "-A")
	}
	before := list()

	cmd := exec.CommandContext(t.Context(), "unshare", slices.Concat([]string{
		"--map-root-user", "--mount", filepath.Join(testdata, "sandbox.sh"), dir, string(m.namespaces),
		"env", "-i", "PATH=" + path, "TMPDIR=" + temp, "SMI_MACHINE=" + m.smi,
		"LD_LIBRARY_PATH=/var/lib/nvidia", fakenvml.EnvConfig + "=" + filepath.Join(dir, "cards"),
	}, m.env, []string{"./gpu-check"}, m.args)...)
	cmd.Dir = m.folder
	cmd.Env = cmd.Environ()
	if m.noexecTemp {
		cmd.Env = append(cmd.Env, "NOEXEC_DIR="+temp)
	}
	if m.readOnlyFolder {
		cmd.Env = append(cmd.Env, "READ_ONLY_DIR="+m.folder)
	}
	out, err := cmd.CombinedOutput()
	t.Logf("\n%s", out)

	var got []string
	for _, line := range regexp.MustCompile(`(?m)^(PASS|FAIL|SKIP)  ([^:]+):`).FindAllStringSubmatch(string(out), -1) {
		got = append(got, line[1]+" "+line[2])
	}
	if strings.Join(got, ", ") != verdicts || (err != nil) != strings.Contains(verdicts, "FAIL") {
		t.Errorf("got  %s, ending with %v\nwant %s", strings.Join(got, ", "), err, verdicts)
	}
	expectText(t, string(out), texts...)
	if after := list(); after != before {
		t.Errorf("the machine had\n%s\nand now has\n%s", before, after)
	}
}

// installCUDA puts an empty file in place of a missing library, so that no real one is found instead.
func (m gpuMachine) installCUDA(t *testing.T, file string) {
	t.Helper()
	if m.cuda == nil {
		write(t, file, nil)
		return
	}
	cc := []string{"cc", "-shared", "-fPIC", "-o", file, "testdata/gpu-check/cuda.c"}
	for _, macro := range m.cuda {
		cc = append(cc, "-D"+macro)
	}
	run(t, ".", cc...)
}
