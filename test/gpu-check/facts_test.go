//go:build linux

package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/input/facts"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// agreeing returns one card that both sides describe alike.
func agreeing() observation {
	theirs := smiCard{
		uuid: "GPU-a", name: "A100", pciAddress: "0000:3b:00.0", pciModel: "10de:20b0",
		total: mib(1000), reserved: mib(100), used: mib(200), free: mib(700),
	}
	return observation{
		before: []smiCard{theirs}, after: []smiCard{theirs},
		ours: facts.Inventory{
			Cards: []facts.Card{{Name: "A100", UUID: "GPU-a", Memory: &facts.Memory{Total: 1000, Reserved: 100, Used: 200, Free: 700}}},
			ByID: map[string]rename.Facts{
				"GPU-a": {Index: new(0), Product: "A100", PCIAddress: "0000:3b:00.0", PCIModel: "10de:20b0", MemoryMiB: 900},
			},
		},
	}
}

func (o *observation) changeTheirs(change func(*smiCard)) {
	change(&o.before[0])
	change(&o.after[0])
}

func (o *observation) changeUsable(mib int64) {
	f := o.ours.ByID["GPU-a"]
	f.MemoryMiB = mib
	o.ours.ByID["GPU-a"] = f
}

func (o *observation) addMIG(theirProfile string) {
	o.ours.ByID["MIG-m"] = rename.Facts{Parent: "GPU-a", MIGIndex: 1, MIGProfile: "1g.5gb", MemoryMiB: 300}
	o.migs = []migDevice{{"MIG-m", "GPU-a", theirProfile, 1}}
}

// expectResults compares the verdicts, and looks for a text in the report.
func expectResults(t *testing.T, results []result, wantVerdicts, wantText string) {
	t.Helper()
	var text strings.Builder
	var verdicts []string
	for _, res := range results {
		verdicts = append(verdicts, string(res.verdict))
	}
	(&report{out: &text}).add(results...)
	if strings.Join(verdicts, " ") != wantVerdicts || !strings.Contains(text.String(), wantText) {
		t.Errorf("want %s with %q, got\n%s", wantVerdicts, wantText, &text)
	}
}

func TestJudgeFacts(t *testing.T) {
	theirs := func(change func(*smiCard)) func(*observation) {
		return func(o *observation) { o.changeTheirs(change) }
	}
	// The verdicts are those of cards, memory and MIG.
	for name, tc := range map[string]struct {
		change         func(*observation)
		verdicts, text string
	}{
		"equal facts pass":    {func(*observation) {}, "PASS PASS SKIP", "of 1 card match"},
		"no nvidia-smi":       {func(o *observation) { o.smiErr = errors.New("missing") }, "FAIL", "facts: missing"},
		"a partial read":      {func(o *observation) { o.ours.Partial = true }, "FAIL PASS SKIP", "did not answer"},
		"another index":       {theirs(func(c *smiCard) { c.index = 1 }), "FAIL PASS SKIP", `index is "0", but nvidia-smi says "1"`},
		"another name":        {theirs(func(c *smiCard) { c.name = "T4" }), "FAIL PASS SKIP", `name is "A100"`},
		"another PCI address": {theirs(func(c *smiCard) { c.pciAddress = "0000:3c:00.0" }), "FAIL PASS SKIP", "PCI address is"},
		"another PCI model":   {theirs(func(c *smiCard) { c.pciModel = "10de:1eb8" }), "FAIL PASS SKIP", "PCI model is"},
		"no PCI model":        {theirs(func(c *smiCard) { c.pciModel = "" }), "PASS PASS SKIP", "PCI model not compared"},
		"another UUID":        {theirs(func(c *smiCard) { c.uuid = "GPU-b" }), "FAIL SKIP SKIP", "only share-proxy has GPU 0, GPU-a"},
		"a card that we miss": {
			func(o *observation) { o.before = append(o.before, smiCard{index: 1, uuid: "GPU-b"}) }, "FAIL PASS SKIP", "only nvidia-smi has GPU 1",
		},

		"1 MiB is rounding":      {theirs(func(c *smiCard) { c.total, c.reserved, c.used = mib(1001), mib(99), mib(201) }), "PASS PASS SKIP", ""},
		"2 MiB more in total":    {theirs(func(c *smiCard) { c.total = mib(1002) }), "PASS FAIL SKIP", "total memory is 1000 MiB"},
		"2 MiB less reserved":    {theirs(func(c *smiCard) { c.reserved = mib(98) }), "PASS FAIL SKIP", "reserved memory is 100 MiB"},
		"2 MiB more free":        {theirs(func(c *smiCard) { c.free = mib(702) }), "PASS FAIL SKIP", "free memory is 700 MiB"},
		"use between both reads": {func(o *observation) { o.before[0].used, o.after[0].used = mib(500), mib(50) }, "PASS PASS SKIP", ""},
		"use outside both reads": {
			func(o *observation) { o.before[0].used, o.after[0].used = mib(100), mib(150) }, "PASS FAIL SKIP", "says 100 before and 150 after",
		},
		"the reserve counted as usable": {func(o *observation) { o.changeUsable(1000) }, "PASS FAIL SKIP", "usable memory is 1000 MiB"},
		"an old driver has no reserve": {func(o *observation) {
			o.changeTheirs(func(c *smiCard) { c.reserved = nil })
			o.changeUsable(1000)
		}, "PASS PASS SKIP", "reserved memory not compared"},
		"only we read no memory": {func(o *observation) { o.ours.Cards[0].Memory = nil }, "PASS FAIL SKIP", "reads no memory"},
		"no memory on either side": {func(o *observation) {
			o.changeTheirs(func(c *smiCard) { c.total = nil })
			o.ours.Cards[0].Memory = nil
		}, "PASS SKIP SKIP", "memory of no card"},

		"equal MIG devices pass": {func(o *observation) { o.addMIG("1g.5gb") }, "PASS PASS PASS", "of 1 device match"},
		"another MIG profile":    {func(o *observation) { o.addMIG("2g.10gb") }, "PASS PASS FAIL", "only share-proxy has MIG-m as 1g.5gb"},
		"a MIG device that we miss": {
			func(o *observation) { o.migs = []migDevice{{uuid: "MIG-m"}} }, "PASS PASS FAIL", "only nvidia-smi has MIG-m",
		},
	} {
		t.Run(name, func(t *testing.T) {
			seen := agreeing()
			tc.change(&seen)
			expectResults(t, judgeFacts(seen), tc.verdicts, tc.text)
		})
	}
}
