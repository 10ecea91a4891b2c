package meter

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	fakecgroup "github.com/share-proxy/share-proxy/test/fake-cgroup"
)

func TestAPodsDmemLimitCountsOnlyIfEachRegionHasOne(t *testing.T) {
	const card = "drm/0000:03:00.0/"
	tree := fakecgroup.New(t, card+"vram0 100\n"+card+"vram1 100\n")
	limited, half := tree.AddPod("limited"), tree.AddPod("half")
	tree.Add(limited + "/cri-containerd-1.scope")
	tree.Write(limited+"/dmem.max", card+"vram0 10\n"+card+"vram1 20\n")
	tree.Write(limited+"/dmem.current", card+"vram0 1\n"+card+"vram1 2\n")
	tree.Write(half+"/dmem.max", card+"vram0 10\n"+card+"vram1 max\n")
	root := cgroup.Tree(tree.Root)
	got := readLimits(root, []string{"limited", "half", "gone"}, dmemLimits(root, "0000:03:00.0"))
	want := map[string]PodLimits{
		"limited": {Containers: []string{"cri-containerd-1.scope"}, Limits: []Limit{{MaxBytes: 30, ChargedBytes: 3}}},
		"half":    {},
		"gone":    {},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
