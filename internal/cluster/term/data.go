package term

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// This file writes a command's result for programs. It also escapes what the encoders let through,
// such as DEL, the C1 controls and the marks that reverse text.

// IsData reports whether [Data] writes the format.
func (f Format) IsData() bool { return f == FormatJSON || f == FormatYAML }

// Data writes a value as YAML in that format, and otherwise as JSON. Both have the same keys.
func Data[T any](w io.Writer, format Format, value T) error {
	if format == FormatYAML {
		return writeYAML(w, value)
	}
	return writeJSON(w, value, jsonEscape)
}

func writeJSON[T any](w io.Writer, value T, escape func(rune) string) error {
	out := bufio.NewWriter(w)
	encoder := json.NewEncoder(escaper{out: out, escape: escape})
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return out.Flush()
}

// writeYAML reads the value's JSON as YAML, and lays that out in blocks. Texts keep their quotes.
func writeYAML[T any](w io.Writer, value T) error {
	var flow, blocks bytes.Buffer
	if err := writeJSON(&flow, value, yamlEscape); err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(flow.Bytes(), &document); err != nil {
		return err
	}
	useBlocks(&document)
	encoder := yaml.NewEncoder(&blocks)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(&document); err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	_, _ = escaper{out: out, escape: yamlEscape}.Write(blocks.Bytes())
	return out.Flush()
}

// useBlocks also takes the quotes off the keys that are plain words.
func useBlocks(node *yaml.Node) {
	node.Style &^= yaml.FlowStyle
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if isKey && !strings.ContainsFunc(child.Value, func(r rune) bool { return !unicode.IsLetter(r) }) {
			child.Style = 0
		}
		useBlocks(child)
	}
}

func jsonEscape(r rune) (text string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		text += fmt.Sprintf(`\u%04x`, unit)
	}
	return text
}

func yamlEscape(r rune) string { return fmt.Sprintf(`\U%08x`, r) }

// escaper takes whole documents, whose texts are all in double quotes. Its writer keeps the first error for Flush.
type escaper struct {
	out    *bufio.Writer
	escape func(rune) string
}

func (e escaper) Write(text []byte) (int, error) {
	rest := text
	for {
		i := bytes.IndexFunc(rest, func(r rune) bool { return r == utf8.RuneError || (r != '\n' && !unicode.IsPrint(r)) })
		if i < 0 {
			_, err := e.out.Write(rest)
			return len(text), err
		}
		r, size := utf8.DecodeRune(rest[i:])
		_, _ = e.out.Write(rest[:i])
		_, _ = e.out.WriteString(e.escape(r))
		rest = rest[i+size:]
	}
}
