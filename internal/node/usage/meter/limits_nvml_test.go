//go:build cgo && linux

package meter

import (
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	fakecgroup "github.com/share-proxy/share-proxy/test/fake-cgroup"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestTheLimitsOfAPodsContainersAreReadThroughNVML(t *testing.T) {
	dir := t.TempDir()
	library, err := fakenvml.Build(dir)
	testkit.Must(t, err)
	file := filepath.Join(dir, "cards")
	t.Setenv(fakenvml.EnvConfig, file)
	card := fakenvml.NewCard(0, "Tesla T4", 16384)
	testkit.Must(t, fakenvml.Config{Driver: fakenvml.DriverWithLimits, Cards: []fakenvml.Card{card}}.Write(file))

	tree := fakecgroup.New(t, card.Region()+" 17179869184\n")
	pod := tree.AddPod("p")
	for container, limit := range map[string]string{"a-pause": "max", "b-runc": "200", "c-crun/container": "300"} {
		tree.Add(pod + "/" + container)
		tree.Write(pod+"/"+container+"/dmem.max", card.Region()+" "+limit+"\n")
		tree.Write(pod+"/"+container+"/dmem.current", card.Region()+" 50\n")
	}
	tree.Write(pod+"/c-crun/container/cgroup.controllers", "cpu misc")
	id := device.DriverID(card.UUID)
	got, err := ReadNVML(library, Query{UUIDs: []device.DriverID{id}, LimitedPods: map[device.DriverID][]string{id: {"p"}}, Cgroups: cgroup.Tree(tree.Root)})
	want := PodLimits{
		Containers: []string{"a-pause", "b-runc", "c-crun"},
		Limits:     []Limit{{MaxBytes: 200, ChargedBytes: 50}, {MaxBytes: 300, ChargedBytes: 50, LacksController: "dmem"}},
	}
	if diff := cmp.Diff(want, got[id].Limits["p"]); err != nil || diff != "" {
		t.Errorf("%v (-want +got)\n%s", err, diff)
	}
}
