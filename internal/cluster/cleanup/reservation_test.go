package cleanup

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
)

func TestAReservationGoesOnlyWhereTheProxyHasLeft(t *testing.T) {
	const removed, pointer = "removed the taint share-proxy.io/reserved", "remove it with kubectl share-proxy make-room"
	other := corev1.Taint{Key: "team", Effect: corev1.TaintEffectNoSchedule}
	for name, tc := range map[string]struct {
		left        time.Duration
		unannotated bool
		proxy, keep string
		stays       bool
		shows       string
	}{
		"with its annotation":                {left: time.Hour, shows: removed},
		"a taint that is the only trace":     {unannotated: true, shows: removed},
		"keeping the taint keeps both":       {keep: reservation.TaintKey, stays: true},
		"so does keeping the annotation":     {keep: reservation.Annotation, stays: true},
		"beside a proxy, an overdue one":     {left: -time.Hour, proxy: "ns/p", stays: true, shows: pointer},
		"beside a proxy, one that is in use": {left: time.Hour, proxy: "ns/p", stays: true},
	} {
		t.Run(name, func(t *testing.T) {
			node := fake.Bare("a")
			node.Spec.Taints = []corev1.Taint{other, reservation.Taint("p")}
			if !tc.unannotated {
				node.Annotations[reservation.Annotation] = reservation.Reservation{Version: reservation.Version, For: "p", Deadline: time.Now().Add(tc.left)}.Text()
			}
			want := node.DeepCopy()
			if !tc.stays {
				want.Spec.Taints, want.Annotations = []corev1.Taint{other}, nil
			}
			var out strings.Builder
			err := Run(t.Context(), &oneNode{node: node, proxy: tc.proxy, forgot: true}, Options{Keep: []string{tc.keep}, DryRun: kube.DryRunNone}, &out)
			if !slices.Equal(node.Spec.Taints, want.Spec.Taints) || len(node.Annotations) != len(want.Annotations) || (err != nil) != (tc.proxy != "") {
				t.Errorf("the Node has %v and %v, after %v", node.Spec.Taints, node.Annotations, err)
			}
			for _, text := range []string{removed, pointer} {
				if strings.Contains(out.String(), text) != (text == tc.shows) {
					t.Errorf("of %q and %q, want only %q in:\n%s", removed, pointer, tc.shows, &out)
				}
			}
		})
	}
}
