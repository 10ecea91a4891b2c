// Package docs has the tests that keep the manual true.
package docs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testkit.Must(t, err)
	return string(data)
}

// pages returns the README, and the pages of this folder and its subfolders.
func pages(t *testing.T) []string {
	t.Helper()
	found := []string{"../README.md"}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && filepath.Ext(path) == ".md" {
			found = append(found, path)
		}
		return err
	})
	testkit.Must(t, err)
	return found
}

func blocks(text, language string) (found []string) {
	for _, m := range regexp.MustCompile("(?ms)^ *```"+language+"\n(.*?)^ *```").FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return found
}

func TestEveryExampleParses(t *testing.T) {
	configs := 0
	for _, page := range pages(t) {
		for _, block := range blocks(read(t, page), "yaml") {
			var err error
			if regexp.MustCompile(`(?m)^(version|rules|sharing):`).MatchString(block) {
				configs++
				_, err = config.Parse([]byte(block))
			} else {
				for decoder := yaml.NewDecoder(strings.NewReader(block)); err == nil; {
					err = decoder.Decode(&yaml.Node{})
				}
			}
			if err != nil && !errors.Is(err, io.EOF) {
				t.Errorf("%s: %v in\n%s", page, err, block)
			}
		}
	}
	if configs == 0 {
		t.Error("found no config")
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, m := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if m[2] != "" && !hasHeading(read(t, target), m[2]) {
				t.Errorf("%s: %s has no heading %s", page, target, m[2])
			}
		}
	}
}

func hasHeading(text, anchor string) bool {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "#") && api.Slug(strings.NewReplacer("'", "", ".", "").Replace(line)) == anchor {
			return true
		}
	}
	return false
}

func TestTheBinaryDoesWhatTheDocsSay(t *testing.T) {
	dir, readme := t.TempDir(), read(t, "../README.md")
	run := func(cmd *exec.Cmd) string {
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, out)
		}
		return string(out)
	}
	binary := filepath.Join(dir, "bin/share-proxy")
	run(exec.Command("go", "build", "-trimpath", "-tags", "grpcnotrace", "-o", binary, "../cmd/share-proxy"))

	// An example in the README uses the config that comes last before it. A line "..." stands for more output.
	examples := blocks(readme, "console")
	for _, example := range examples {
		before, _, _ := strings.Cut(readme, example)
		configs := blocks(before, "yaml")
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(configs[len(configs)-1]), 0o600))
		command, want, _ := strings.Cut(strings.TrimPrefix(example, "$ "), "\n")
		cmd := exec.Command("sh", "-c", command)
		cmd.Dir = dir
		if command == "make demo" { // the same, without building the binary again
			cmd = exec.Command("go", "run", "../test/demo", binary)
		}
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(want), regexp.QuoteMeta("...\n"), "(?s:.*)") + "$"
		if got := run(cmd); !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("the README shows\n%s\nbut %s prints\n%s", want, command, got)
		}
	}
	if len(examples) == 0 {
		t.Error("found no example in the README")
	}

	for _, m := range regexp.MustCompile(`(?m)^ +(--[\w-]+)`).FindAllStringSubmatch(run(exec.Command(binary, "run", "--help")), -1) {
		if !strings.Contains(read(t, "reference/configuration.md"), "| `"+m[1]+"` |") {
			t.Errorf("%s is not documented", m[1])
		}
	}
}
