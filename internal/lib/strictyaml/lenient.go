package strictyaml

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Lenient reads a map of a format that belongs to a program built on sigs.k8s.io/yaml, which skips
// unknown keys and takes the last of a repeated one. Each key that is skipped gets a warning.
type Lenient struct {
	Known Fields
	// Homes may say where a key that is not known here does belong.
	Homes map[string]string
	// Required gives the fix for each key that must be there. A misspelling of a missing one is a mistake.
	Required map[string]string
	// AnyCase also matches keys in another case, as encoding/json does for a struct. A key's reader is
	// then called for each spelling.
	AnyCase bool
}

// Read calls the readers in the byte order of the keys, in which sigs.k8s.io/yaml decodes them.
func (l Lenient) Read(v Value) {
	if !v.requireMap() {
		return
	}
	var missing []string
	for _, key := range slices.Sorted(maps.Keys(l.Required)) {
		if !v.Has(key) {
			missing = append(missing, key)
			v.Require(key, l.Required[key])
		}
	}
	theirs := map[string]pair{}
	overwrite(theirs, v.node)
	for _, p := range v.lastOfEachKey() {
		key := p.key.Value
		child := v.child(p)
		if read := l.reader(key); read != nil {
			if other := theirs[key]; !sameValue(other.value, p.value) {
				child.Warnf("is used, and the value on line %d has no effect, although the vendor's plugin takes that one; "+
					"keep one of them, or write a single << as the first key", other.key.Line)
			}
			read(child)
		} else if meant := closest(key, missing); meant != "" {
			child.Failf("unknown key; did you mean %s?", meant)
		} else {
			problem, fix := explainKey(key, l.Homes, l.Known)
			child.Warnf("%s, which has no effect; %s", problem, fix)
		}
	}
}

func (l Lenient) reader(key string) func(Value) {
	for known, read := range l.Known {
		if key == known || (l.AnyCase && strings.EqualFold(key, known)) {
			return read
		}
	}
	return nil
}

// lastOfEachKey returns a map's entries sorted by key, and warns of those that a later one replaces.
func (v Value) lastOfEachKey() []pair {
	first := map[string]pair{}
	last := map[string]pair{}
	for _, p := range pairs(v.node) {
		key := p.key.Value
		if earlier, repeated := last[key]; repeated {
			v.child(earlier).Warnf("has no effect, because line %d repeats the key; keep one, or start a new list item with -", p.key.Line)
			v.found.replaced[first[key].key] = p
		} else {
			first[key] = p
		}
		last[key] = p
	}
	// A << brings the first of a repeated key. If a warning has said that the last one counts, keep to that.
	for key, p := range last {
		last[key] = cmp.Or(v.found.replaced[p.key], p)
	}
	return slices.SortedFunc(maps.Values(last), func(a, b pair) int { return cmp.Compare(a.key.Value, b.key.Value) })
}

// overwrite collects a map's entries as sigs.k8s.io/yaml does: from top to bottom, each replacing what
// came before. Unlike in pairs, and in YAML's specification, a << thus overrides the keys above it.
func overwrite(entries map[string]pair, n *yaml.Node) {
	for i := 0; i+1 < len(n.Content); i += 2 {
		key := resolve(n.Content[i])
		value := resolve(n.Content[i+1])
		sources, merges := mergeSources(key, value)
		if !merges {
			entries[key.Value] = pair{key: key, value: value}
			continue
		}
		for _, source := range slices.Backward(sources) {
			overwrite(entries, resolve(source))
		}
	}
}

func sameValue(a, b *yaml.Node) bool {
	return a == b || (a.Kind == yaml.ScalarNode && b.Kind == yaml.ScalarNode && a.Value == b.Value)
}

// IsBlank reports whether v is null or the empty text.
func (v Value) IsBlank() bool {
	return v.IsNull() || (v.node.Kind == yaml.ScalarNode && v.node.Value == "")
}

// LenientBool reads what Bool does, and also YAML 1.1's y and n. It records no mistake.
func (v Value) LenientBool() (truth, ok bool) {
	switch text := strings.ToLower(strings.TrimSpace(v.node.Value)); text {
	case "y", "n":
		return text == "y", true
	default:
		return parseBool(text)
	}
}

// LenientInt reads what Int does, and also a whole number in any spelling of YAML 1.1, such as 0x10,
// 1_000 or 1e1. It records no mistake. As in Int, 010 is ten, with a warning since YAML 1.1 has it as eight.
func (v Value) LenientInt() (n int, ok bool) {
	number, isWhole := v.yamlInt()
	n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(v.node.Value), ".0"))
	switch {
	case err != nil && isWhole:
		return number, true
	case err != nil:
		return 0, false
	case isWhole && number != n:
		v.Warnf("is read as %d, although the vendor's plugin takes it for the octal number %d; remove the leading zero", n, number)
	}
	return n, true
}

// yamlInt returns the number that YAML 1.1 reads, if that is a whole one of 32 bits.
func (v Value) yamlInt() (int, bool) {
	if v.node.Kind != yaml.ScalarNode || v.IsNull() {
		return 0, false
	}
	var number float64
	err := v.node.Decode(&number)
	if err != nil || number != math.Trunc(number) || math.Abs(number) > math.MaxInt32 {
		return 0, false
	}
	return int(number), true
}
