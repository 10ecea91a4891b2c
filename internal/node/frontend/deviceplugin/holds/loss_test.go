package holds

import (
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/core"
)

// asks has the Pod watch show a running pod, with the number of containers that ask for each name.
func asks(pod string, requests map[string]int) step {
	return func(r *records) {
		r.seeWatch(core.Pods{uidOf(pod): {Name: pod, Reported: true, Requests: requests}}, true)
	}
}

var twoAskForN = map[string]int{"n": 2}

func TestWhatIsHeldAfterTheCheckpointWasLost(t *testing.T) {
	lost := func(pod string) []step {
		return []step{stored(pod + "/one=a " + pod + "/two=b"), listed(pod + "=a,b"), listedBy(2, pod)}
	}
	for name, tc := range map[string]struct {
		pod   string
		steps []step
		want  string
	}{
		"a restarted container's hold moves, and the other's stays": {"p", []step{asks("p", twoAskForN), rewritten(""), rewritten("p/one=c")}, "b c"},
		"the old hold needs a rewrite to end":                       {"p", []step{asks("p", twoAskForN), stored("p/one=c")}, "a b c"},
		"both containers can restart":                               {"p", []step{rewritten("p/one=c"), rewritten("p/one=c p/two=d")}, "c d"},
		"the holds end with the pod":                                {"p", []step{asks("p", twoAskForN), rewritten("p/one=c"), watched("")}, ""},
		"without the watch, the pod seems to have ended":            {"p", []step{rewritten("")}, ""},
		"until it shows again":                                      {"p", []step{rewritten(""), stored("p/one=c")}, "b c"},
		"or the watch is back":                                      {"p", []step{rewritten(""), asks("p", twoAskForN), listedBy(2, "p"), rewritten("")}, "a b"},
		"a kubelet may list the pod only after its first rewrite":   {"p", []step{asks("p", twoAskForN), listedBy(2, ""), rewritten(""), listedBy(2, "p")}, "a b"},
		"also with the ID that it had":                              {"p", []step{rewritten(""), granted("a"), stored("p/one=a"), watched("p=finished")}, ""},
		"a static pod that still runs keeps the other's too":        {"static", []step{asks("static", twoAskForN), rewritten("static/one=c")}, "b c"},
		"one that may have come back does not":                      {"static", []step{rewritten("static/one=c")}, "c"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, got := play(slices.Concat(lost(tc.pod), tc.steps)); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestOnlyPodsFromBeforeAKubeletsRestartAreRemembered(t *testing.T) {
	r, _ := play([]step{listed(""), stored("p=a"), listedBy(2, ""), stored("q=b"), rewritten("")})
	if len(r.forgotten) != 1 || r.forgotten[uidOf("p")] == nil {
		t.Errorf("got %v, want only p", r.forgotten)
	}
	watched("p=running")(r)
	watched("")(r)
	if len(r.forgotten) > 0 {
		t.Error("p is remembered after its deletion")
	}
}

func TestAHolderIsPartialIfItsPodMayHaveMore(t *testing.T) {
	for name, tc := range map[string]struct {
		steps          []step
		partial, noted bool
	}{
		"every container is recorded":             {steps: []step{asks("p", twoAskForN), stored("p=a p=b"), listed("p=a,b")}},
		"one is not":                              {steps: []step{asks("p", twoAskForN), stored("p=a"), listed("p=a")}, partial: true, noted: true},
		"whichever is seen first":                 {steps: []step{stored("p=a"), listed("p=a"), asks("p", twoAskForN)}, partial: true, noted: true},
		"it asks for another of our names":        {steps: []step{asks("p", map[string]int{"n": 1, "m": 1}), stored("p=a"), listed("p=a")}, partial: true, noted: true},
		"a name that is not ours does not count":  {steps: []step{asks("p", map[string]int{"n": 1, "dongle": 1}), stored("p=a"), listed("p=a")}},
		"one container twice is not two":          {steps: []step{asks("p", twoAskForN), stored("p/one=a"), stored("p/one=c"), listed("p=c")}, partial: true, noted: true},
		"its other container is being granted":    {steps: []step{asks("p", twoAskForN), stored("p=a"), granted("b"), listed("p=a")}, partial: true},
		"and then is recorded":                    {steps: []step{asks("p", twoAskForN), stored("p=a"), granted("b"), stored("p=a p=b"), listed("p=a,b")}},
		"the proxy remembers what was lost":       {steps: []step{asks("p", twoAskForN), stored("p=a p=b"), listedBy(2, "p"), rewritten("p/0=c")}},
		"nothing of the pod is known":             {steps: []step{asks("p", twoAskForN), listed("p")}, noted: true},
		"only a list shows it":                    {steps: []step{asks("p", twoAskForN), listed("p=a,b")}, partial: true},
		"no watch: a new pod":                     {steps: []step{listed(""), stored("p=a"), listed("p=a")}},
		"no watch: it ran without a record":       {steps: []step{listed("p"), stored("p=a"), listed("p=a")}, partial: true},
		"no watch: that was another of its name":  {steps: []step{listed("p"), listed(""), stored("p=a"), listed("p=a")}},
		"no watch: its init container has a slot": {steps: []step{stored("p=a"), listed("p"), stored("p=a p=a"), listed("p=a")}},
		"the spec overrules that guess":           {steps: []step{listed("p"), stored("p=a"), listed("p=a"), watched("p=running")}},
	} {
		t.Run(name, func(t *testing.T) {
			r, holders := replay(tc.steps)
			partial := holders[core.Owner("pod/"+uidOf("p"))].Partial || holders[listOnlyOwner("p")].Partial
			notes := strings.Join(r.lossNotes(isOurs), "\n")
			if noted := strings.Contains(notes, "no record of all that p got"); partial != tc.partial || noted != tc.noted {
				t.Errorf("got the holders %+v and the notes %q, want partial %v and noted %v", holders, notes, tc.partial, tc.noted)
			}
		})
	}
}

func TestAHolderIsPartialWhileAListShowsMoreOfItsPod(t *testing.T) {
	_, holders := replay([]step{stored("p=a"), listed("p=a,b")})
	if h := holders[core.Owner("pod/"+uidOf("p"))]; !h.Partial {
		t.Errorf("got %+v", h)
	}
}

func TestAHolderStaysPartialWhenTheConfigDropsTheNameThatItLacks(t *testing.T) {
	r, _ := replay([]step{asks("p", map[string]int{"n": 1, "m": 1}), stored("p=a")})
	r.markPartial(func(name string) bool { return name == "n" })
	if !r.holders[uidOf("p")].partial {
		t.Error("it counts as complete")
	}
}
