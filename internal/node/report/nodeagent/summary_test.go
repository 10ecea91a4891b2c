package nodeagent

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/summary"
)

// publishSummary has the agent publish a summary whose count of problems is *problems, or none if that is negative.
func (w *world) publishSummary(problems *int) Summarizer {
	summarize := func() *summary.Node {
		w.mu.Lock()
		defer w.mu.Unlock()
		if *problems < 0 {
			return nil
		}
		return &summary.Node{Version: 1, Problems: *problems}
	}
	go w.agent.PublishSummary(w.Context(), w, summarize)
	return summarize
}

func (w *world) summary() string { return w.node.Annotations[summary.Annotation] }

func TestTheSummaryIsWrittenOnAChangeAndAtMostEveryFiveSeconds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do(func() { w.node.Status.NodeInfo.BootID = "boot" })
		problems := 0
		summarize := w.publishSummary(&problems)
		time.Sleep(time.Hour)
		w.want("at rest", w.summary, `{"version":1,"bootID":"boot","cards":null}`)
		w.do(func() { w.patches = 0 })
		time.Sleep(time.Hour)
		w.want("patches in an hour at rest", func() string { return fmt.Sprint(w.patches) }, "0")
		for range 500 {
			w.do(func() { problems++ })
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(summaryGap)
		w.want("after 50 s of changes", func() string { return fmt.Sprint(w.patches <= 11, strings.Contains(w.summary(), ":500,")) }, "true true")

		w.do(func() { problems = -1 })
		time.Sleep(2 * summaryGap)
		w.want("when it is turned off", w.summary, "")
		w.do(func() { problems = 0 })
		w.agent.Withdraw(w.Context(), w)
		w.agent.MarkStopped(w.Context(), summarize)
		w.want("on leaving", w.summary, `{"version":1,"bootID":"boot","stopped":true,"cards":null}`)
	})
}

func TestTheSummaryIsMadeOnlyWhenSomethingHasChanged(t *testing.T) {
	inWorld(t, func(w *world) {
		made := 0
		go w.agent.PublishSummary(w.Context(), w, func() *summary.Node {
			w.mu.Lock()
			defer w.mu.Unlock()
			made++
			return &summary.Node{Version: 1}
		})
		time.Sleep(2 * time.Minute)
		w.mu.Lock()
		made = 0
		w.mu.Unlock()
		time.Sleep(time.Minute)
		w.want("at rest", func() string { return fmt.Sprint(made) }, "0")
		w.offer("a.com/s", 4, 4)
		time.Sleep(time.Second)
		w.want("after a change", func() string { return fmt.Sprint(made > 0) }, "true")
	})
}

func TestTheSummaryRemembersANameWhileTheNodeHasIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do(func() {
			w.node.Annotations[summary.Annotation] = `{"formerNames": ["a.com/oldest"], "cards": [{"offers": [{"name": "a.com/old"}]}]}`
			w.node.Status.Capacity["a.com/old"], w.node.Status.Capacity["b.com/other"] = resource.Quantity{}, resource.Quantity{}
		})
		w.publishSummary(new(0))
		time.Sleep(time.Hour)
		w.want("after a restart", w.summary, `{"version":1,"formerNames":["a.com/old"],"cards":null}`)
	})
}

func TestASummaryThatIsRefusedIsOnlyANote(t *testing.T) {
	inWorld(t, func(w *world) {
		w.offer("a.com/s", 4, 4)
		time.Sleep(time.Hour)
		w.do(func() { w.refuse[http.MethodPatch], w.patches = http.StatusUnprocessableEntity, 0 })
		w.publishSummary(new(0))
		time.Sleep(time.Hour)
		state := func() string {
			return fmt.Sprint(len(w.agent.Notes()), len(w.problems()), w.patches <= 18, w.summary() != "")
		}
		w.want("notes, problems, few patches and a summary", state, "1 0 true false")
		w.do(func() { clear(w.refuse) })
		time.Sleep(longestPause + summaryGap)
		w.want("the same under newer manifests", state, "0 0 true true")
	})
}

func TestASummaryThatIsRefusedOnceIsSoonWritten(t *testing.T) {
	inWorld(t, func(w *world) {
		time.Sleep(time.Hour)
		w.do(func() { w.refuse[http.MethodPatch] = http.StatusUnprocessableEntity })
		w.publishSummary(new(0))
		time.Sleep(firstCardsWait + time.Second)
		w.want("notes", func() string { return fmt.Sprint(len(w.agent.Notes())) }, "1")
		w.do(func() { clear(w.refuse) })
		time.Sleep(summaryGap)
		w.want("the summary", w.summary, `{"version":1,"cards":null}`)
	})
}

func TestANewProxyLeavesTheLastSummaryUntilItHasCards(t *testing.T) {
	inWorld(t, func(w *world) {
		const last = `{"version":1,"stopped":true,"cards":[{"id":"a"}]}`
		var cards []summary.Card
		w.do(func() { w.node.Annotations[summary.Annotation] = last })
		go w.agent.PublishSummary(w.Context(), w, func() *summary.Node {
			w.mu.Lock()
			defer w.mu.Unlock()
			return &summary.Node{Version: 1, Cards: cards}
		})
		time.Sleep(summaryGap)
		w.want("without cards", w.summary, last)
		w.do(func() { cards = []summary.Card{{ID: "b"}} })
		time.Sleep(time.Second)
		w.want("with a card", func() string { return fmt.Sprint(strings.Contains(w.summary(), `"id":"b"`)) }, "true")
	})
}

func TestTheCordonFollowsTheNode(t *testing.T) {
	inWorld(t, func(w *world) {
		cordoned := func() string { return fmt.Sprint(w.cordon) }
		w.do(func() { w.node.Annotations[cordon.Annotation] = "0, GPU-b" })
		w.want("when it is set", cordoned, "[0 GPU-b]")
		w.do(func() { delete(w.node.Annotations, cordon.Annotation) })
		w.want("when it is removed", cordoned, "[]")
	})
}
