package problems

import (
	"cmp"
	"maps"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/report/faults"
)

// Events decides which of a node's problems get an Event. The zero value is ready to use.
type Events struct {
	// badLabels is the message that was last reported. An Event is not raised twice with the same one.
	badLabels      string
	faults, cordon debouncer
}

// News has the messages of the Events to raise now.
type News struct {
	BadLabels, Faults, BadCordon []string
	// Again is how soon to call [Events.See] again if nothing changes.
	Again time.Duration
}

// See takes in the state of the node.
func (e *Events) See(snap core.Snapshot, now time.Time) (news News) {
	if snap.BadLabels == nil {
		e.badLabels = ""
	} else if message := snap.BadLabels.Error(); message != e.badLabels {
		e.badLabels = message
		news.BadLabels = []string{message}
	}

	// Like a fault, an entry of the cordon can look unknown for a moment while the facts catch up.
	var badCordon []string
	if snap.Cordon.Problem != "" {
		badCordon = []string{snap.Cordon.Problem}
	}
	var faultsDue, cordonDue time.Duration
	news.Faults, faultsDue = e.faults.news(snap.Faults, now)
	news.BadCordon, cordonDue = e.cordon.news(badCordon, now)
	news.Again = min(faultsDue, cordonDue)
	return news
}

// debouncer lets through the problems that have lasted, and were not reported
// lately. The zero value is ready to use.
type debouncer struct {
	// begun has the start of each current problem, and reported when a reported one was last seen.
	begun, reported map[string]time.Time
}

// news takes the current problems. It returns those to report now, and how soon to ask again.
func (d *debouncer) news(current []string, now time.Time) (news []string, again time.Duration) {
	if d.reported == nil {
		d.reported = map[string]time.Time{}
	}
	for problem := range d.begun {
		if _, wasReported := d.reported[problem]; wasReported {
			d.reported[problem] = now
		}
	}
	maps.DeleteFunc(d.reported, func(_ string, seen time.Time) bool { return now.Sub(seen) >= faults.QuietPeriod })

	begun := map[string]time.Time{}
	again = time.Hour
	for _, problem := range current {
		begun[problem] = cmp.Or(d.begun[problem], now)
		if _, wasReported := d.reported[problem]; wasReported {
			continue
		}
		if left := faults.Delay - now.Sub(begun[problem]); left > 0 {
			again = min(again, left)
			continue
		}
		news = append(news, problem)
		d.reported[problem] = now
	}
	d.begun = begun
	return news, again
}
