package strictyaml

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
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
		keys := slices.Sorted(maps.Keys(known))
		near := closest(key, keys)
		switch home, elsewhere := homes[key], closest(key, slices.Sorted(maps.Keys(homes))); {
		case home != "" && near != "":
			child.Failf("misplaced key; it belongs %s, or did you mean %s?", home, near)
		case home != "":
			child.Failf("misplaced key; it belongs %s, so check the indentation", home)
		case near != "":
			child.Failf("unknown key; did you mean %s?", near)
		case elsewhere != "":
			child.Failf("unknown key; did you mean %s, which belongs %s?", elsewhere, homes[elsewhere])
		default:
			child.Failf("unknown key; the keys here are %s", strings.Join(keys, ", "))
		}
	})
	return n
}

var plainKey = regexp.MustCompile(`^[\w./-]{1,80}$`)

// Entries reads a map whose keys are free.
func (v Value) Entries(read func(key string, child Value)) {
	if !v.IsMap() {
		v.Failf(`must be a map of "key: value" lines; check the indentation and the space after each colon`)
		return
	}
	for _, p := range pairs(v.node) {
		path := p.key.Value
		if !plainKey.MatchString(path) {
			path = strconv.QuoteToASCII(path[:min(len(path), 80)])
		}
		if v.path != "" {
			path = v.path + "." + path
		}
		child := Value{v.doc, p.value, path, p.key.Line}
		if p.firstLine != 0 {
			child.Failf("repeats the key of line %d; keep one, or start a new list item with -", p.firstLine)
			continue
		}
		read(p.key.Value, child)
	}
}

// Has reports whether v is a map with this key.
func (v Value) Has(key string) bool {
	return slices.ContainsFunc(pairs(v.node), func(p pair) bool { return p.key.Value == key })
}

// Require records a mistake if the map lacks key, unless a misspelling of it is reported already.
func (v Value) Require(key, fix string) {
	if v.IsMap() && !slices.ContainsFunc(pairs(v.node), func(p pair) bool { return closest(p.key.Value, []string{key}) != "" }) {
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
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		if key.Tag == "!!merge" && !slices.ContainsFunc(sources, func(s *yaml.Node) bool { return resolve(s).Kind != yaml.MappingNode }) {
			merged = append(merged, sources...)
			continue
		}
		list = append(list, pair{key, value, lines[key.Value]})
		lines[key.Value] = key.Line
	}
	for _, source := range merged {
		for _, p := range pairs(resolve(source)) {
			if lines[p.key.Value] == 0 {
				list, lines[p.key.Value] = append(list, p), p.key.Line
			}
		}
	}
	return list
}

// closest returns the candidate that key is most likely a misspelling of, if any.
func closest(key string, candidates []string) (best string) {
	if len(key) > 40 {
		return ""
	}
	least := 3
	for _, c := range candidates {
		if d := distance(strings.ToLower(key), strings.ToLower(c)); d < least && d < len(c)-1 {
			best, least = c, d
		}
	}
	return best
}

// distance counts the letters to insert, delete or change to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			change := diagonal
			if a[i] != b[j] {
				change++
			}
			diagonal, row[j+1] = row[j+1], min(change, row[j+1]+1, row[j]+1)
		}
	}
	return row[len(b)]
}
