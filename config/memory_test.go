package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// inRule puts an offer on line 5.
func inRule(rule, offer string) string {
	return "version: v1\nrules:\n- " + rule + "\n  offer:\n  - {" + offer + "}"
}

func TestLimitsAndLoansReachTheConfig(t *testing.T) {
	for text, want := range map[string]Offer{
		"memoryUnit: 1Gi, memoryLimit: 100%, policy: packed":   {MemoryUnitMiB: 1024, MemoryLimitPercent: 100, Packed: true},
		`replicas: 4, overuse: reclaim, memoryLimit: " 400 %"`: {Replicas: 4, ReclaimOveruse: true, MemoryLimitPercent: 400},
		"replicasLabel: n, overuse: kill, memoryLimit: 100%":   {Replicas: 1, ReplicasLabel: "n", KillOveruse: true, MemoryLimitPercent: 100},
		`memoryOverhead: 768Mi, env: {F: "{memoryFraction}"}`:  {Replicas: 1, MemoryOverheadMiB: 768, Env: map[string]string{"F": "{memoryFraction}"}},
	} {
		c := mustParse(t, inRule("from: nvidia.com/gpu", text))
		if diff := cmp.Diff(want, c.Rules[0].Offers[0]); diff != "" || len(c.Warnings) > 0 {
			t.Errorf("%s: warnings %q (-want +got)\n%s", text, c.Warnings, diff)
		}
	}
}

func TestEachMistakeAboutMemoryHasItsLineAndFix(t *testing.T) {
	const nvidia = "from: nvidia.com/gpu"
	for text, want := range map[string]string{
		inRule(nvidia, "replicas: 2, memoryLimit: 99%"):                                     "less than it has booked; write 100% or more",
		inRule(nvidia, "replicas: 2, memoryLimit: -100%"):                                   "write 100% or more",
		inRule(nvidia, "replicas: 2, memoryLimit: 100"):                                     "write a whole percentage of the booking, such as 100%",
		inRule(nvidia, "replicas: 2, memoryLimit: 4Gi"):                                     "write a whole percentage",
		inRule(nvidia, "replicas: 2, memoryLimit: 150.5%"):                                  "write a whole percentage",
		inRule(nvidia, "replicas: 2, memoryLimit: 9999999999%"):                             "write a whole percentage",
		inRule(nvidia, "replicas: 2, memoryLimit: 101%, overuse: kill"):                     `write "overuse: reclaim", or lower the limit to 100%`,
		inRule(nvidia, "memoryLimit: 100%"):                                                 "no meaning for whole devices or a vendor's own shares",
		inRule(nvidia, "overuse: reclaim"):                                                  `"overuse: reclaim" has no meaning for whole devices`,
		inRule(nvidia+".shared", "replicas: 2, memoryLimit: 100%"):                          "remove sharing from that plugin's own config",
		inRule(nvidia, `replicas: 2, memoryLimit: 100%, env: {F: "{memoryFraction}"}`):      "use {memoryMiB}, or remove the variable",
		inRule(nvidia, "replicas: 2, memoryLimit: 100%, env: {NVIDIA_GPU_MEMORY_LIMIT: 1}"): "remove it from env",
		inRule(nvidia, "memoryUnit: 1Gi, memoryOverhead: 1Gi"):                              "leaves nothing of the smallest booking, which is 1024 MiB; lower it",
		inRule(nvidia, "replicaMemory: 2Gi, memoryOverhead: 3Gi"):                           "which is 2048 MiB",
		inRule(nvidia, "replicas: 4, memoryOverhead: 2Gi") + "\n  deviceMemory: 8Gi":        "which is 2048 MiB",
	} {
		_, err := Parse([]byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), "line 5: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("Parse(%q) = %v\nwant one message for line 5, with: %s", text, err, want)
		}
	}
}

func TestOffersOfOneNameMustAgreeInLimitAndOverhead(t *testing.T) {
	for key, value := range map[string]string{"memoryLimit": "100%", "memoryOverhead": "1Gi"} {
		text := inRule("from: a.com/b", "name: a.com/x, replicas: 2") + "\n- {from: c.com/d, offer: [{name: a.com/x, replicas: 2, " + key + ": " + value + "}]}"
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), "with a different "+key) {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestAnOverheadThatNoVariableUsesIsAWarning(t *testing.T) {
	c := mustParse(t, inRule("from: nvidia.com/gpu", "memoryUnit: 1Gi, memoryOverhead: 768Mi"))
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "env uses neither") {
		t.Errorf("the warnings are %q", c.Warnings)
	}
}
