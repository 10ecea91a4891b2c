package problems

import (
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/report/faults"
)

func TestAFaultThatLastsIsNewsOnceEvenIfItFlaps(t *testing.T) {
	log, now := new(debouncer), time.Now()
	for i, step := range []struct {
		after         time.Duration
		current, want string
	}{
		{0, "a passing", ""},
		{faults.Delay - time.Second, "a", ""},
		{time.Second, "a", "a"},
		{time.Hour, "a b", ""},
		{faults.Delay, "a b", "b"},
		{time.Second, "b", ""},
		{faults.QuietPeriod - time.Second, "a b", ""},
		{faults.Delay, "a b", ""},
		{time.Second, "", ""},
		{faults.QuietPeriod, "a", ""},
		{faults.Delay, "a", "a"},
	} {
		now = now.Add(step.after)
		news, _ := log.news(strings.Fields(step.current), now)
		if got := strings.Join(news, " "); got != step.want {
			t.Errorf("step %d: the news is %q, want %q", i, got, step.want)
		}
	}
}
