package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestWhatIsPlain(t *testing.T) {
	for code, want := range map[string]string{
		"if err := f(); err != nil {}": "",
		"a, b := f()":                  "",
		"_ = T{A: 1, B: 2}":            "",
		"_ = []int{1, 2}":              "",
		"if m[k] = 1; ok {}":           headerAdvice,
		"if f(); ok {}":                headerAdvice,
		"switch n++; n {}":             headerAdvice,
		"a, b = append(a, 1), b+1":     assignAdvice,
		"_ = pkg.T{1, 2}":              literalAdvice,
		"_ = []T{{1, 2}}":              literalAdvice,
		"_ = map[[2]string]bool{}":     pairAdvice,
	} {
		dir := t.TempDir()
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "a.go"), []byte("package a\nfunc _() {\n"+code+"\n}\n"), 0o600))
		findings, err := checkTree(dir)
		testkit.Must(t, err)
		_, got, _ := strings.Cut(strings.Join(findings, "\n"), ": ")
		if got != want {
			t.Errorf("%s: got %q, want %q", code, got, want)
		}
	}
}
