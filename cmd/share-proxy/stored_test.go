package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/frontend/deviceplugin/holds"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra"
	"github.com/share-proxy/share-proxy/internal/node/input/cordoncopy"
	"github.com/share-proxy/share-proxy/internal/node/input/reload"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// secondRelease has what that release left on a node.
const secondRelease = "../../test/testdata/second-release"

// addStoredCards gives a core the cards of that node.
func addStoredCards(c *core.Core) {
	const intel = "gpu.intel.com/i915"
	facts, devices := map[string]rename.Facts{}, map[string]map[string]rename.Device{gpu: {}, intel: {}}
	for i, gib := range []int64{16, 32, 16, 16, 16, 16, 16, 16, 16} {
		id := fmt.Sprint("GPU-", i)
		devices[gpu][id] = rename.Device{Resource: gpu, ID: id}
		facts[id] = rename.Facts{Index: &i, Product: "Tesla T4", MemoryMiB: gib << 10, PCIModel: "10de:1eb8", PCIAddress: fmt.Sprintf("0000:1%d:00.0", i)}
	}
	for _, id := range []string{"card0-0", "card0-1"} {
		devices[intel][id] = rename.Device{Resource: intel, ID: id}
		facts[id] = rename.Facts{MemoryMiB: 16 << 10, PCIModel: "8086:56a0", PCIAddress: "0000:20:00.0"}
	}
	c.SetFacts(facts, "")
	for resource, listed := range devices {
		c.SetVendor(resource, core.Vendor{Devices: listed, Registered: true, Answers: true})
	}
}

// openSecondRelease reads a copy of the files as a proxy does that finds no config file and no API server.
func openSecondRelease(t *testing.T) *core.Core {
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS(secondRelease)))
	stateDir := filepath.Join(dir, "state")
	start, err := reload.LoadFirst(filepath.Join(dir, "missing.yaml"), stateDir)
	testkit.Must(t, err)
	cordon, err := cordoncopy.File{StateDir: stateDir}.Load()
	testkit.Must(t, err)
	// It only answers the list of pods, and has none.
	kubelet, err := fakekubelet.Start(testkit.Dir(t), fakekubelet.Options{})
	testkit.Must(t, err)
	defer kubelet.Stop()

	c := core.New(start.Config, map[string]string{}, 0)
	c.SetCordon(cordon)
	dra.New(c, dra.Options{Node: dra.Node{StateDir: stateDir}, Timing: timing.Default(), Log: slog.New(slog.DiscardHandler)})
	tracker := holds.NewTracker(c, holds.Options{KubeletDir: dir, PodResourcesSocket: kubelet.PodResourcesSocket()})
	defer tracker.Close()
	tracker.Refresh(testkit.Context(t))
	c.SetDriver(nil)
	addStoredCards(c)
	return c
}

func storedNode(t *testing.T) *corev1.Node {
	data, err := os.ReadFile(filepath.Join(secondRelease, "node.json"))
	testkit.Must(t, err)
	var node corev1.Node
	testkit.Must(t, json.Unmarshal(data, &node))
	return &node
}

func TestWhatTheSecondReleaseStoredGivesTheNodeThatItDescribed(t *testing.T) {
	snap := openSecondRelease(t).Snapshot()
	if len(snap.Problems) > 0 || !snap.HoldsKnown {
		t.Errorf("holds are known: %v; problems: %q", snap.HoldsKnown, snap.Problems)
	}
	if retired := snap.Published.Retired; len(retired) > 0 || len(snap.Published.Offered) != 6 {
		t.Errorf("its DRA devices should go on as they are, but %+v are retired and %+v offered", retired, snap.Published.Offered)
	}
	want, got := nodes.Read(storedNode(t)).Summary, describe.Summarize(snap, usage.Report{})
	// The DRA driver does not run here, so its devices take no new claim.
	for _, card := range want.Cards {
		if offer := &card.Offers[0]; offer.Via == "dra" {
			offer.Free = 0
		}
	}
	addedSince := cmpopts.IgnoreFields(summary.Offer{}, "Overuse")
	if diff := cmp.Diff(want.Cards, got.Cards, addedSince) + cmp.Diff(want.Cordon, got.Cordon); diff != "" {
		t.Errorf("(-then +now)\n%s", diff)
	}
}

func TestWhatPodsBookedUnderTheSecondReleaseStaysCertainUnderAnyConfig(t *testing.T) {
	const granted = "00000000-0000-4000-8000-00000000000"
	want := map[string]string{
		"GPU-0":        granted + "1 has 4096 MiB of nvidia.com/sharedgpu",
		"GPU-1":        granted + "1 has 8192 MiB of nvidia.com/sharedgpu",
		"GPU-2":        granted + "2 has 3072 MiB of nvidia.com/gpu-memory",
		"GPU-3":        granted + "3 has 8192 MiB of nvidia.com/gpu-4gb",
		"GPU-4":        granted + "4 has all of nvidia.com/whole",
		"0000:20:00.0": granted + "5 has all of gpu.intel.com/i915",
		"GPU-5":        "pod-uid-4 has 8192 MiB of nvidia.com/dra-shared",
		"GPU-6":        "pod-uid-5 has 5120 MiB of nvidia.com/dra-memory",
		"GPU-7":        "pod-uid-6 has 8192 MiB of nvidia.com/dra-8gb",
		"GPU-8":        "pod-uid-7 has all of nvidia.com/dra-whole",
	}
	watched := core.Pods{}
	for i, name := range []string{"replicas", "memory", "slices", "whole", "whole-intel"} {
		watched[fmt.Sprint(granted, 1+i)] = core.Pod{Name: "default/" + name, Reported: true}
	}
	for i, name := range []string{"dra-shared", "dra-memory", "dra-8gb", "dra-whole"} {
		watched[fmt.Sprint("pod-uid-", 4+i)] = core.Pod{Name: "team/" + name, Reported: true, Claims: []string{name}}
	}
	c := openSecondRelease(t)
	another, err := config.Parse([]byte(configOf(`{from: "*", offer: [{name: example.com/other, replicas: 7}]}`)))
	testkit.Must(t, err)
	for _, cfg := range []*config.Config{c.Snapshot().Config, another} {
		testkit.Must(t, c.SetConfig(cfg))
		_, books := c.Books(watched)
		got := map[string]string{}
		for _, card := range books.Cards {
			for _, a := range card.Accounts {
				amount := fmt.Sprint(a.Booked.MiB(), " MiB")
				if a.Booked.Whole {
					amount = "all"
				}
				got[string(card.DriverID)] += fmt.Sprintf("%s has %s of %s%s", a.Members[0].UID, amount, a.Name, a.Doubt)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("under %d rules (-want +got)\n%s", len(cfg.Rules), diff)
		}
	}
}

func TestThePluginReadsAllOfTheSecondReleasesAnnotations(t *testing.T) {
	node := storedNode(t)
	read := nodes.Read(node)
	if read.State != nodes.Current || strings.Join(read.Cordon, " ") != "GPU-1 0000:16:00.0" {
		t.Errorf("the node is %s (%s), and has the cordon %q", read.State, read.Reason, read.Cordon)
	}
	again, err := json.Marshal(read.Summary)
	testkit.Must(t, err)
	if diff := cmp.Diff(node.Annotations[summary.Annotation], string(again)); diff != "" {
		t.Errorf("(-stored +read)\n%s", diff)
	}
}
