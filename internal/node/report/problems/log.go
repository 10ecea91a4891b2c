// Package problems tells an admin of the problems that the core keeps, in the log and in Events.
// Each waits for a moment first, since peers that are only starting cause problems that soon pass.
package problems

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
)

// Log logs each problem once when it has lasted for delay, and once when it ends. It runs until ctx ends.
func Log(ctx context.Context, snapshot func() core.Snapshot, log *slog.Logger, delay time.Duration) {
	l := logger{log: log, due: map[core.ProblemID]time.Time{}, logged: map[core.ProblemID]string{}}
	for {
		snap := snapshot()
		patience := delay
		again := time.Hour
		if len(snap.Vendors) == 0 {
			// The vendor's container starts after ours, and nothing announces that it went to the kubelet.
			patience = 10 * delay
			again = 2 * delay
		}
		l.logEnded(snap)
		again = min(again, l.logLasting(snap, patience))
		if !wait.For(ctx, snap.Changed, again) {
			return
		}
	}
}

type logger struct {
	log *slog.Logger
	// due says when each current problem is to be logged, and logged has the text of those that were.
	due    map[core.ProblemID]time.Time
	logged map[core.ProblemID]string
}

// logEnded logs a text as resolved once no problem has it any more. Several can, such as one for each name.
func (l logger) logEnded(snap core.Snapshot) {
	current := slices.Collect(maps.Keys(snap.ProblemsByID))
	texts := sets.New[string]()
	for id := range l.due {
		if _, lasts := snap.ProblemsByID[id]; lasts {
			continue
		}
		text, wasLogged := l.logged[id]
		replaced := slices.ContainsFunc(current, func(other core.ProblemID) bool { return other.Replaces(id) })
		if wasLogged && !replaced {
			texts.Insert(text)
		}
		delete(l.due, id)
		delete(l.logged, id)
	}
	for _, text := range sets.List(texts.Delete(snap.Problems...)) {
		l.log.Info("resolved", "problem", text)
	}
}

// logLasting returns how soon the next problem is due.
func (l logger) logLasting(snap core.Snapshot, patience time.Duration) (again time.Duration) {
	again = time.Hour
	said := sets.New(slices.Collect(maps.Values(l.logged))...)
	texts := sets.New[string]()
	for id, text := range snap.ProblemsByID {
		if _, wasLogged := l.logged[id]; wasLogged {
			continue
		}
		if l.due[id].IsZero() {
			l.due[id] = time.Now().Add(patience)
		}
		if left := time.Until(l.due[id]); left > 0 && !id.IsUrgent() {
			again = min(again, left)
			continue
		}
		l.logged[id] = text
		texts.Insert(text)
	}
	for _, text := range sets.List(texts.Difference(said)) {
		l.log.Warn("needs attention", "problem", text)
	}
	return again
}
