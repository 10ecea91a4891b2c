package term

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/share-proxy/share-proxy/internal/lib/escape"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func FuzzTextStaysText(f *testing.F) {
	f.Add("\x1b]0;title\a \u009b2J \x7f \u202e \U000e0001 two\nlines\t<é>")
	f.Add("\x9b\xff")
	f.Fuzz(func(t *testing.T, text string) {
		var line, asJSON, asYAML strings.Builder
		Line(&line, "%s", text)
		testkit.Must(t, Data(&asJSON, FormatJSON, text))
		testkit.Must(t, Data(&asYAML, FormatYAML, text))
		for _, out := range []string{line.String(), asJSON.String(), asYAML.String(), escape.Plain(text), Table([][]string{{text, text}})} {
			if !utf8.ValidString(out) || strings.ContainsFunc(strings.TrimSuffix(out, "\n"), func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("%q is written as %q", text, out)
			}
		}
		var fromJSON, fromYAML string
		testkit.Must(t, json.Unmarshal([]byte(asJSON.String()), &fromJSON))
		testkit.Must(t, yaml.Unmarshal([]byte(asYAML.String()), &fromYAML))
		if utf8.ValidString(text) && (fromJSON != text || fromYAML != text) {
			t.Errorf("%q reads as %q from JSON, and as %q from YAML", text, fromJSON, fromYAML)
		}
	})
}

func TestYAMLHasTheKeysOfJSONInTheirOrder(t *testing.T) {
	type pod struct {
		Namespace string           `json:"namespace"`
		Asks      map[string]int64 `json:"asks"`
		Cards     []string         `json:"cards"`
	}
	var out strings.Builder
	testkit.Must(t, Data(&out, FormatYAML, []pod{{Namespace: "no", Asks: map[string]int64{"a.io/gpu": 1 << 40}, Cards: []string{}}}))
	want := `- namespace: "no"
  asks:
    "a.io/gpu": 1099511627776
  cards: []
`
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}
