package overview

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestEveryViewNamesAReservationWhateverTheSummary(t *testing.T) {
	past := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
	future := past.AddDate(1000, 0, 0)
	for name, tc := range map[string]struct {
		want  Reservation
		shows string
	}{
		"running": {Reservation{For: "p", Deadline: future}, "the taint share-proxy.io/reserved keeps it for a waiting pod until 3001-02-03T04:05:06Z"},
		"overdue": {Reservation{For: "p", Deadline: past, Overdue: true},
			"the taint share-proxy.io/reserved is overdue since 2001-02-03T04:05:06Z; remove it with kubectl share-proxy make-room"},
		"damaged": {Reservation{Overdue: true, Damage: "the taint share-proxy.io/reserved lacks its annotation share-proxy.io/reservation"},
			"lacks its annotation share-proxy.io/reservation); remove it with kubectl share-proxy make-room"},
	} {
		for state, change := range map[string]func(*corev1.Node){
			"current": func(*corev1.Node) {},
			"stale":   func(n *corev1.Node) { n.Status.Conditions = nil },
			"damaged": func(n *corev1.Node) { n.Annotations[summary.Annotation] = "{" },
			"gone":    func(n *corev1.Node) { delete(n.Annotations, summary.Annotation) },
		} {
			t.Run(name+" with a summary that is "+state, func(t *testing.T) {
				node := nodeRunning("a", "new", 0)
				change(node)
				node.Spec.Taints = []corev1.Taint{reservation.Taint("p")}
				if tc.want.Damage == "" {
					node.Annotations[reservation.Annotation] = reservation.Reservation{Version: reservation.Version, For: "p", Deadline: tc.want.Deadline}.Text()
				}
				tc.want.Taint = reservation.TaintKey
				f := fleet{nodes: []*corev1.Node{node}}
				for _, chosen := range []string{"", "a"} {
					for _, format := range []term.Format{term.FormatText, term.FormatWide, term.FormatJSON} {
						if text := f.status(t, Options{Node: chosen, Format: format}); strings.Count(text, tc.shows) != 1 || strings.Contains(text, "being made") {
							t.Errorf("want %q once, and no other word on the plan, in:\n%s", tc.shows, text)
						}
					}
					var r Report
					testkit.Must(t, json.Unmarshal([]byte(f.status(t, Options{Node: chosen, Format: term.FormatJSON})), &r))
					if diff := cmp.Diff(&tc.want, r.Nodes[0].Reservation); diff != "" {
						t.Error(diff)
					}
				}
			})
		}
	}
}
