package admission

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// modelJournal keeps the latest steps and log lines of a node, and its first violation. A seed
// repeats the steps but not the races, so the journal is what explains a failure.
type modelJournal struct {
	mu      sync.Mutex
	lines   [250]string
	written int
	failure error
}

func (j *modelJournal) notef(format string, args ...any) {
	line := time.Now().Format("05.0000 ") + strings.TrimSpace(fmt.Sprintf(format, args...))
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines[j.written%len(j.lines)] = line
	j.written++
}

// Write takes the proxy's log.
func (j *modelJournal) Write(line []byte) (int, error) {
	_, text, _ := strings.Cut(string(line), "msg=")
	j.notef("    proxy: %s", text)
	return len(line), nil
}

func (j *modelJournal) fail(err error, state fmt.Stringer) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failure == nil {
		oldest := j.written % len(j.lines)
		story := strings.TrimSpace(strings.Join(slices.Concat(j.lines[oldest:], j.lines[:oldest]), "\n"))
		j.failure = errors.Join(errors.New(story), fmt.Errorf("kubelet: %s", state), fmt.Errorf("VIOLATION: %w", err))
	}
}

func (j *modelJournal) err() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.failure
}

// modelTally counts what a run has exercised.
type modelTally struct {
	mu     sync.Mutex
	counts map[string]int
}

// modelRequired is what a run must have seen for its silence to mean anything.
var modelRequired = []string{
	"granted exclusive", "granted replica", "granted memory", "granted slice", "granted beside a slice of another size",
	"granted packed", "granted packed, beside units from before that policy", "granted beside packed units, after that policy",
	"granted away from its init container's card", "probed packing", "probed packing with an init container",
	"granted to an init container", "granted to a sidecar",
	"granted with a NUMA hint", "granted across vendor resources", "granted beside an old name", "granted across a change of config",
	"refused not_listed", "refused in_use", "refused no_room", "refused too_many", "refused not_distinct",
	"refused unhealthy", "refused vendor_away", "refused vendor_error", "replayed", "config refused", "readmitted", "probed",
	"step kubelet restart", "step proxy restart", "step vendor restart", "step outage", "step rate limit", "step garble",
	"granted vendor's share", "refused holds_unknown", "started blind", "waited for a neighbour", "the kubelet forgot an ID",
	"step vendor hangs", "step repartition", "step finish", "step slow kubelet", "step watch lags",
}

func (t *modelTally) add(event string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[event]++
}

func (t *modelTally) missing(required []string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(required), func(event string) bool { return t.counts[event] > 0 })
}

func (t *modelTally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var text strings.Builder
	for _, event := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&text, "\n%7d %s", t.counts[event], event)
	}
	return text.String()
}
