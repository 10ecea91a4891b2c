package billing

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

// This file does the counting. It is pure.

const (
	// keepAbsent is how long a running proxy remembers a holding that the books have lost. They lack a card
	// while its vendor's plugin restarts, and for a moment after the proxy's own start.
	keepAbsent = 10 * time.Minute
	// A namespace without a card is forgotten after keepNamespace, or sooner if there are more than maxNamespaces.
	keepNamespace = 35 * 24 * time.Hour
	maxNamespaces = 1000
)

// Totals are one namespace's counters. The JSON is part of the stored format.
type Totals struct {
	CardSeconds       float64 `json:"cardSeconds"`
	BookedByteSeconds float64 `json:"bookedByteSeconds"`
	UsedByteSeconds   float64 `json:"usedByteSeconds"`
	// HeldAt is when it last had a card.
	HeldAt time.Time `json:"heldAt"`
}

// holding is one pod's part of one card. The JSON is part of the stored format.
type holding struct {
	Namespace   string    `json:"namespace"`
	Cards       float64   `json:"cards"`
	BookedBytes float64   `json:"bookedBytes"`
	CountedTo   time.Time `json:"countedTo"`

	usedBytes float64
	// goesOn is set if the Pod watch shows that the pod has not been told to end.
	goesOn bool
	// missedAt is when the books were first found to lack it. It is zero while they have it.
	missedAt time.Time
}

// ledger has the totals by namespace, and the holdings by pod UID and card.
type ledger struct {
	totals   map[string]Totals
	holdings map[string]holding
}

// holdingsOf gives each pod of a shared claim an equal part of it. Watched is nil if there is no Pod watch. If there is,
// a pod counts only while that shows it, since the books can still have a pod that ended before the proxy started.
func holdingsOf(books core.Books, watched core.Pods, report usage.Report, now time.Time) map[string]holding {
	holdings := map[string]holding{}
	for _, card := range books.Cards {
		for _, account := range card.Accounts {
			members := float64(len(account.Members))
			for _, member := range account.Members {
				pod, shown := watched[member.UID]
				namespace, _, named := strings.Cut(cmp.Or(pod.Name, member.Name), "/")
				if !named || account.Holding.Cards == 0 || (watched != nil && !shown) || pod.Finished {
					continue
				}
				h := holding{
					Namespace:   namespace,
					Cards:       account.Holding.Cards / members,
					BookedBytes: float64(account.Holding.KiB<<10) / members,
					CountedTo:   now,
					goesOn:      shown && !pod.Deleting,
				}
				if used := report.Pods[usage.PodOnCard{UID: member.UID, Card: card.DriverID}].AsOf(now).UsedMiB; used != nil {
					h.usedBytes = float64(*used << 20)
				}
				holdings[member.UID+"/"+string(card.DriverID)] = h
			}
		}
	}
	return holdings
}

// uncounted returns an error if a pod holds a device whose part of its card is not known.
func uncounted(books core.Books) error {
	for _, card := range books.Cards {
		if slices.ContainsFunc(card.Accounts, func(a *core.Account) bool { return a.Holding.Cards == 0 }) {
			return fmt.Errorf("the pods on %s are not billed, since their part of its card is not known; for MIG, give the proxy's "+
				"container NVIDIA_MIG_MONITOR_DEVICES=all and SYS_ADMIN, and otherwise give the rule a deviceMemory", card.DriverID)
		}
	}
	return nil
}

// next counts the time up to now, when the pods have those holdings. A pod keeps its cards for life. So if a
// holding is back and its pod goes on, it was held all along, and its absence is counted too, though not as use.
func (before ledger) next(current map[string]holding, now time.Time) ledger {
	after := ledger{totals: map[string]Totals{}, holdings: maps.Clone(current)}
	maps.Copy(after.totals, before.totals)
	for key, old := range before.holdings {
		h, held := current[key]
		if old.missedAt.IsZero() || h.goesOn {
			after.totals[old.Namespace] = after.totals[old.Namespace].plus(old, now)
			old.CountedTo = now
		}
		old.usedBytes = 0
		old.missedAt = cmp.Or(old.missedAt, now)
		if !held && now.Sub(old.missedAt) < keepAbsent {
			after.holdings[key] = old
		}
	}
	forgetOld(after.totals, now)
	return after
}

func (t Totals) plus(h holding, now time.Time) Totals {
	seconds := max(0, now.Sub(h.CountedTo).Seconds()) // the clock may have been set back between two proxies
	t.CardSeconds += h.Cards * seconds
	t.BookedByteSeconds += h.BookedBytes * seconds
	t.UsedByteSeconds += h.usedBytes * seconds
	t.HeldAt = now
	return t
}

func forgetOld(totals map[string]Totals, now time.Time) {
	maps.DeleteFunc(totals, func(_ string, t Totals) bool { return now.Sub(t.HeldAt) > keepNamespace })
	if len(totals) <= maxNamespaces {
		return
	}
	newestFirst := slices.SortedFunc(maps.Keys(totals), func(a, b string) int { return totals[b].HeldAt.Compare(totals[a].HeldAt) })
	for _, namespace := range newestFirst[maxNamespaces:] {
		delete(totals, namespace)
	}
}
