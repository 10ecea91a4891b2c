// Package strictyaml reads a YAML document by hand-written schema. It collects every mistake with
// its line and path, ignores no key, and accepts the spellings that people use: quoted numbers, a
// single item for a list, anchors and merge keys.
package strictyaml

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxWeight bounds the document with its aliases expanded. A value weighs its text plus
	// valueWeight, for the memory that reading even the shortest one takes.
	maxWeight   = 4 << 20
	valueWeight = 32
	// maxDepth is far beyond any config, and also stops an alias that contains itself.
	maxDepth    = 32
	maxReported = 100
)

// MaxSize is the size of the largest file to parse.
const MaxSize = 1 << 20

// ReadLimited stops one byte past MaxSize, which is enough to tell that a file is too large.
func ReadLimited(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, MaxSize+1)) }

// ErrEmpty is returned for a file that holds only blanks and comments.
var ErrEmpty = errors.New("the file is empty")

type document struct {
	mistakes []mistake
	count    int
}

type mistake struct {
	line int
	text string
}

// Parse returns the root of the one document in data. Empty documents around it do not count.
func Parse(data []byte) (Value, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Value{}, explainSyntax(err, data)
		}
		if len(doc.Content) == 0 || doc.Content[0].Tag == "!!null" {
			continue
		}
		if root != nil {
			return Value{}, fmt.Errorf("line %d: a second document starts here; remove the --- and join the two", doc.Line)
		}
		root = doc.Content[0]
	}
	if root == nil {
		return Value{}, ErrEmpty
	}
	if budget := maxWeight; !fits(root, maxDepth, &budget) {
		return Value{}, errors.New("the file nests too deeply, or has too many values once its aliases are expanded (about 100,000 fit); shorten it")
	}
	return Value{doc: &document{}, node: root, line: root.Line}, nil
}

func fits(n *yaml.Node, depth int, budget *int) bool {
	n = resolve(n)
	if *budget -= valueWeight + len(n.Value); *budget < 0 || depth == 0 {
		return false
	}
	return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !fits(child, depth-1, budget) })
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func explainSyntax(err error, data []byte) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	fix := "check the indentation, quotes and brackets on that line and the one before"
	switch before, _, odd := bytes.Cut(data, []byte("\u00a0")); {
	case bytes.Contains(data, []byte("```")):
		fix = "remove the lines with ```, which belong to the page that it was copied from"
	case odd:
		fix = fmt.Sprintf("line %d has a no-break space, as text from web pages often does, so type its spaces again", 1+bytes.Count(before, []byte("\n")))
	case strings.Contains(text, "tab character") || strings.Contains(text, "cannot start any token"):
		fix = "indent with spaces, not tabs, and quote a value that starts with a symbol"
	case strings.Contains(text, "alphabetic or numeric") || strings.Contains(text, "unknown anchor"):
		fix = `put a value that starts with * in quotes, as in "*"`
	case strings.Contains(text, "UTF-") || strings.Contains(text, "control characters"):
		fix = "save the file as plain text in UTF-8"
	}
	return fmt.Errorf("not valid YAML: %.200s; %s", text, fix)
}

// Failf records a mistake at v.
func (v Value) Failf(format string, args ...any) {
	if v.doc.count++; v.doc.count > maxReported {
		return
	}
	place := fmt.Sprintf("line %d: ", v.line)
	if v.path != "" {
		place += v.path + ": "
	}
	v.doc.mistakes = append(v.doc.mistakes, mistake{v.line, place + fmt.Sprintf(format, args...)})
}

// Mistakes counts what has been recorded in the whole document so far.
func (v Value) Mistakes() int { return v.doc.count }

// Err returns the document's mistakes in the order of their lines, or nil.
func (v Value) Err() error {
	slices.SortStableFunc(v.doc.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, m := range slices.Compact(v.doc.mistakes) {
		errs = append(errs, errors.New(m.text))
	}
	if more := v.doc.count - maxReported; more > 0 {
		errs = append(errs, fmt.Errorf("and %d more", more))
	}
	return errors.Join(errs...)
}
