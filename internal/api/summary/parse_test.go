package summary

import (
	"reflect"
	"strings"
	"testing"
)

func TestParseTakesKeysThatItDoesNotKnow(t *testing.T) {
	got, err := Parse(`{"version": 1, "later": [1], "cards": [{"id": "a", "offers": [{"name": "x/y", "kind": "retired", "used": 2}]}]}`)
	want := Node{Version: 1, Cards: []Card{{ID: "a", Offers: []Offer{{Name: "x/y", Kind: "retired", Used: 2}}}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestParseRefusesWhatNoProxyWrites(t *testing.T) {
	cards := func(text string) string { return `{"version": 1, "cards": [` + text + `]}` }
	offer := func(text string) string { return cards(`{"id": "a", "offers": [{"name": "x/y", ` + text + `}]}`) }
	for name, tc := range map[string]struct{ text, want string }{
		"nothing":             {"", "not the JSON"},
		"null":                {"null", "no version"},
		"a wrong type":        {`{"version": 1, "cards": 3}`, "not the JSON"},
		"a newer format":      {`{"cards": 3, "version": 2}`, "update the plugin"},
		"too much text":       {strings.Repeat(" ", maxBytes+1), "bytes, and the most is"},
		"too many cards":      {cards(strings.Repeat(`{"id": "a"},`, MaxCards) + `{"id": "a"}`), "65 cards"},
		"too many offers":     {cards(`{"id": "a", "offers": [` + strings.Repeat(`{"name": "x/y"},`, maxOffers) + `{"name": "x/y"}]}`), "65 offers"},
		"a path as namespace": {`{"version": 1, "pod": {"namespace": "../x", "uid": "1"}}`, "no valid namespace"},
		"a card without ID":   {cards(`{}`), "no ID"},
		"a long product":      {cards(`{"id": "a", "product": "` + strings.Repeat("x", 600) + `"}`), "600 bytes"},
		"an escape":           {cards(`{"id": "\u001b[2J"}`), `"\x1b[2J" has control characters`},
		"a negative index":    {cards(`{"id": "a", "index": -1}`), "figure -1"},
		"negative use":        {offer(`"used": -3`), "figure -3"},
		"a petabyte of units": {offer(`"slots": 1000000000, "unitMiB": 1000000000`), "impossible figure"},
		"more free than all":  {offer(`"slots": 1, "free": 2`), "2 of 1 slots"},
		"a negative limit":    {offer(`"limitPercent": -100`), "figure -100"},
		"an escape in a term": {offer(`"limitHeldBy": "\u001b[2J"`), "control characters"},
		"memory without unit": {offer(`"kind": "memory"`), "no unit"},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := Parse(tc.text); err == nil || !strings.Contains(err.Error(), tc.want) || got.Cards != nil {
				t.Errorf("got %+v, %v; want only an error with %q", got, err, tc.want)
			}
		})
	}
}
