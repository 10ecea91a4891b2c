package problems

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestEachProblemIsLoggedOnceWhenItHasLastedAndOnceWhenItEnds(t *testing.T) {
	const delay = time.Second
	set := func(text string) func(*core.Core) { return func(c *core.Core) { c.SetProblem("x", errors.New(text)) } }
	change := func(text string) func(*core.Core) {
		return func(c *core.Core) { c.SetChangingProblem("x", errors.New(text)) }
	}
	urgent := func(text string) func(*core.Core) { return func(c *core.Core) { c.SetUrgentProblem("x", text) } }
	end := func(c *core.Core) { c.SetProblem("x", nil) }
	setOther := func(c *core.Core) { c.SetProblem("y", errors.New("a")) }
	endOther := func(c *core.Core) { c.SetProblem("y", nil) }
	last := func(*core.Core) { time.Sleep(delay) }
	type steps = []func(*core.Core)
	for name, tc := range map[string]struct {
		steps steps
		want  string
	}{
		"one that passes is not logged":          {steps{set("a"), end, last}, ""},
		"one that lasts is logged once":          {steps{set("a"), last, set("a"), last, end}, "WARN a, INFO a"},
		"another text is another problem":        {steps{set("a"), last, set("b"), last}, "WARN a, INFO a, WARN b"},
		"a changing one has its latest text":     {steps{change("a"), change("b"), last, change("c"), last, end}, "WARN b, INFO b"},
		"an urgent one is logged at once":        {steps{urgent("a"), end}, "WARN a, INFO a"},
		"and again without ending in between":    {steps{urgent("a"), urgent("a")}, "WARN a, WARN a"},
		"also if it has another text":            {steps{urgent("a"), urgent("b"), end}, "WARN a, WARN b, INFO b"},
		"two subjects with one text are one":     {steps{set("a"), last, setOther, last, end, endOther}, "WARN a, INFO a"},
		"one that has ended can be logged again": {steps{change("a"), last, end, change("a"), last}, "WARN a, INFO a, WARN a"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := core.New(config.Default(), map[string]string{}, 0)
				c.SetVendor("example.com/gpu", core.Vendor{Registered: true, Answers: true})
				out := testkit.NewLog(t)
				go Log(t.Context(), c.Snapshot, slog.New(slog.NewTextHandler(out, nil)), delay)
				for _, step := range tc.steps {
					step(c)
					synctest.Wait()
				}
				var lines []string
				for line := range strings.Lines(out.String()) {
					words := strings.Fields(line)
					lines = append(lines, strings.TrimPrefix(words[1], "level=")+" "+strings.TrimPrefix(words[len(words)-1], "problem="))
				}
				if got := strings.Join(lines, ", "); got != tc.want {
					t.Errorf("the log has %q, want %q", got, tc.want)
				}
			})
		})
	}
}
