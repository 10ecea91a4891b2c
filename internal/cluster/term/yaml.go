package term

import (
	"bytes"
	"slices"
	"strings"
)

// toYAML lays out the compact output of encoding/json in YAML's blocks. It is not for other JSON, which may have
// spaces, or escapes and numbers that YAML reads otherwise.
//
// No library does this, because yaml.v3 and sigs.k8s.io/yaml take 5 to 8 s of CPU for 50,000 pods, and the
// latter fails on control characters.
func toYAML(compact []byte, indent string) []byte {
	c := converter{rest: compact, out: make([]byte, 0, 2*len(compact))}
	c.value(indent)
	return c.out
}

// converter moves text from rest to out. Its methods indent all lines but the first, and do not end the last.
type converter struct{ rest, out []byte }

func (c *converter) value(indent string) {
	switch {
	case c.opens("{}"):
		c.items(indent, c.field)
	case c.opens("[]"):
		c.items(indent, c.element)
	default:
		c.out = append(c.out, withPoint(c.scalar())...)
	}
}

// opens reports whether the next value is in these brackets, and is not empty.
func (c *converter) opens(brackets string) bool {
	return c.rest[0] == brackets[0] && c.rest[1] != brackets[1]
}

// items takes an object or an array with its brackets.
func (c *converter) items(indent string, item func(indent string)) {
	c.take(1)
	item(indent)
	for c.take(1)[0] == ',' {
		c.newLine(indent)
		item(indent)
	}
}

func (c *converter) element(indent string) {
	c.out = append(c.out, "- "...)
	c.value(indent + "  ")
}

func (c *converter) field(indent string) {
	c.out = append(c.out, plainKey(c.scalar())...)
	c.out = append(c.out, c.take(len(":"))...)
	switch {
	case c.opens("{}"):
		indent += "  "
		c.newLine(indent)
	case c.opens("[]"):
		c.newLine(indent)
	default:
		c.out = append(c.out, ' ')
	}
	c.value(indent)
}

// scalar takes a text, a number, a word, or an empty object or array.
func (c *converter) scalar() []byte {
	switch c.rest[0] {
	case '{', '[':
		return c.take(2)
	case '"':
		end := 1
		for c.rest[end] != '"' {
			if c.rest[end] == '\\' {
				end++
			}
			end++
		}
		return c.take(end + 1)
	}
	if end := bytes.IndexAny(c.rest, ",]}"); end >= 0 {
		return c.take(end)
	}
	return c.take(len(c.rest))
}

func (c *converter) take(n int) []byte {
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *converter) newLine(indent string) {
	c.out = append(c.out, '\n')
	c.out = append(c.out, indent...)
}

// withPoint writes the number 1e-7 as 1.0e-7, since YAML 1.1 reads the first as text. Any other scalar stays as it is.
func withPoint(scalar []byte) []byte {
	rest := bytes.TrimLeft(scalar, "-0123456789")
	if !bytes.HasPrefix(rest, []byte("e")) {
		return scalar
	}
	return bytes.Replace(scalar, []byte("e"), []byte(".0e"), 1)
}

// keywords are not text to every reader of YAML, unless they are in quotes.
var keywords = []string{"", "y", "n", "yes", "no", "on", "off", "true", "false", "null"}

// plainKey takes the quotes off a key that is a plain word.
func plainKey(quoted []byte) []byte {
	word := quoted[1 : len(quoted)-1]
	notLetter := func(r rune) bool { return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') }
	isWord := func(keyword string) bool {
		return len(keyword) == len(word) && strings.EqualFold(keyword, string(word))
	}
	if bytes.ContainsFunc(word, notLetter) || slices.ContainsFunc(keywords, isWord) {
		return quoted
	}
	return word
}
