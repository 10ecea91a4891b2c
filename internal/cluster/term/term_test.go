package term

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/share-proxy/share-proxy/internal/lib/escape"
)

func FuzzTextStaysText(f *testing.F) {
	f.Add("\x1b]0;title\a \u009b2J \x7f \u202e \U000e0001 two\nlines\t<é>")
	f.Add("\x9b\xff")
	f.Fuzz(func(t *testing.T, text string) {
		var line, data strings.Builder
		Line(&line, "%s", text)
		if err := JSON(&data, text); err != nil {
			t.Fatal(err)
		}
		for _, out := range []string{line.String(), data.String(), escape.Plain(text), Table([][]string{{text, text}})} {
			if !utf8.ValidString(out) || strings.ContainsFunc(strings.TrimSuffix(out, "\n"), func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("%q is written as %q", text, out)
			}
		}
		var back string
		if err := json.Unmarshal([]byte(data.String()), &back); err != nil || utf8.ValidString(text) && back != text {
			t.Errorf("the JSON of %q reads as %q, %v", text, back, err)
		}
	})
}
