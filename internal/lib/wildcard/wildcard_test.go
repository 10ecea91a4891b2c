package wildcard

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzMatchAgreesWithARegexp(f *testing.F) {
	for _, seed := range [][2]string{
		{"*", "a/b"}, {"a*a", "a"}, {"a*a", "aa"}, {"*a*b", "bab"}, {"a", "ab"}, {"", ""}, {"a**b*", "ab"}, {"*ab*ab", "abab"}, {"*b", "ba"}, {"a.?", "abc"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, s string) {
		re, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if err != nil || strings.ContainsRune(pattern+s, '\ufffd') {
			t.Skip("not text")
		}
		if got := Match(pattern, s); got != re.MatchString(s) {
			t.Errorf("Match(%q, %q) = %v", pattern, s, got)
		}
	})
}
