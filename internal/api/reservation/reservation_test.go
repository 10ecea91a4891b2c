package reservation

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These texts are what version 1 stores. Every later release must read them.
const (
	storedPlan = `{"version":1,"for":"w","deadline":"2026-01-01T12:00:00Z",` +
		`"victims":[{"uid":"v","ground":"move","owner":"o","to":"b","peers":2}],"overrides":{"allow":["move","idle"],"idleSeconds":60}}`
	storedHistory = `{"version":1,"plans":[{"for":"w","at":"2026-01-01T12:00:00Z","evicted":1,"owners":["o"]}]}`
	storedWarning = `{"version":1,"uid":"v","idleSince":"2026-01-01T11:00:00Z","at":"2026-01-01T12:00:00Z"}`
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func nodeWith(text string, taints ...corev1.Taint) *corev1.Node {
	node := &corev1.Node{Spec: corev1.NodeSpec{Taints: taints}}
	if text != "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, Annotation, text)
	}
	return node
}

func TestStoredFormatsAreReadWhole(t *testing.T) {
	if got := Read(nodeWith(storedPlan, Taint("w"))).Text(); got != storedPlan {
		t.Errorf("the plan became %s", got)
	}
	if got := HistoryText(ParseHistory(storedHistory)); got != storedHistory {
		t.Errorf("the history became %s", got)
	}
	if got := WarnedAt(storedWarning, "v", noon.Add(-time.Hour)); !got.Equal(noon) {
		t.Errorf("the warning is of %v", got)
	}
	if got := WarnedAt(storedWarning, "copy", noon.Add(-time.Hour)); !got.IsZero() {
		t.Errorf("a copied warning is believed: %v", got)
	}
}

func TestWhenAReservationIsOverdue(t *testing.T) {
	newer := `{"version":2,"for":"w","deadline":"2026-01-01T12:00:00Z","victims":{"another":"shape"}}`
	for name, tc := range map[string]struct {
		node          *corev1.Node
		before, after bool
	}{
		"none":                    {nodeWith(""), false, false},
		"at its deadline":         {nodeWith(storedPlan, Taint("w")), false, true},
		"so is a newer one":       {nodeWith(newer, Taint("w")), false, true},
		"a taint alone":           {nodeWith("", Taint("w")), true, true},
		"an annotation alone":     {nodeWith(storedPlan), true, true},
		"a taint for another pod": {nodeWith(storedPlan, Taint("x")), true, true},
		"a text that is cut":      {nodeWith(storedPlan[:40], Taint("w")), true, true},
		"one without a deadline":  {nodeWith(strings.Replace(storedPlan, "deadline", "x", 1), Taint("w")), true, true},
	} {
		state := Read(tc.node)
		if before, after := state.Overdue(noon.Add(-time.Second)), state.Overdue(noon); before != tc.before || after != tc.after {
			t.Errorf("%s: overdue before and at the deadline: %t and %t, want %t and %t", name, before, after, tc.before, tc.after)
		}
	}
}
