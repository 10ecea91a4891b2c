// Package docs has the tests that keep the manual true.
package docs

import (
	"bytes"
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

// An image is written as a link, so this finds a missing one too.
func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range append(pages(t), "../test/e2e/README.md") {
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

func TestTheREADMELinksToEveryPage(t *testing.T) {
	readme := read(t, "../README.md")
	for _, page := range pages(t) {
		if page != "../README.md" && !strings.Contains(readme, "](docs/"+page+")") {
			t.Errorf("the README does not link to %s", page)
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

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func TestTheBinaryDoesWhatTheDocsSay(t *testing.T) {
	dir := t.TempDir()
	binary := filepath.Join(dir, "bin/share-proxy")
	run(t, exec.Command("go", "build", "-trimpath", "-tags", "grpcnotrace", "-o", binary, "../cmd/share-proxy"))

	t.Run("the README's examples", func(t *testing.T) { checkExamples(t, dir, binary) })
	t.Run("the flags of run", func(t *testing.T) { checkFlags(t, binary) })
	t.Run("the walk-through", func(t *testing.T) { checkWalkThrough(t, dir, binary) })
}

func checkExamples(t *testing.T, dir, binary string) {
	readme := read(t, "../README.md")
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
		if got := run(t, cmd); !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("the README shows\n%s\nbut %s prints\n%s", want, command, got)
		}
	}
	if len(examples) == 0 {
		t.Error("found no example in the README")
	}
}

func checkFlags(t *testing.T, binary string) {
	for _, m := range regexp.MustCompile(`(?m)^ +(--[\w-]+)`).FindAllStringSubmatch(run(t, exec.Command(binary, "run", "--help")), -1) {
		if !strings.Contains(read(t, "reference/commands.md"), "| `"+m[1]+"` |") {
			t.Errorf("%s is not documented", m[1])
		}
	}
}

// checkWalkThrough takes the steps that need no cluster. The page's first YAML block is the chart's values, with the config.
func checkWalkThrough(t *testing.T, dir, binary string) {
	text := []byte(blocks(read(t, "start/production.md"), "yaml")[0])
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "values.yaml"), text, 0o600))
	var values struct{ Config yaml.Node }
	testkit.Must(t, yaml.Unmarshal(text, &values))
	configText, err := yaml.Marshal(&values.Config)
	testkit.Must(t, err)

	plan := exec.Command(binary, "plan", "--strict", "--config", "-", "--node-label", "pool=shared", "--device", "count=2")
	plan.Stdin = bytes.NewReader(configText)
	if printed := run(t, plan); !regexp.MustCompile(`nvidia.com/sharedgpu +8 `).MatchString(printed) {
		t.Errorf("two cards do not offer 8 nvidia.com/sharedgpu:\n%s", printed)
	}

	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("needs helm to render the chart")
	}
	chart, err := filepath.Abs("../deploy/helm/share-proxy")
	testkit.Must(t, err)
	cmd := exec.Command("helm", "template", chart, "-f", "values.yaml")
	cmd.Dir = dir
	objects := run(t, cmd)
	for _, want := range []string{
		"pool=shared", `"--policies"`, "hostPID: true", "SHARE_PROXY_POD_METRICS", "SHARE_PROXY_POD_STATUS",
		"system:authenticated", "kind: PodMonitor", "kind: PrometheusRule",
	} {
		if !strings.Contains(objects, want) {
			t.Errorf("the chart's objects lack %q", want)
		}
	}
}
