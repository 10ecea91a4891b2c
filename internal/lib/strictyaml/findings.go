package strictyaml

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxReported = 100

// findings is what the readers have found in one file.
type findings struct {
	mistakes, warnings messages
	// replaced leads from the first of a repeated key to the last, in the maps that were read leniently.
	replaced map[*yaml.Node]pair
}

// messages keeps the first maxReported, and counts them all.
type messages struct {
	kept  []message
	count int
}

type message struct {
	line int
	text string
}

func (m *messages) add(at Value, format string, args ...any) {
	m.count++
	if m.count > maxReported {
		return
	}
	place := fmt.Sprintf("line %d: ", at.line)
	if at.path != "" {
		place += at.path + ": "
	}
	m.kept = append(m.kept, message{line: at.line, text: place + fmt.Sprintf(format, args...)})
}

func (m *messages) byLine() (texts []string) {
	sorted := slices.SortedStableFunc(slices.Values(m.kept), func(a, b message) int { return cmp.Compare(a.line, b.line) })
	for _, each := range slices.Compact(sorted) {
		texts = append(texts, each.text)
	}
	if more := m.count - maxReported; more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", more))
	}
	return texts
}

// Failf records a mistake at v.
func (v Value) Failf(format string, args ...any) { v.found.mistakes.add(v, format, args...) }

// Warnf records a warning at v.
func (v Value) Warnf(format string, args ...any) { v.found.warnings.add(v, format, args...) }

// Mistakes counts the mistakes recorded in the whole file so far.
func (v Value) Mistakes() int { return v.found.mistakes.count }

// Err returns the file's mistakes in the order of their lines, or nil.
func (v Value) Err() error {
	if v.Mistakes() == 0 {
		return nil
	}
	return errors.New(strings.Join(v.found.mistakes.byLine(), "\n"))
}

// Warnings returns the file's warnings in the order of their lines.
func (v Value) Warnings() []string { return v.found.warnings.byLine() }
