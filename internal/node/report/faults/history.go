// Package faults remembers which cards have been faulty, and decides who is told.
//
// A vendor's plugin may forget a fault when it restarts, as NVIDIA's does, and then lists the card as
// healthy. The proxy usually restarts with it, so the history is kept in the state directory.
package faults

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
)

const (
	// Delay is how long a card's health must last to be reported. It lets the facts catch up with a
	// vendor that has just listed the card again.
	Delay = 10 * time.Second
	// QuietPeriod is how long the same news is not repeated, so that a card whose health flaps does
	// not flood the Events.
	QuietPeriod = 10 * time.Minute
	// noteLifetime is how long a card's last fault is shown after its end.
	noteLifetime = 7 * 24 * time.Hour
	// maxRecords bounds the history, since a card that was taken out never comes back to end its fault.
	maxRecords = 64
)

// record is a card's latest fault. Its JSON is a stored format.
type record struct {
	Card device.Key `json:"card"`
	// Name tells an admin which card that is.
	Name  string    `json:"name"`
	Begun time.Time `json:"begun"`
	// Cleared is when the card was healthy again, or zero.
	Cleared time.Time `json:"cleared,omitzero"`
}

// spell is a time in which a card has been faulty, or healthy, without a break.
type spell struct {
	faulty bool
	begun  time.Time
	// pods has the names of all that have held the faulty card, by UID. A fault can end a pod within the [Delay].
	pods map[string]string
}

// told is who has heard about a card lately.
type told struct {
	// pods has the UIDs of those that know of its latest fault.
	pods sets.Set[string]
	// cleared is when the end of a fault was last reported.
	cleared time.Time
}

// History follows the health of a node's cards. Its methods may be called from any goroutine.
type History struct {
	file file

	mu sync.Mutex
	// records are oldest first, and unsaved is set while the file differs from them.
	records []record
	unsaved bool
	spells  map[device.Key]spell
	told    map[device.Key]told
}

// Open returns the history in a state directory, or without one a history that ends with the process.
// If the file cannot be read, it returns an empty history and the reason.
func Open(stateDir string) (*History, error) {
	h := &History{file: file{stateDir: stateDir}, told: map[device.Key]told{}}
	var err error
	h.records, err = h.file.load()
	return h, err
}

// News is what deserves an Event.
type News struct {
	// Pods hold a faulty card, or did when it failed.
	Pods []PodNews
	// Cleared has a message for each card that was faulty and is healthy again.
	Cleared []string
	// Again is how soon to call [History.See] again if nothing changes.
	Again time.Duration
}

// PodNews is a message for a pod.
type PodNews struct {
	core.PodRef
	Message string
}

// See takes in the state of the node. Pods are those of the Pod watch, if there is one.
func (h *History) See(snap core.Snapshot, pods core.Pods, now time.Time) News {
	h.mu.Lock()
	defer h.mu.Unlock()
	news := News{Again: time.Hour}
	before := h.spells
	h.spells = map[device.Key]spell{}
	// continued returns a card's spell, and whether it has lasted long enough.
	continued := func(card device.Key, isFaulty bool) (spell, bool) {
		s, known := before[card]
		if !known || s.faulty != isFaulty {
			s = spell{faulty: isFaulty, begun: now, pods: map[string]string{}}
		}
		h.spells[card] = s
		left := Delay - now.Sub(s.begun)
		if left > 0 {
			news.Again = min(news.Again, left)
		}
		return s, left <= 0
	}

	faulty := sets.New[device.Key]()
	for _, fault := range snap.FaultyCards {
		faulty.Insert(fault.Card)
	}
	holders := snap.PodsOnFaultyCards(pods)
	for _, fault := range snap.FaultyCards {
		s, lasted := continued(fault.Card, true)
		for _, pod := range holders[fault.Card] {
			s.pods[pod.UID] = pod.Name
		}
		if lasted {
			h.remember(fault, s.begun, faulty)
			news.Pods = append(news.Pods, h.tellPods(fault, s.pods)...)
		}
	}
	for i := range h.records {
		r := &h.records[i]
		if !r.Cleared.IsZero() || !isHealthy(snap, r.Card) {
			continue
		}
		if s, lasted := continued(r.Card, false); lasted {
			r.Cleared = s.begun
			h.unsaved = true
			news.Cleared = append(news.Cleared, h.tellCleared(*r, now)...)
		}
	}
	h.forgetOld(now)
	return news
}

// isHealthy reports whether a vendor that answers lists the card, and none of its devices has a fault.
func isHealthy(snap core.Snapshot, card device.Key) (listed bool) {
	for _, d := range snap.Devices {
		if device.KeyOf(d.Resource, d.ID) != card {
			continue
		}
		if d.Faulty {
			return false
		}
		listed = listed || (!d.Away && !d.Gone)
	}
	return listed
}

// remember starts a record, unless the card's latest fault has not ended. A full history makes room
// only at the cost of a card that is not faulty now.
func (h *History) remember(fault core.Fault, begun time.Time, faulty sets.Set[device.Key]) {
	i := slices.IndexFunc(h.records, func(r record) bool { return r.Card == fault.Card })
	if i >= 0 && h.records[i].Cleared.IsZero() {
		return
	}
	if i >= 0 && begun.Sub(h.records[i].Cleared) >= QuietPeriod {
		delete(h.told, fault.Card)
	}
	if i < 0 && len(h.records) >= maxRecords {
		i = slices.IndexFunc(h.records, func(r record) bool { return !faulty.Has(r.Card) })
		if i < 0 {
			return
		}
	}
	if i >= 0 {
		h.records = slices.Delete(h.records, i, i+1)
	}
	h.records = append(h.records, record{Card: fault.Card, Name: fault.Name, Begun: begun})
	h.unsaved = true
}

func (h *History) tellPods(fault core.Fault, pods map[string]string) (news []PodNews) {
	message := fault.Name + ", which this pod was given, is faulty. The pod is not stopped or moved; if its work fails, " +
		"delete it so that its replacement gets another device. The Node's Events have the cause"
	t := h.told[fault.Card]
	for _, uid := range slices.Sorted(maps.Keys(pods)) {
		if !t.pods.Has(uid) {
			news = append(news, PodNews{PodRef: core.PodRef{UID: uid, Name: pods[uid]}, Message: message})
		}
	}
	t.pods = sets.KeySet(pods)
	h.told[fault.Card] = t
	return news
}

func (h *History) tellCleared(r record, now time.Time) []string {
	t := h.told[r.Card]
	if now.Sub(t.cleared) < QuietPeriod {
		return nil
	}
	t.cleared = now
	h.told[r.Card] = t
	return []string{r.message()}
}

func (h *History) forgetOld(now time.Time) {
	count := len(h.records)
	h.records = slices.DeleteFunc(h.records, func(r record) bool { return !r.Cleared.IsZero() && now.Sub(r.Cleared) >= noteLifetime })
	h.unsaved = h.unsaved || len(h.records) < count
	maps.DeleteFunc(h.told, func(card device.Key, _ told) bool {
		return !h.spells[card].faulty && !slices.ContainsFunc(h.records, func(r record) bool { return r.Card == card })
	})
}

// Notes names the cards that were faulty in the last week, and are healthy now.
func (h *History) Notes() (notes []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.records {
		if !r.Cleared.IsZero() {
			notes = append(notes, r.message())
		}
	}
	return notes
}

func (r record) message() string {
	return fmt.Sprintf("%s was faulty from %s, and since %s its vendor's plugin reports it healthy. "+
		"A plugin can forget a fault when it restarts, so cordon the card unless it was reset or repaired",
		r.Name, r.Begun.UTC().Format(time.RFC3339), r.Cleared.UTC().Format(time.RFC3339))
}

// Save writes the history if it has changed, or if the last try failed.
func (h *History) Save() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.unsaved {
		return nil
	}
	err := h.file.save(h.records)
	h.unsaved = err != nil
	return err
}
