package main

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestManifests(t *testing.T) {
	h := newHost(t)
	rules := configOf(`{from: a.io/gpu, offer: [{memoryUnit: 1Gi}]}, {from: b.io/*, via: dra, offer: [{}]}`)
	fromStdin := func(flags ...string) []string { return append([]string{"manifests", "--config", "-"}, flags...) }

	h.cli(rules, fromStdin("--largest-card", "15Gi", "--name", "b.io/x", "--name", "b.io/y"), 0,
		`"a.io/gpu": 15`, "name: share-proxy.b.io.x", "name: share-proxy.b.io.y")
	h.cli(rules, fromStdin("--name", "c.io/x"), 1, "no offer of the config can give the name c.io/x")
	h.cli(rules, fromStdin("--largest-card", "15"), 1, "write it with a unit")
	h.cli(rules, fromStdin("--largest-card", "1e999999999"), 1, "write it with a unit")
	h.cli(rules, fromStdin("--largest-card", "80Mi"), 1, "a card of 80 MiB holds no unit of a.io/gpu")
	h.cli("", []string{"manifests", "--config", "missing.yaml"}, 1, "cannot read the config")
	h.cli("", []string{"manifests"}, 0, "kind: ValidatingAdmissionPolicy")
	h.cli("", []string{"manifests", "--controller"}, 0, "kind: MutatingAdmissionPolicy", "need Kubernetes 1.36 or later")

	// What is piped to kubectl must not have the notes.
	var notes strings.Builder
	cmd := h.command(fromStdin()...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(rules), &notes
	objects, err := cmd.Output()
	testkit.Must(t, err)
	for _, flag := range []string{"--largest-card", "--name"} {
		if !strings.Contains(notes.String(), flag) || strings.Contains(string(objects), flag) {
			t.Errorf("want %s advised on standard error only, which has %q", flag, &notes)
		}
	}
}

func TestASizeMeansTheSameInTheConfigAndInEachFlag(t *testing.T) {
	h := newHost(t)
	const byMiB = `offer: [{memoryUnit: 1Mi}]}`
	for _, tc := range []struct {
		size, mib string
	}{{"1.5 GiB", "1536"}, {" 2G ", "1907"}, {"+.5Gi", "512"}, {"16GB", ""}} {
		code, inPlan, inPolicy := 0, "x.io/gpu  "+tc.mib+" ", `"x.io/gpu": `+tc.mib+"\n"
		if tc.mib == "" {
			code, inPlan = 1, `"`+tc.size+`" is not a size from 1Mi to 1024Ti; write it with a unit, as in 16Gi or 512Mi; GB and MB are refused`
			inPolicy = inPlan
		}
		plain, sized := configOf("{from: x.io/gpu, "+byMiB), configOf(`{from: x.io/gpu, deviceMemory: "`+tc.size+`", `+byMiB)
		h.cli(sized, []string{"plan", "--config=-", "--device=resource=x.io/gpu"}, code, inPlan)
		h.cli(plain, []string{"plan", "--config=-", "--device=resource=x.io/gpu,memory=" + tc.size}, code, inPlan)
		h.cli(plain, []string{"manifests", "--config=-", "--largest-card=" + tc.size}, code, inPolicy)
	}
}
