package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	fakecgroup "github.com/share-proxy/share-proxy/test/fake-cgroup"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestAPodsCgroupIsFoundUnderEachDriverAndClass(t *testing.T) {
	for _, path := range []string{
		"kubepods/poda-b",
		"kubepods/burstable/poda-b",
		"kubepods/besteffort/poda-b",
		"kubelet/kubepods/burstable/poda-b",
		"kubepods.slice/kubepods-poda_b.slice",
		"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_b.slice",
		"kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-poda_b.slice",
		"kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice/kubelet-kubepods-burstable-poda_b.slice",
	} {
		root := t.TempDir()
		testkit.Must(t, os.WriteFile(filepath.Join(root, "cgroup.controllers"), nil, 0o600))
		testkit.Must(t, os.MkdirAll(filepath.Join(root, path), 0o700))
		kubepods, err := Tree(root).Kubepods()
		testkit.Must(t, err)
		if got, err := kubepods.Pod("a-b"); got != Dir(filepath.Join(root, path)) {
			t.Errorf("%s is found as %q (%v)", path, got, err)
		}
		if got, err := kubepods.Pod("a"); !errors.Is(err, ErrNoPod) {
			t.Errorf("beside %s, another pod is found as %q (%v)", path, got, err)
		}
	}
}

func TestEachCauseWhyDmemCannotBeUsedIsNamed(t *testing.T) {
	const card = "drm/0000:03:00.0/vram 1024\n"
	v1, own, disabled := fakecgroup.New(t, ""), fakecgroup.New(t, card), fakecgroup.New(t, card)
	testkit.Must(t, os.Remove(filepath.Join(v1.Root, "cgroup.controllers")))
	v1.Write("memory/tasks", "")
	disabled.Write("kubepods.slice/cgroup.controllers", "cpu memory")
	for root, want := range map[string]string{
		"":                           "does not have the node's cgroup tree; add the kustomize component memory-limit",
		t.TempDir():                  "is not a cgroup tree; add",
		v1.Root:                      "the node has cgroup v1",
		own.Root + "/kubepods.slice": "is not the node's whole cgroup tree",
		fakecgroup.New(t, "").Root:   "lacks the cgroup controller dmem",
		disabled.Root:                "dmem is not enabled for pods",
		fakecgroup.New(t, "drm/0000:04:00.0/vram 1\n").Root: "has registered no memory",
	} {
		if _, err := Tree(root).Capacity("0000:03:00.0"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyACardsOwnRegionsWithANumberAreRead(t *testing.T) {
	tree := fakecgroup.New(t, "drm/0000:03:00.0/vram0 8\n")
	tree.Write("dmem.max", "drm/0000:03:00.0/vram0 4\ndrm/0000:03:00.0/vram1 max\ndrm/0000:03:00.0/stolen 1\ndrm/0000:04:00.0/vram0 2\n")
	got, err := Dir(tree.Root).Max("0000:03:00.0")
	if diff := cmp.Diff(Regions{"drm/0000:03:00.0/vram0": 4}, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got)\n%s", err, diff)
	}
}
