package nodeagent

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
)

// The sleeps in this file move synctest's clock, and take no time.

func (w *world) eventCount() string { return fmt.Sprint(len(w.events)) }

func TestEachWarningGetsItsOwnEventEvenBeforeRun(t *testing.T) {
	beforeRun(t, func(w *world) {
		for range 50 {
			w.agent.Warn(api.ReasonDeviceFaulty, "the same")
		}
		w.agent.WarnPod("default/p", "uid-p", api.ReasonDeviceFaulty, "last")
		w.agent.WarnPod("", "uid-q", api.ReasonDeviceFaulty, "a pod without a name")
		go w.agent.Run(w.Context(), w)
		w.want("Events", w.eventCount, "51")
		w.want("the last", func() string {
			e := w.events[50]
			return fmt.Sprint(e.InvolvedObject.Kind, " ", e.InvolvedObject.UID, " ", e.Source.Host, " ", e.Message)
		}, "Pod uid-p n last")
	})
}

func TestALongOutageKeepsABoundedNumberOfEvents(t *testing.T) {
	beforeRun(t, func(w *world) {
		w.do(func() { w.refuse[http.MethodPost] = http.StatusServiceUnavailable })
		for range 2 * maxQueuedEvents {
			w.agent.Warn(api.ReasonDeviceFaulty, "news")
		}
		go w.agent.Run(w.Context(), w)
		time.Sleep(time.Hour)
		w.do(func() { clear(w.refuse) })
		time.Sleep(time.Minute)
		w.want("Events", w.eventCount, fmt.Sprint(maxQueuedEvents))
	})
}

func TestARefusedEventIsANoteUntilTheNextIsCreated(t *testing.T) {
	inWorld(t, func(w *world) {
		state := func() string { return fmt.Sprint(w.agent.Notes(), w.problems(), len(w.events)) }
		w.do(func() { w.refuse[http.MethodPost] = http.StatusForbidden })
		w.agent.Warn(api.ReasonDeviceFaulty, "refused")
		w.want("after a refusal", state,
			"[cannot create an Event: no; apply the RBAC rules that ship with the manifests, and run under their service account] [] 0")
		w.do(func() { clear(w.refuse) })
		w.agent.Warn(api.ReasonDeviceFaulty, "taken")
		w.want("after the next", state, "[] [] 1")
	})
}
