package term

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	k8syaml "sigs.k8s.io/yaml"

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
		for _, out := range []string{line.String(), asJSON.String(), asYAML.String(), escape.Plain(text), CSVText(text), Table([][]string{{text, text}})} {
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

func TestAYAMLNumberWithAnExponentHasAPoint(t *testing.T) {
	var out strings.Builder
	testkit.Must(t, Data(&out, FormatYAML, json.RawMessage(`[1e-7,-1e+21,1.5e-7,10,"1e-7",true]`)))
	if want := "- 1.0e-7\n- -1.0e+21\n- 1.5e-7\n- 10\n- \"1e-7\"\n- true\n"; out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func FuzzYAMLMeansWhatJSONDoes(f *testing.F) {
	f.Add(`{"a":{"b":[[1,[]],[{"c":{},"d":[{"e":null}]}],-0.5]},"on":true,"No":"no","":"","1":"x\\\\","a: b":"\"},\n# c"}`)
	f.Add(`[[["é\u2028\u0085"]],{}]`)
	f.Add(`12`)
	f.Fuzz(func(t *testing.T, text string) {
		var want, got any
		if json.Unmarshal([]byte(text), &want) != nil {
			t.Skip("needs JSON")
		}
		var out strings.Builder
		testkit.Must(t, Data(&out, FormatYAML, want))
		testkit.Must(t, k8syaml.Unmarshal([]byte(out.String()), &got))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s is written as\n%s\nwhich reads as %v", text, &out, got)
		}
	})
}

func TestListWritesWhatDataDoes(t *testing.T) {
	type item map[string][]string
	for _, items := range [][]item{{}, {{}}, {{"a": {"x", "\x7f"}, "b": {}}, {"c": {"y"}}}} {
		for _, format := range []Format{FormatJSON, FormatYAML} {
			var got, want strings.Builder
			testkit.Must(t, List(&got, format, "pods", items))
			testkit.Must(t, Data(&want, format, map[string][]item{"pods": items}))
			if got.String() != want.String() {
				t.Errorf("got\n%s\nwant\n%s", &got, &want)
			}
		}
	}
}

func TestCSVText(t *testing.T) {
	for text, want := range map[string]string{
		"":         ``,
		"my-pod":   `"my-pod"`,
		"1e5":      `"1e5"`,
		`a,"b"`:    `"a,""b"""`,
		"=1+1":     `"'=1+1"`,
		"+1":       `"'+1"`,
		"-1":       `"'-1"`,
		"@SUM(A1)": `"'@SUM(A1)"`,
		" =1":      `"' =1"`, //nolint:gocritic // the space is the case
		"a;=1;b":   `"a;'=1;b"`,
		"\t=1":     `"\t=1"`,
		"\r=1\n=2": `"\r=1\n=2"`,
	} {
		if got := CSVText(text); got != want {
			t.Errorf("CSVText(%q) = %s, want %s", text, got, want)
		}
	}
}
