// Package strictyaml reads a YAML document by hand-written schema. It collects every mistake with
// its line and path, ignores no key, and accepts the spellings that people use: quoted numbers, a
// single item for a list, anchors and merge keys. For a format that belongs to a more forgiving
// program, it can warn of a key instead of refusing it.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxWeight bounds the document with its aliases expanded. A value weighs its text plus
	// valueWeight, for the memory that reading even the shortest one takes.
	maxWeight   = 4 << 20
	valueWeight = 32
	// maxDepth is far beyond any config, and also stops an alias that contains itself.
	maxDepth = 32
)

// MaxSize is the size of the largest file to parse.
const MaxSize = 1 << 20

// ReadLimited stops one byte past MaxSize, which is enough to tell that a file is too large.
func ReadLimited(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, MaxSize+1)) }

// ErrEmpty is returned for a file that holds only blanks and comments.
var ErrEmpty = errors.New("the file is empty")

// File is all the documents of a file. Empty ones do not count.
type File struct {
	Root Value // the first document
	// AfterEmpty is set when an empty document stands before Root.
	AfterEmpty bool
	// Later are the other documents, each placed at its ---. They share Root's mistakes and warnings.
	Later []Value
	// Unread is set when the text stops being YAML somewhere after Root.
	Unread error
}

// Parse returns the root of the one document in data. Empty documents around it do not count.
func Parse(data []byte) (Value, error) {
	f, err := ParseFile(data)
	if err != nil {
		return Value{}, err
	}
	return f.Root, f.CheckSingle()
}

// ParseFile is Parse for a caller that decides for itself whether more may follow the first document.
func ParseFile(data []byte) (File, error) {
	var f File
	found := &findings{replaced: map[*yaml.Node]pair{}}
	budget := maxWeight
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		first := f.Root.node == nil
		switch {
		case errors.Is(err, io.EOF) && first:
			return File{}, ErrEmpty
		case errors.Is(err, io.EOF):
			return f, nil
		case err != nil && first:
			return File{}, explainSyntax(err, data)
		case err != nil:
			f.Unread = explainSyntax(err, data)
			return f, nil
		case len(doc.Content) == 0 || doc.Content[0].Tag == "!!null":
			f.AfterEmpty = f.AfterEmpty || first
			continue
		}
		root := doc.Content[0]
		budget = spend(budget, root, maxDepth)
		switch {
		case budget < 0:
			return File{}, errors.New("the file nests too deeply, or has too many values once its aliases are expanded " +
				"(about 100,000 fit); shorten it")
		case first:
			f.Root = Value{found: found, node: root, line: root.Line}
		default:
			f.Later = append(f.Later, Value{found: found, node: root, line: doc.Line})
		}
	}
}

// CheckSingle returns an error if anything follows the first document.
func (f File) CheckSingle() error {
	if len(f.Later) > 0 {
		return fmt.Errorf("line %d: a second document starts here; remove the --- and join the two", f.Later[0].line)
	}
	return f.Unread
}

// spend returns what is left of the budget after the weight of n. That is negative if n is too heavy or too deep.
func spend(budget int, n *yaml.Node, depth int) int {
	if depth == 0 {
		return -1
	}
	n = resolve(n)
	budget -= valueWeight + len(n.Value)
	for _, child := range n.Content {
		if budget < 0 {
			break
		}
		budget = spend(budget, child, depth-1)
	}
	return budget
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// explainSyntax adds a likely fix. It picks that by the text, since the library's syntax errors have no type or fields.
func explainSyntax(err error, data []byte) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	fix := "check the indentation, quotes and brackets on that line and the one before"
	before, _, hasNoBreakSpace := bytes.Cut(data, []byte("\u00a0"))
	switch {
	case bytes.Contains(data, []byte("```")):
		fix = "remove the lines with ```, which belong to the page that it was copied from"
	case hasNoBreakSpace:
		line := 1 + bytes.Count(before, []byte("\n"))
		fix = fmt.Sprintf("line %d has a no-break space, as text from web pages often does, so type its spaces again", line)
	case strings.Contains(text, "tab character") || strings.Contains(text, "cannot start any token"):
		fix = "indent with spaces, not tabs, and quote a value that starts with a symbol"
	case strings.Contains(text, "alphabetic or numeric") || strings.Contains(text, "unknown anchor"):
		fix = `put a value that starts with * in quotes, as in "*"`
	case strings.Contains(text, "UTF-") || strings.Contains(text, "control characters"):
		fix = "save the file as plain text in UTF-8"
	}
	return fmt.Errorf("not valid YAML: %.200s; %s", text, fix)
}
