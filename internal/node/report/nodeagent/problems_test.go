package nodeagent

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
)

// The sleeps in this file move synctest's clock, and take no time.

func TestAProblemInTheSummaryCausesNoLoopOfWrites(t *testing.T) {
	inWorld(t, func(w *world) {
		go w.agent.PublishSummary(w.Context(), w, func() *summary.Node { return &summary.Node{Version: 1, Problems: len(w.problems())} })
		w.offer("a.com/s", 4, 4)
		time.Sleep(time.Hour)
		w.do(func() { w.refuseCounts = http.StatusForbidden })
		w.offer("a.com/s", 4, 3)
		time.Sleep(30 * time.Second)
		w.do(func() { w.patches = 0 })
		time.Sleep(time.Hour)
		w.want("patches in an hour, one for each try of the count, and the problem in the summary", func() string {
			return fmt.Sprint(w.patches, strings.Contains(w.summary(), `"problems":1`))
		}, "60 true")
	})
}

func TestPatchesOfFiguresDoNotHideThatCountsAreRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		w.agent.SetInventory(t4s(0))
		w.offer("a.com/s", 4, 4)
		time.Sleep(time.Hour)
		w.do(func() { w.refuseCounts = http.StatusForbidden })
		w.offer("a.com/s", 4, 3)
		problems := func() string { return fmt.Sprint(len(w.problems())) }
		for used := range int64(30) {
			w.agent.SetInventory(t4s(used))
			time.Sleep(10 * time.Second)
			w.want("problems while the count is wrong", problems, "1")
		}
		w.offer("a.com/s", 4, 4)
		time.Sleep(2 * time.Minute)
		w.agent.SetInventory(t4s(100))
		time.Sleep(2 * time.Minute)
		w.want("problems once it is right, and another patch has worked", problems, "0")
	})
}

func TestAFailedPatchIsNoProblemOnceTheNodeIsRightUnlessItWasDenied(t *testing.T) {
	setCount := func(count string) func(*world) {
		return func(w *world) { w.node.Status.Allocatable["a.com/s"] = resource.MustParse(count) }
	}
	setTag := func(value string) func(*world) {
		return func(w *world) { w.node.Labels[api.SharingLabel] = value }
	}
	for name, tc := range map[string]struct {
		code        int
		spoil, mend func(*world)
		want        string
	}{
		"a count after an outage": {code: http.StatusServiceUnavailable, spoil: setCount("3"), mend: setCount("4"), want: "0"},
		"a tag after an outage":   {code: http.StatusServiceUnavailable, spoil: setTag("false"), mend: setTag("true"), want: "0"},
		"a count after a denial":  {code: http.StatusForbidden, spoil: setCount("3"), mend: setCount("4"), want: "1"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				problems := func() string { return fmt.Sprint(len(w.problems())) }
				w.offer("a.com/s", 4, 4)
				time.Sleep(time.Hour)
				w.do(func() { w.refuse[http.MethodPatch] = tc.code })
				w.do(func() { tc.spoil(w) })
				w.want("problems while the Node is wrong", problems, "1")
				w.do(func() { tc.mend(w) })
				time.Sleep(2 * time.Minute)
				w.want("problems once it is right", problems, tc.want)
			})
		})
	}
}
