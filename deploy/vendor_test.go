package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// startMarked runs the command of NVIDIA's container beside a marker, until it waits. The plugin and sleep are stand-ins.
func startMarked(t *testing.T, sleepScript string, args ...string) (cmd *exec.Cmd, marker string, out *testkit.Log) {
	t.Helper()
	dir := t.TempDir()
	for name, script := range map[string]string{
		api.NoNVIDIAMarker:     "",
		"nvidia-device-plugin": `printf 'plugin got <%s>\n' "$@"`,
		"sleep":                "echo waiting; " + sleepScript,
	} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	}
	var set appsv1.DaemonSet
	testkit.Must(t, yaml.Unmarshal(read(t, "kustomize/base/daemonset.yaml"), &set))
	vendor := set.Spec.Template.Spec.Containers[0]
	var words []string
	for _, word := range vendor.Command {
		words = append(words, strings.ReplaceAll(word, vendor.VolumeMounts[0].MountPath, dir))
	}
	out = testkit.NewLog(t)
	cmd = exec.CommandContext(testkit.Context(t), words[0], append(words[1:], args...)...)
	cmd.Env = []string{"PATH=" + dir}
	cmd.Stdout = out
	testkit.Must(t, cmd.Start())
	out.Await(t, "waiting")
	return cmd, filepath.Join(dir, api.NoNVIDIAMarker), out
}

func TestNVIDIAsPluginStartsWithItsArgsOnceTheMarkerIsGone(t *testing.T) {
	cmd, marker, out := startMarked(t, "", "--one", "two words")
	testkit.Must(t, os.Remove(marker))
	testkit.Must(t, cmd.Wait())
	if got := strings.ReplaceAll(out.String(), "waiting\n", ""); got != "plugin got <--one>\nplugin got <two words>\n" {
		t.Errorf("the output is %q", got)
	}
}

func TestNVIDIAsContainerEndsOnSIGTERMInTheMiddleOfASleep(t *testing.T) {
	const untilTheShellEnds = "while kill -0 $PPID; do :; done"
	cmd, _, out := startMarked(t, untilTheShellEnds)
	testkit.Must(t, cmd.Process.Signal(syscall.SIGTERM))
	testkit.Must(t, cmd.Wait())
	if got := out.String(); got != "waiting\n" {
		t.Errorf("the output is %q", got)
	}
}
