package strictyaml

import (
	"math"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/share-proxy/share-proxy/internal/lib/size"
)

// Value is a place in a document. A reader that does not fit what stands there records a mistake
// and returns the zero value.
type Value struct {
	found *findings
	node  *yaml.Node
	path  string
	line  int
}

// Path is v's place, such as rules[0].from.
func (v Value) Path() string { return v.path }

// IsMap reports whether v is a map.
func (v Value) IsMap() bool { return v.node.Kind == yaml.MappingNode }

// IsList reports whether v is a list.
func (v Value) IsList() bool { return v.node.Kind == yaml.SequenceNode }

// IsNull reports whether v was left without a value.
func (v Value) IsNull() bool { return v.node.Kind == yaml.ScalarNode && v.node.Tag == "!!null" }

// Items returns the items of a list. Anything else counts as a list of one, and null as none.
func (v Value) Items() []Value {
	if v.IsNull() {
		return nil
	}
	if !v.IsList() {
		return []Value{v}
	}
	items := make([]Value, len(v.node.Content))
	for i, n := range v.node.Content {
		items[i] = Value{found: v.found, node: resolve(n), path: v.path + "[" + strconv.Itoa(i) + "]", line: n.Line}
	}
	return items
}

// requireScalar records a mistake unless v is a single value.
func (v Value) requireScalar() bool {
	switch {
	case v.IsNull():
		v.Failf("has no value; give one or remove the key")
	case v.node.Kind != yaml.ScalarNode:
		v.Failf("must be a single value, not a list or a map; check the indentation, and quote text that has [ or {")
	default:
		return true
	}
	return false
}

// Raw returns a scalar exactly as written. It may be empty.
func (v Value) Raw() string {
	if !v.requireScalar() {
		return ""
	}
	return v.node.Value
}

// Text returns a scalar without surrounding space. It must not be empty or hold characters that
// would make it match nothing for no visible reason.
func (v Value) Text() (string, bool) {
	if !v.requireScalar() {
		return "", false
	}
	text := strings.TrimSpace(v.node.Value)
	switch {
	case text == "":
		v.Failf("is empty; give a value or remove the key")
	case strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsPrint(r) }):
		v.Failf("%+.80q has a character outside plain ASCII, such as a typographic quote, dash or space; type it again", text)
	default:
		return text, true
	}
	return "", false
}

// Int returns a whole number of at least least. It is decimal even with a leading zero.
func (v Value) Int(least int) int {
	text, ok := v.Text()
	if !ok {
		return 0
	}
	n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 32)
	if err != nil || int(n) < least {
		v.Failf("%.80q is not valid here; write a whole number from %d to %d", text, least, math.MaxInt32)
		return 0
	}
	return int(n)
}

// Bool returns a truth value, in any of YAML's spellings.
func (v Value) Bool() bool {
	text, ok := v.Text()
	truth, valid := parseBool(text)
	if ok && !valid {
		v.Failf("%.80q is not valid here; write true or false", text)
	}
	return truth
}

func parseBool(text string) (truth, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

// MiB returns an amount of memory in MiB, rounded down, and whether it was whole.
func (v Value) MiB() (mib int64, whole bool) {
	text, ok := v.Text()
	if !ok {
		return 0, false
	}
	mib, whole, err := size.ParseMiB(text)
	if err != nil {
		v.Failf("%v", err)
	}
	return mib, whole
}
