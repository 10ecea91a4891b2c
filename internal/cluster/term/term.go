// Package term writes text that comes from a cluster so that a terminal shows it, and never acts on it.
package term

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/share-proxy/share-proxy/internal/lib/escape"
)

// Format is the value of --output.
type Format string

// The formats.
const (
	FormatText Format = "text"
	FormatWide Format = "wide"
	FormatJSON Format = "json"
	FormatYAML Format = "yaml"
	FormatCSV  Format = "csv"
)

// Write writes a command's result, which the functions of this package have escaped already.
func Write(w io.Writer, text string) error {
	_, err := io.WriteString(w, text)
	return err
}

// Lines is [escape.Plain] for a text that may have several lines.
func Lines(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		Line(&out, "%s", strings.TrimSuffix(line, "\n"))
	}
	return out.String()
}

// Section lays out a titled list, or nothing if it is empty.
func Section(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	var out strings.Builder
	for _, item := range items {
		Line(&out, "  - %s", item)
	}
	return "\n" + title + ":\n" + out.String()
}

// Line writes one line. A command's work goes on if nobody reads its progress, so errors are dropped.
func Line(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, escape.Plain(fmt.Sprintf(format, args...)))
}

// Table lays out rows as kubectl does.
func Table(rows [][]string) string {
	const widest = 80 // one long cell must not pad all the rows
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], min(widest, utf8.RuneCountInString(escape.Plain(cell))))
		}
	}
	var out strings.Builder
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&line, "%-*s   ", widths[i], escape.Plain(cell))
		}
		out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return out.String()
}

// Size writes memory as a pod's author would.
func Size(mib int64) string {
	if mib == 0 {
		return "0"
	}
	if mib%1024 == 0 {
		return fmt.Sprintf("%dGi", mib/1024)
	}
	return fmt.Sprintf("%dMi", mib)
}

// Count writes "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some joins at most so many items, and counts the rest.
func Some(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
