//go:build release

package release

import (
	"testing"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// testLimits has TestGPUCheck's cases for memory limits. Their cgroups are plain directories.
func testLimits(checkOldDriver func(string, func(*testing.T, gpuMachine))) {
	const (
		t4        = "PASS cards, PASS memory, SKIP MIG, PASS replicas, PASS memory offer, "
		cannot    = t4 + "SKIP usage, SKIP limits, SKIP limit trial, PASS leaks"
		trialPass = t4 + "PASS usage, PASS limits, PASS limit trial, PASS leaks"
		trialFail = t4 + "PASS usage, PASS limits, FAIL limit trial, PASS leaks"
		trialSkip = t4 + "SKIP usage, PASS limits, SKIP limit trial, PASS leaks"
	)
	// Each case starts with -try-limit, a new driver, and cgroup v2 without a kubelet.
	check := func(name string, test func(*testing.T, gpuMachine)) {
		checkOldDriver("limits: "+name, func(t *testing.T, m gpuMachine) {
			m.cards.Driver, m.args = fakenvml.DriverWithLimits, []string{"-try-limit", "-reads=1"}
			m.cgroups = map[string]string{"cgroup.controllers": "misc", "cgroup.subtree_control": "misc", "init.scope/cgroup.procs": "1"}
			test(t, m)
		})
	}

	check("each card is judged, and by default the cgroups are only read", func(t *testing.T, m gpuMachine) {
		m.cards.Cards, m.smi, m.args = standInCards(), "mixed", nil
		m.cards.Cards[2].LimitsUnsupported, m.cgroups["kubepods.slice/cgroup.procs"] = true, ""
		m.expect(t, "PASS cards, PASS memory, PASS MIG, PASS replicas, PASS memory offer, SKIP usage, PASS limits, PASS leaks",
			"GPU 0 could be limited", "GPU 1 cannot be limited: ", "in MIG mode", "GPU 2 cannot be limited: ", "on this card")
	})
	check("an old driver lacks the calls", func(t *testing.T, m gpuMachine) {
		m.cards.Driver, m.library = "", t.TempDir()
		_, err := fakenvml.BuildWithoutLimits(m.library)
		must(t, err)
		m.expect(t, cannot, "615 or later", "no card could be limited")
	})
	check("cgroup v1", func(t *testing.T, m gpuMachine) {
		m.cgroups = nil
		m.expect(t, cannot, "has cgroup v1")
	})
	check("the controller is not turned on for a trial", func(t *testing.T, m gpuMachine) {
		m.cgroups["cgroup.subtree_control"] = "cpu"
		m.expect(t, trialSkip, "echo +misc >/sys/fs/cgroup/cgroup.subtree_control")
	})
	for name, tc := range map[string]struct {
		cuda     []string
		verdicts string
		texts    []string
	}{
		"a limit holds": {[]string{}, trialPass, []string{
			"reads back as 2048 MiB", "558 MiB charged, 558 MiB in the list",
			"context is charged: 300 of its 300", "sees the limit as the card's size",
		}},
		"the context is not charged": {[]string{"CHARGED_MIB=filled_mib"}, trialPass, []string{"context is not charged: 0 of its 300"}},
		"a limit does nothing":       {[]string{"IGNORES_LIMIT"}, trialFail, []string{"got 2306 MiB under a limit of 2048", "a card of 15360 MiB"}},
		"too much is charged":        {[]string{"CHARGED_MIB=2000"}, trialFail, []string{"refuses 256 MiB below the limit"}},
		"the cgroup goes on failure": {nil, trialSkip, []string{"NVIDIA_DRIVER_CAPABILITIES"}},
	} {
		check(name, func(t *testing.T, m gpuMachine) {
			m.cuda = tc.cuda
			m.expect(t, tc.verdicts, tc.texts...)
		})
	}
}
