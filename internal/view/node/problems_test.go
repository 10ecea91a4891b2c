package node

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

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
