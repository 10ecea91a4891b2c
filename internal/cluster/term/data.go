package term

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// This file writes a command's result for programs. It also escapes what the encoders let through,
// such as DEL, the C1 controls and the marks that reverse text.

// IsData reports whether [Data] writes the format.
func (f Format) IsData() bool { return f == FormatJSON || f == FormatYAML }

// Data writes a value as YAML in that format, and otherwise as JSON. Both have the same keys.
func Data[T any](w io.Writer, format Format, value T) error {
	out := bufio.NewWriter(w)
	if err := encode(out, format, "", value); err != nil {
		return err
	}
	_, _ = out.WriteString("\n")
	return out.Flush()
}

// List is [Data] for an object with one key, a plain word, whose value is a long list.
// It holds the text of only one item at a time.
func List[T any](w io.Writer, format Format, key string, items []T) error {
	if len(items) == 0 {
		return Data(w, format, map[string][]T{key: {}})
	}
	layout := listLayout{start: "{\n  \"" + key + "\": [\n    ", indent: "    ", between: ",\n    ", end: "\n  ]\n}\n"}
	if format == FormatYAML {
		layout = listLayout{start: key + ":\n- ", indent: "  ", between: "\n- ", end: "\n"}
	}
	out := bufio.NewWriter(w)
	before := layout.start
	for _, item := range items {
		_, _ = out.WriteString(before)
		if err := encode(out, format, layout.indent, item); err != nil {
			return err
		}
		before = layout.between
	}
	_, _ = out.WriteString(layout.end)
	return out.Flush()
}

// listLayout is the text around a list's items.
type listLayout struct{ start, indent, between, end string }

// encode indents all lines but the first, and does not end the last.
func encode[T any](out *bufio.Writer, format Format, indent string, value T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if format != FormatYAML {
		encoder.SetIndent(indent, "  ")
	}
	if err := encoder.Encode(value); err != nil {
		return err
	}
	document := bytes.TrimSuffix(text.Bytes(), []byte("\n"))
	if format == FormatYAML {
		writeEscaped(out, toYAML(document, indent), yamlEscape)
	} else {
		writeEscaped(out, document, jsonEscape)
	}
	return nil
}

func jsonEscape(r rune) (text string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		text += fmt.Sprintf(`\u%04x`, unit)
	}
	return text
}

func yamlEscape(r rune) string { return fmt.Sprintf(`\U%08x`, r) }

// writeEscaped takes a document whose texts are all in double quotes. The writer keeps the first error for Flush.
func writeEscaped(out *bufio.Writer, text []byte, escape func(rune) string) {
	for {
		i := bytes.IndexFunc(text, func(r rune) bool { return r == utf8.RuneError || (r != '\n' && !unicode.IsPrint(r)) })
		if i < 0 {
			_, _ = out.Write(text)
			return
		}
		r, size := utf8.DecodeRune(text[i:])
		_, _ = out.Write(text[:i])
		_, _ = out.WriteString(escape(r))
		text = text[i+size:]
	}
}
