package admission

import (
	"flag"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// modelDefault sets one of rapid's flags for this test, unless the command line or the environment has.
func modelDefault(t *testing.T, name, value string) {
	given := os.Getenv(strings.ToUpper(strings.ReplaceAll(name, ".", "_"))) != ""
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if f := flag.Lookup(name); !given {
		if err := f.Value.Set(value); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = f.Value.Set(f.DefValue) })
	}
}

// TestModel puts the whole proxy through random histories of a node, and judges it by a model that
// shares no code with it. docs/contributing/testing.md lists the steps and the invariants.
func TestModel(t *testing.T) {
	modelDefault(t, "rapid.seed", "1")
	modelDefault(t, "rapid.checks", "12")
	modelDefault(t, "rapid.steps", "200")
	// A race seldom repeats, so shrinking seldom helps; the journal is printed in its place.
	modelDefault(t, "rapid.shrinktime", "0s")
	modelDefault(t, "rapid.nofailfile", "true")

	tally := &modelTally{}
	var failure error
	var histories int
	history := func(rt *rapid.T) {
		if failure != nil {
			rt.Fatal("see the journal")
		}
		histories++
		m, err := newModelNode(rapid.Custom(modelDrawSetting).Draw(rt, "setting"), modelPlatformOf(histories), rapid.Uint64().Draw(rt, "kubelet"), tally)
		if err != nil {
			rt.Fatal(err)
		}
		defer m.close()
		check := func(rt *rapid.T) {
			if failure = m.check(); failure != nil {
				rt.Fatal("see the journal")
			}
		}
		rt.Repeat(map[string]func(*rapid.T){"": check, "step": func(rt *rapid.T) { m.apply(modelSteps.Draw(rt, "step")) }})
		m.calm(0)
		check(rt)
	}
	defer func() {
		if failure != nil {
			t.Logf("the journal:\n%v", failure)
		}
	}()
	// Which refusals occur depends on races, so a run that missed one goes on.
	for histories < 120 {
		if rapid.Check(t, history); len(tally.missing(modelRequired)) == 0 {
			t.Log(tally)
			return
		}
	}
	t.Errorf("VIOLATION: the run never saw %q; it saw:%v", tally.missing(modelRequired), tally)
}
