package holds

import (
	"slices"
	"strings"
	"testing"
)

func TestTheCardOfAPackedID(t *testing.T) {
	const id = "share-proxy::0"
	storedOn := func(pod, card string) step {
		return func(r *records) {
			file := checkpointOf(pod + "=" + id)
			file[uidOf(pod)][0].Card = card
			r.seeCheckpoint(file, r.tick())
		}
	}
	for name, tc := range map[string]struct {
		steps []step
		want  []string
	}{
		"is in the checkpoint":                    {[]step{storedOn("p", "a"), listed("p=" + id)}, []string{"a"}},
		"and not in PodResources":                 {[]step{listed("p=" + id)}, []string{""}},
		"until the checkpoint has the pod":        {[]step{listed("p=" + id), storedOn("p", "a"), listed("p=" + id)}, []string{"a"}},
		"it outlasts a forced deletion":           {[]step{storedOn("p", "a"), watched("p=running"), watched(""), listed("p=" + id)}, []string{"a"}},
		"but is not passed to another pod":        {[]step{storedOn("p", "a"), watched("p=running"), watched(""), listed("q=" + id)}, []string{""}},
		"a static pod can return on another card": {[]step{storedOn("static", "a"), storedOn("static", "b")}, []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, holders := replay(tc.steps)
			var cards []string
			for _, h := range holders {
				for _, a := range h.Allocations {
					cards = append(cards, a.Card)
				}
			}
			notes := strings.Join(r.unknownCardNotes(), "\n")
			if !slices.Equal(cards, tc.want) || strings.Contains(notes, "take no new pod") != slices.Contains(tc.want, "") {
				t.Errorf("got the cards %q and the notes %q, want %q", cards, notes, tc.want)
			}
		})
	}
}
