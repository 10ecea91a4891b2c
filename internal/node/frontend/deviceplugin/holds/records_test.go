package holds

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
)

// The tables write a pod with its IDs as p=a,b. A pod's UID follows from its name, and the pod
// "static" has one that is not an API object's. Every ID is of the name n. In a checkpoint, a pod's
// containers are numbered in their order, unless they are named as in p/one=a.

func uidOf(pod string) string {
	if pod == "static" {
		return "0123456789abcdef0123456789abcdef"
	}
	return fmt.Sprintf("00000000-%027s", pod)
}

func eachPod(text string, see func(pod string, ids []string)) {
	for field := range strings.FieldsSeq(text) {
		pod, ids, _ := strings.Cut(field, "=")
		see(pod, strings.FieldsFunc(ids, func(r rune) bool { return r == ',' }))
	}
}

func checkpointOf(text string) checkpoint {
	file := checkpoint{}
	eachPod(text, func(pod string, ids []string) {
		pod, container, _ := strings.Cut(pod, "/")
		uid := uidOf(pod)
		file[uid] = append(file[uid], allocation{container: cmp.Or(container, fmt.Sprint(len(file[uid]))), Allocation: core.Allocation{Name: "n", IDs: ids}})
	})
	return file
}

func listOf(connection int, text string) *podList {
	list := &podList{pods: map[string][]device.Slot{}, connection: connection}
	eachPod(text, func(pod string, ids []string) {
		list.pods[pod] = nil
		for _, id := range ids {
			list.pods[pod] = append(list.pods[pod], device.Slot{Name: "n", ID: id})
		}
	})
	return list
}

// podsOf reads p=waiting, p=running and p=finished. Each has one container that asks for n.
func podsOf(text string) core.Pods {
	pods := core.Pods{}
	eachPod(text, func(pod string, state []string) {
		pods[uidOf(pod)] = core.Pod{Name: pod, Reported: state[0] != "waiting", Finished: state[0] == "finished", Requests: map[string]int{"n": 1}}
	})
	return pods
}

type step func(*records)

func granted(id string) step {
	return func(r *records) {
		owner, allocation := core.Owner(fmt.Sprint("grant/", r.tick())), core.Allocation{Name: "n", IDs: []string{id}}
		r.put(owner, core.Holder{Allocations: []core.Allocation{allocation}}) // as the reservation has
		r.addGrant(owner, allocation, r.list)
	}
}
func called(name string) step { return func(r *records) { r.seeCall(name) } }
func offered(id string) step  { return func(r *records) { r.seeOffered("n", []string{id}) } }
func stored(text string) step {
	return func(r *records) { r.seeCheckpoint(checkpointOf(text), r.tick()) }
}
func listed(text string) step { return listedBy(1, text) }
func listedBy(connection int, text string) step {
	return func(r *records) { r.seeList(listOf(connection, text), r.tick(), func(string) bool { return true }) }
}
func listFails(r *records) { r.seeList(nil, r.tick(), nil) }
func listedAsForeign(text string) step {
	return func(r *records) { r.seeList(listOf(1, text), r.tick(), func(string) bool { return false }) }
}
func watched(text string) step { return func(r *records) { r.seeWatch(podsOf(text), true) } }
func fresh(text string) step   { return func(r *records) { r.seeFreshPods(podsOf(text), r.tick()) } }
func rewritten(text string) step {
	return func(r *records) {
		begun := r.tick()
		r.seeRewritten(checkpointOf(text), begun, begun)
	}
}

// replay returns the records after the steps, and the holders that a core would then have.
func replay(steps []step) (*records, map[core.Owner]core.Holder) {
	r, holders := newRecords(), map[core.Owner]core.Holder{}
	for _, step := range steps {
		step(r)
		r.markPartial(isOurs)
		u := r.takeUpdate()
		for _, owner := range u.Ended {
			delete(holders, owner)
		}
		maps.Copy(holders, u.Holders)
	}
	return r, holders
}

func isOurs(name string) bool { return name == "n" || name == "m" }

// play returns the records after the steps, and the IDs that a core would then take for held.
func play(steps []step) (*records, string) {
	r, holders := replay(steps)
	var ids []string
	for _, h := range holders {
		for _, allocation := range h.Allocations {
			ids = append(ids, allocation.IDs...)
		}
	}
	slices.Sort(ids)
	return r, strings.Join(slices.Compact(ids), " ")
}

func TestWhatIsHeld(t *testing.T) {
	for name, tc := range map[string]struct {
		steps []step
		want  string
	}{
		"any source starts a hold":                   {[]step{stored("p=a"), listed("q=b"), granted("c")}, "a b c"},
		"a checkpoint of unknown age ends none":      {[]step{stored("p=a"), stored("")}, "a"},
		"a rewritten one does":                       {[]step{stored("p=a q=b"), rewritten("q=b")}, "b"},
		"unless both sides say that the pod runs":    {[]step{stored("p=a"), watched("p=running"), listedBy(2, "p"), rewritten("")}, "a"},
		"the watch alone may be behind":              {[]step{stored("p=a"), watched("p=running"), listed(""), rewritten("")}, ""},
		"an offer as free ends none":                 {[]step{stored("p=a"), offered("a")}, "a"},
		"nor a list that never showed the devices":   {[]step{stored("p=a"), listed("p"), listed("")}, "a"},
		"a list that did ends it":                    {[]step{stored("p=a"), listed("p=a"), listed("p"), stored("p=a")}, ""},
		"with the pod's init containers' IDs":        {[]step{stored("p=a p=b"), listed("p=b"), listed("")}, ""},
		"unless it is another kubelet's":             {[]step{stored("p=a"), listed("p=a"), listedBy(2, "")}, "a"},
		"or it was another pod with a foreign ID":    {[]step{stored("p=a p=x"), listedAsForeign("q=x"), listed("")}, "a x"},
		"or it failed":                               {[]step{stored("p=a"), listed("p=a"), listFails}, "a"},
		"or the pod is static, and may come back":    {[]step{stored("static=a"), listed("static=a"), listed("")}, "a"},
		"what only a list shows ends with it":        {[]step{listed("p=a"), listed("")}, ""},
		"but not with another kubelet's":             {[]step{listed("p=a"), listedBy(2, "")}, "a"},
		"until a rewrite lacks it":                   {[]step{listed("p=a"), listedBy(2, ""), rewritten("")}, ""},
		"a finished pod's hold ends":                 {[]step{stored("p=a"), watched("p=finished"), stored("p=a"), listed("p=a")}, ""},
		"and a deleted one's":                        {[]step{watched("p=running"), stored("p=a"), watched("")}, ""},
		"also if the checkpoint shows it only later": {[]step{watched("p=running"), watched(""), stored("p=a")}, ""},
		"not one that the watch has never had":       {[]step{stored("p=a"), watched("")}, "a"},
		"unless a fresh list lacks it":               {[]step{stored("p=a q=b"), fresh("q=running")}, "b"},
		"a mirror pod's end is not its static pod's": {[]step{stored("static=a"), watched("static=running"), watched(""), fresh("")}, "a"},

		"a grant outlasts any read":                 {[]step{granted("a"), listed(""), rewritten(""), listed(""), rewritten("")}, "a"},
		"it passes to the pod that has its IDs":     {[]step{granted("a"), stored("p=a"), rewritten("")}, ""},
		"but not to their earlier holder":           {[]step{stored("p=a"), granted("a"), stored("p=a"), rewritten("")}, "a"},
		"and each entry takes one grant":            {[]step{granted("a"), granted("a"), stored("p=a"), rewritten("")}, "a"},
		"it ends after the next call for its name":  {[]step{granted("a"), called("n"), rewritten("")}, ""},
		"but only with a rewrite that follows":      {[]step{granted("a"), rewritten(""), called("n"), stored("")}, "a"},
		"another name may be the same container's":  {[]step{granted("a"), called("m"), rewritten("")}, "a"},
		"it ends after another pod has arrived":     {[]step{granted("a"), listed("p"), listed("q"), rewritten("")}, ""},
		"though not if that may be its own":         {[]step{listed(""), granted("a"), listed("p"), rewritten("")}, "a"},
		"it ends when no pod awaits admission":      {[]step{granted("a"), listed("p"), fresh("p=running"), rewritten("")}, ""},
		"not while one does":                        {[]step{granted("a"), listed("p"), fresh("p=waiting"), rewritten("")}, "a"},
		"or the kubelet has one that the API lacks": {[]step{granted("a"), listed("static"), fresh(""), rewritten("")}, "a"},
		"unless that one was admitted long ago":     {[]step{listed("static"), listed("static q"), granted("a"), listed("static"), fresh(""), rewritten("")}, ""},
		"not if only the watch says so":             {[]step{granted("a"), listed(""), watched(""), rewritten("")}, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, got := play(tc.steps); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestAHeldIDPassesOnOnlyWithinItsPod(t *testing.T) {
	twoContainers := func(r *records) {
		r.seeWatch(core.Pods{uidOf("p"): {Name: "p", Requests: map[string]int{"n": 2}}}, true)
	}
	for name, tc := range map[string]struct {
		steps            []step
		onNUMANode, want bool
	}{
		"from an init container":                    {[]step{stored("p=a"), listed("p")}, false, true},
		"even if no list can be had":                {[]step{stored("p=a"), listFails}, false, true},
		"not from one that runs":                    {[]step{stored("p=a"), listed("p=a")}, false, false},
		"not if the kubelet took it for free":       {[]step{stored("p=a"), offered("a")}, false, false},
		"even before its pod was known":             {[]step{granted("a"), offered("a"), stored("p=a")}, false, false},
		"not from a grant without a pod":            {[]step{granted("a")}, false, false},
		"not after another pod has come":            {[]step{stored("p=a"), listed("p"), listed("p q")}, false, false},
		"aligned, if no pod is new since the grant": {[]step{listed("p"), granted("a"), stored("p=a"), listed("p")}, true, true},
		"not if one is":                             {[]step{listed("p"), granted("a"), stored("p=a"), listed("p q")}, true, false},
		"or nobody knows":                           {[]step{stored("p=a"), listed("p")}, true, false},
		"the spec tells that a container is left":   {[]step{twoContainers, stored("p=a"), listFails}, true, true},
		"or that none is":                           {[]step{watched("p=waiting"), stored("p=a")}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			if r, _ := play(tc.steps); r.passesOn("n", []string{"a"}, tc.onNUMANode, r.pods) != tc.want {
				t.Errorf("got %v", !tc.want)
			}
		})
	}
}

func TestACheckpointInAnotherFormatIsNotTakenForAnEmptyOne(t *testing.T) {
	for text, valid := range map[string]bool{`{"Data":{"PodDeviceEntries":null}}`: true, ``: false, `{}`: false, `{"Version":2,"Pods":[]}`: false} {
		if _, err := parseCheckpoint([]byte(text)); (err == nil) != valid {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
