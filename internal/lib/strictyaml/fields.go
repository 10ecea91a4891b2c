package strictyaml

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/share-proxy/share-proxy/internal/lib/spelling"
)

// Fields gives the reader for each key that a map may have.
type Fields map[string]func(Value)

// Fields reads a map and returns how many keys it has. For a key that does not belong there, homes
// may say where it does.
func (v Value) Fields(homes map[string]string, known Fields) (n int) {
	v.Entries(func(key string, child Value) {
		n++
		if read, ok := known[key]; ok {
			read(child)
			return
		}
		problem, fix := explainKey(key, homes, known)
		child.Failf("%s; %s", problem, fix)
	})
	return n
}

// explainKey says what is wrong with a key that is not one of known, and the likely fix.
func explainKey(key string, homes map[string]string, known Fields) (problem, fix string) {
	keys := slices.Sorted(maps.Keys(known))
	near := closest(key, keys)
	home := homes[key]
	elsewhere := closest(key, slices.Sorted(maps.Keys(homes)))
	switch {
	case home != "" && near != "":
		return "misplaced key", fmt.Sprintf("it belongs %s, or did you mean %s?", home, near)
	case home != "":
		return "misplaced key", fmt.Sprintf("it belongs %s, so check the indentation", home)
	case near != "":
		return "unknown key", fmt.Sprintf("did you mean %s?", near)
	case elsewhere != "":
		return "unknown key", fmt.Sprintf("did you mean %s, which belongs %s?", elsewhere, homes[elsewhere])
	}
	return "unknown key", "the keys here are " + strings.Join(keys, ", ")
}

// Entries reads a map whose keys are free.
func (v Value) Entries(read func(key string, child Value)) {
	if !v.requireMap() {
		return
	}
	for _, p := range pairs(v.node) {
		if p.firstLine != 0 {
			v.child(p).Failf("repeats the key of line %d; keep one, or start a new list item with -", p.firstLine)
			continue
		}
		read(p.key.Value, v.child(p))
	}
}

func (v Value) requireMap() bool {
	if !v.IsMap() {
		v.Failf(`must be a map of "key: value" lines; check the indentation and the space after each colon`)
	}
	return v.IsMap()
}

var plainKey = regexp.MustCompile(`^[\w./-]{1,80}$`)

func (v Value) child(p pair) Value {
	path := p.key.Value
	if !plainKey.MatchString(path) {
		path = strconv.QuoteToASCII(path[:min(len(path), 80)])
	}
	if v.path != "" {
		path = v.path + "." + path
	}
	return Value{found: v.found, node: p.value, path: path, line: p.key.Line}
}

// All yields every entry of a map, repeated keys too, and records no mistake. Any other value has none.
func (v Value) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for _, p := range pairs(v.node) {
			if !yield(p.key.Value, v.child(p)) {
				return
			}
		}
	}
}

// Has reports whether v is a map with this key.
func (v Value) Has(key string) bool {
	return slices.ContainsFunc(pairs(v.node), func(p pair) bool { return p.key.Value == key })
}

// Require records a mistake if the map lacks key, unless a misspelling of it is reported already.
func (v Value) Require(key, fix string) {
	if v.IsMap() && !slices.ContainsFunc(pairs(v.node), func(p pair) bool { return Resembles(p.key.Value, key) }) {
		v.Failf("%s is missing; %s", key, fix)
	}
}

type pair struct {
	key, value *yaml.Node
	firstLine  int // set on a repeated key
}

// pairs returns a map's own entries, then those that merge keys bring and it does not override.
func pairs(n *yaml.Node) (list []pair) {
	if n.Kind != yaml.MappingNode {
		return nil
	}
	lines := map[string]int{}
	var merged []*yaml.Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key := resolve(n.Content[i])
		value := resolve(n.Content[i+1])
		if sources, ok := mergeSources(key, value); ok {
			merged = append(merged, sources...)
			continue
		}
		list = append(list, pair{key: key, value: value, firstLine: lines[key.Value]})
		lines[key.Value] = key.Line
	}
	for _, source := range merged {
		for _, p := range pairs(resolve(source)) {
			if lines[p.key.Value] == 0 {
				list = append(list, p)
				lines[p.key.Value] = p.key.Line
			}
		}
	}
	return list
}

// mergeSources returns the maps that an entry brings in, and reports whether it is a merge (<<).
func mergeSources(key, value *yaml.Node) ([]*yaml.Node, bool) {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	notMap := func(source *yaml.Node) bool { return resolve(source).Kind != yaml.MappingNode }
	return sources, key.Tag == "!!merge" && !slices.ContainsFunc(sources, notMap)
}

// Resembles reports whether key is want, or likely a misspelling of it.
func Resembles(key, want string) bool { return closest(key, []string{want}) != "" }

// closest returns the candidate that key is most likely a misspelling of, if any.
func closest(key string, candidates []string) (best string) {
	if len(key) > 40 {
		return ""
	}
	least := 3
	for _, c := range candidates {
		if d := spelling.Distance(strings.ToLower(key), strings.ToLower(c)); d < least && d < len(c)-1 {
			best = c
			least = d
		}
	}
	return best
}
