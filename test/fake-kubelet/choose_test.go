package fakekubelet_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

func TestWhatThePreferenceCallCarries(t *testing.T) {
	type call struct {
		Available, MustInclude string
		Size                   int
	}
	topology := []fakevendor.Device{on("a", 0), on("b", 0), on("c", 1), on("d", 1, 2), on("e")}
	for name, tc := range map[string]struct {
		devices    []fakevendor.Device
		hint       []int64
		init, main int
		want       []call // those of the main container
		wantIDs    string
	}{
		"with no hint, all free IDs":            {topology, nil, 0, 2, []call{{"abcde", "", 2}}, "ab"},
		"with no hint, even when all are taken": {topology, nil, 0, 5, []call{{"abcde", "", 5}}, "abcde"},
		"with no topology, a hint is ignored":   {fakevendor.Devices("a", "b"), []int64{0}, 0, 2, []call{{"ab", "", 2}}, "ab"},
		"more aligned than needed: only those":  {topology, []int64{1}, 0, 1, []call{{"cd", "", 1}}, "c"},
		"exactly enough aligned: no call":       {topology, []int64{1}, 0, 2, nil, "cd"},
		"too few aligned: they must be kept":    {topology, []int64{2}, 0, 2, []call{{"abcde", "d", 2}}, "ad"},
		"enough from an init container: none":   {topology, nil, 2, 2, nil, "ab"},
		"too few from it: they must be kept":    {topology, nil, 1, 3, []call{{"abcde", "a", 3}}, "abc"},
		"reused IDs join the aligned ones":      {topology, []int64{0, 1}, 1, 2, []call{{"abcd", "a", 2}}, "ab"},
	} {
		t.Run(name, func(t *testing.T) {
			n, p := gpuNode(t, tc.devices...)
			pod := withInit("p", gpus(tc.init), gpus(tc.main))
			pod.NUMA = tc.hint
			ids := n.admit(pod).Containers[0].IDs[gpu]

			join := func(ids []string) string { return strings.Join(slices.Sorted(slices.Values(ids)), "") }
			var got []call
			for _, c := range p.Calls(fakevendor.Prefer)[min(tc.init, 1):] {
				got = append(got, call{join(c.IDs), join(c.MustInclude), c.Size})
			}
			same(t, got, tc.want)
			same(t, join(ids), tc.wantIDs)
		})
	}
}

func TestThePreferenceIsASetThatIsCutOrToppedUp(t *testing.T) {
	for name, tc := range map[string]struct{ answer, want []string }{
		"unknown, repeated and busy IDs drop out": {[]string{"x", "a", "d", "d"}, []string{"bd", "cd"}},
		"an empty answer is topped up":            {nil, []string{"bc", "bd", "cd"}},
		"a long answer ranks nothing":             {[]string{"b", "c", "d"}, []string{"bc", "bd", "cd"}},
	} {
		t.Run(name, func(t *testing.T) {
			n, p := gpuNode(t, fakevendor.Devices("a", "b", "c", "d")...)
			n.take("busy", 1)
			p.OverridePreference(func(fakevendor.Call) ([]string, error) { return tc.answer, nil })
			var got []string
			for range 20 {
				got = append(got, strings.Join(n.take("p", 2), ""))
				must(t, n.Delete("p"))
			}
			slices.Sort(got)
			same(t, slices.Compact(got), tc.want)
		})
	}
}

func TestWithNoPreferenceTheSeedDecides(t *testing.T) {
	order := func(seed uint64) (ids string) {
		n := newNode(t, fakekubelet.Options{Seed: seed})
		p := n.plugin(fakevendor.Options{Habits: fakevendor.Generic()}, fakevendor.Devices(strings.Split("abcdefgh", "")...)...)
		for i := range 8 {
			ids += n.take(fmt.Sprint(i), 1)[0]
		}
		same(t, p.Calls(fakevendor.Prefer), nil)
		return ids
	}
	if a, again, b := order(1), order(1), order(2); a != again || a == b {
		t.Errorf("seeds 1, 1 and 2 gave %s, %s and %s", a, again, b)
	}
}

func TestUnalignedIDsComeBeforeThoseWithoutTopology(t *testing.T) {
	n := newNode(t, fakekubelet.Options{})
	n.plugin(fakevendor.Options{Habits: fakevendor.Habits{NoPreference: true}}, on("a"), on("b", -1), on("c", 0), on("d", 1))
	pod := fakekubelet.NewPod("p", gpu, 2)
	pod.NUMA = []int64{0}
	same(t, n.admit(pod).Containers[0].IDs[gpu], []string{"c", "d"})
}

func TestInitContainersPassIDsOnAndSidecarsKeepThem(t *testing.T) {
	n, p := gpuNode(t, fakevendor.Devices("a", "b", "c")...)
	sidecar := gpus(1)
	sidecar.Sidecar = true
	n.admit(fakekubelet.Pod{
		Name:           "p",
		InitContainers: []fakekubelet.Container{gpus(1), sidecar},
		Containers:     []fakekubelet.Container{gpus(1)},
	})
	same(t, n.State().Pods["p"].Containers, []fakekubelet.ContainerState{
		{Name: "init-0", Kind: fakekubelet.Init, Limits: gpus(1).Limits, IDs: map[string][]string{gpu: {"a"}}},
		{Name: "init-1", Kind: fakekubelet.Sidecar, Limits: gpus(1).Limits, IDs: map[string][]string{gpu: {"a"}}},
		{Name: "main-0", Kind: fakekubelet.App, Limits: gpus(1).Limits, IDs: map[string][]string{gpu: {"b"}}},
	})
	same(t, n.State().Pods["p"].IDs(gpu), []string{"a", "b"})
	same(t, len(p.Calls(fakevendor.Allocate)), 3)
}

func TestAFailedPreferenceRejectsThePodAndStrandsAlignedIDs(t *testing.T) {
	n, p := gpuNode(t, on("a", 0), on("b", 1))
	p.OverridePreference(func(fakevendor.Call) ([]string, error) { return nil, errors.New("no opinion") })
	pod := fakekubelet.NewPod("p", gpu, 2)
	pod.NUMA = []int64{0}
	wantError(t, n.try(pod), "no opinion")
	p.OverridePreference(nil)
	wantError(t, n.try(pod), "2 needed, 1 free")
}
