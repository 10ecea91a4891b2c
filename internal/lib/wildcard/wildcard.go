// Package wildcard matches text against patterns in which * stands for any text.
package wildcard

import (
	"slices"
	"strings"
)

// Match reports whether all of s fits pattern, in which * stands for any text, slashes included.
func Match(pattern, s string) bool {
	head, pattern, wild := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, head)
	if !ok || !wild {
		return ok && s == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(s, part)
		}
		_, s, ok = strings.Cut(s, part)
		if !ok {
			return false
		}
		pattern = rest
	}
}

// MatchAny reports whether s fits one of the patterns.
func MatchAny(patterns []string, s string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return Match(p, s) })
}
