package meter

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// prefixMeter measures the cards whose IDs have its prefix, and gives each the same size.
type prefixMeter struct {
	prefix   string
	totalMiB int64
	reads    int
}

func (m *prefixMeter) Measures(c Card) bool { return strings.HasPrefix(string(c.ID), m.prefix) }

func (m *prefixMeter) Read(_ context.Context, req Request) Readings {
	m.reads++
	readings := Readings{}
	for _, c := range req.Cards {
		readings[c.ID] = Reading{TotalMiB: m.totalMiB}
	}
	return readings
}

func TestACardGoesToTheFirstMeterThatMeasuresIt(t *testing.T) {
	unused := &prefixMeter{prefix: "c"}
	meters := Meters{&prefixMeter{prefix: "ab", totalMiB: 1}, unused, &prefixMeter{prefix: "a", totalMiB: 2}}
	got := meters.Read(t.Context(), Request{Cards: []Card{{ID: "a"}, {ID: "ab"}, {ID: "other"}}})
	if diff := cmp.Diff(Readings{"ab": {TotalMiB: 1}, "a": {TotalMiB: 2}}, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
	if unused.reads > 0 {
		t.Error("a meter that has no card was read")
	}
}
