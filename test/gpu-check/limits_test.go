//go:build linux

package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/input/facts"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestACardThatCannotBeLimitedIsNoFailure(t *testing.T) {
	ours := facts.Inventory{
		Cards: []facts.Card{{Index: 0, UUID: "GPU-a"}, {Index: 1, UUID: "GPU-b"}},
		ByID:  map[string]rename.Facts{"GPU-a": {WhyNoLimit: "too old"}, "GPU-b": {DriverLimits: true}},
	}
	expectResults(t, []result{judgeLimits(ours)}, "PASS", "1 of 2 cards\n      GPU 0 cannot be limited: too old\n      GPU 1 could be limited")
	ours.Cards = ours.Cards[:1]
	expectResults(t, []result{judgeLimits(ours)}, "SKIP", "on no card\n      GPU 0 cannot be limited: too old")
}

func TestJudgeLimitTrial(t *testing.T) {
	using := func(chargedMiB, listedMiB int64) charge {
		return charge{
			limit:  driverLimit{hardBytes: limitMiB << 20, chargedBytes: chargedMiB << 20},
			listed: &meter.Use{Bytes: listedMiB << 20},
		}
	}
	charging := func(opened, filled int64) func(*limitTrial) {
		return func(t *limitTrial) { t.opened, t.filled = using(opened, 302), using(filled, 558) }
	}
	leavingOut := func(mib int64) func(*limitTrial) {
		return func(t *limitTrial) { t.opened, t.filled = using(2, mib+2), using(258, mib+258) }
	}
	unlisted := func(t *limitTrial) { t.opened.listed, t.filled.listed = nil, nil }
	for name, tc := range map[string]struct {
		change        func(*limitTrial)
		verdict, text string
	}{
		"the context is charged":         {charging(290, 546), "PASS", "the context is charged: 288 of its 300 MiB"},
		"or a part of it":                {charging(102, 358), "PASS", "the context is partly charged: 100 of its 300 MiB"},
		"or none":                        {charging(2, 258), "PASS", "the context is not charged: 0 of its 300 MiB"},
		"both figures are shown":         {charging(2, 258), "PASS", "256 MiB more: 258 MiB charged, 558 MiB in the list"},
		"a full charge allows any pod":   {leavingOut(0), "PASS", "all is charged, so the proxy believes the limit of a pod with any number"},
		"two small contexts fit":         {leavingOut(300), "PASS", "stops believing its limit: 2 (300 MiB uncharged each, of 768 allowed)"},
		"one context just fits":          {leavingOut(768), "PASS", "stops believing its limit: 1 ("},
		"even one is too many":           {leavingOut(769), "FAIL", "769 MiB of one process are not charged"},
		"no figure raises no doubt":      {unlisted, "PASS", "without a figure in the list"},
		"an allocation must be charged":  {charging(0, 0), "FAIL", "its charge changed by +0"},
		"the list is not needed":         {func(t *limitTrial) { t.opened.listed = nil }, "PASS", "300 MiB are charged for the context, whose size"},
		"the child may see the card":     {func(t *limitTrial) { t.totalMiB = 15360 }, "PASS", "sees a card of 15360 MiB"},
		"or no size":                     {func(t *limitTrial) { t.totalMiB = 0 }, "PASS", "does not tell the child"},
		"another limit reads back":       {func(t *limitTrial) { t.filled.limit.hardBytes++ }, "FAIL", "reads back as 2147483649"},
		"the limit does not hold":        {func(t *limitTrial) { t.refusal = nil }, "FAIL", "got 2306 MiB under a limit of 2048"},
		"another error is no refusal":    {func(t *limitTrial) { t.refusal.Code = 999 }, "FAIL", "in place of out of memory"},
		"a full card proves nothing":     {func(t *limitTrial) { t.err = errNoRoom }, "SKIP", "less than 4096 MiB free"},
		"nor does one that has filled":   {func(t *limitTrial) { t.freeMiB = 2000 }, "SKIP", "only 2000 MiB free"},
		"no library":                     {func(t *limitTrial) { t.err = &cudaFailure{NoLibrary: true} }, "SKIP", "LD_LIBRARY_PATH"},
		"a cgroup that stays is a fault": {func(t *limitTrial) { t.leftover = errors.New("busy") }, "FAIL", "trial: busy"},
	} {
		t.Run(name, func(t *testing.T) {
			seen := limitTrial{opened: using(302, 302), filled: using(558, 558), totalMiB: limitMiB, freeMiB: 9000}
			seen.refusal = &cudaFailure{Code: outOfMemory}
			tc.change(&seen)
			expectResults(t, []result{judgeDevices("trial", "it holds", []outcome{judgeLimitTrial(seen)})}, tc.verdict, tc.text)
		})
	}
}

func madeUpTree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for file, text := range files {
		testkit.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, file)), 0o700))
		testkit.Must(t, os.WriteFile(filepath.Join(root, file), []byte(text), 0o600))
	}
	return root
}

func TestTheDriverIsAskedAboutACgroupThatTheMachineHas(t *testing.T) {
	for name, tc := range map[string]struct {
		files map[string]string
		want  string // below the root
	}{
		"the kubelet's":      {map[string]string{"cgroup.controllers": "", "init.scope/x": "", "kubepods.slice/x": ""}, "kubepods.slice"},
		"or else any other":  {map[string]string{"cgroup.controllers": "", "init.scope/x": ""}, "init.scope"},
		"or else the root's": {map[string]string{"cgroup.controllers": ""}, "."},
	} {
		t.Run(name, func(t *testing.T) {
			root := madeUpTree(t, tc.files)
			tree, remove, err := treeToJudge(root)
			testkit.Must(t, err)
			kubepods, err := tree.Kubepods()
			testkit.Must(t, err)
			got, err := os.Stat(string(kubepods))
			testkit.Must(t, errors.Join(err, remove()))
			want, err := os.Stat(filepath.Join(root, tc.want))
			testkit.Must(t, err)
			if !os.SameFile(got, want) {
				t.Errorf("%s is not %s", kubepods, tc.want)
			}
			for file := range tc.files {
				if _, err := os.Stat(filepath.Join(root, file)); err != nil {
					t.Errorf("after the clean-up: %v", err)
				}
			}
		})
	}
}

func TestATrialNeedsTheDriversController(t *testing.T) {
	const region = "nvidia/00000000:a0:00.0/vidmem 1024\n"
	for name, tc := range map[string]struct{ regions, enabled, lacking string }{
		"misc serves a driver without a region": {enabled: "cpu misc\n"},
		"and dmem one with a region":            {regions: region, enabled: "dmem\n"},
		"dmem does not stand in for misc":       {enabled: "dmem\n", lacking: "misc"},
		"nor misc for dmem":                     {regions: region, enabled: "misc\n", lacking: "dmem"},
	} {
		t.Run(name, func(t *testing.T) {
			err := checkController(madeUpTree(t, map[string]string{"dmem.capacity": tc.regions, "cgroup.subtree_control": tc.enabled}))
			if (err != nil) != (tc.lacking != "") || (err != nil && !strings.Contains(err.Error(), "echo +"+tc.lacking+" >")) {
				t.Errorf("got %v, want %q to be lacking", err, tc.lacking)
			}
		})
	}
}
