// Package facts finds out what hardware stands behind the vendors' IDs, from NVML and sysfs.
// It works apart from admissions, so a slow or hung driver delays none.
package facts

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Card is a physical GPU.
type Card struct {
	Index      int
	Name, UUID string
	// Memory is nil if the card does not report it.
	Memory *Memory
}

// Memory is in MiB.
type Memory struct{ Total, Free, Used int64 }

// Inventory is what is known of a node's hardware.
type Inventory struct {
	ByID  map[string]rename.Facts
	Cards []Card
	// Partial is set while NVML is present but has not answered for every card.
	Partial bool
	// IDs are the vendors' IDs, sorted, that have been looked up.
	IDs []string
}

// errNoLibrary is the normal state of a node without NVIDIA's driver.
var errNoLibrary = errors.New("libnvidia-ml.so.1 cannot be loaded")

// Watcher keeps an inventory up to date.
type Watcher struct {
	log     *slog.Logger
	sysfs   string
	nvml    func() (Inventory, error)
	publish func(Inventory)
	// refresh is the time between reads, and patience how long one may take, or a failed one waits.
	refresh, patience time.Duration

	mu         sync.Mutex
	ids        []string
	vendorAway bool
	news       wait.Bell
}

// NewWatcher returns a watcher that hands each new inventory to publish.
func NewWatcher(log *slog.Logger, publish func(Inventory)) *Watcher {
	return &Watcher{
		log: log, sysfs: "/sys", nvml: func() (Inventory, error) { return readNVML("libnvidia-ml.so.1") }, publish: publish,
		refresh: time.Minute, patience: 5 * time.Second, news: wait.NewBell(),
	}
}

// SetIDs gives the sorted IDs that vendors list. A change is a reason to look again.
func (w *Watcher) SetIDs(ids []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(ids, w.ids) {
		w.ids = ids
		w.news.Ring()
	}
}

// SetVendorAway says whether a vendor's plugin is down. That is when hardware is changed, and when
// its devices are offered on trust, so the facts are read at once and then often.
func (w *Watcher) SetVendorAway(away bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if away != w.vendorAway {
		w.vendorAway = away
		w.news.Ring()
	}
}

func (w *Watcher) interval() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.vendorAway {
		return w.patience
	}
	return w.refresh
}

type answer struct {
	Inventory
	err error
}

// Run works until ctx ends. A call into NVML cannot be interrupted, so one that hangs is left behind.
func (w *Watcher) Run(ctx context.Context) {
	nvidia := Inventory{Partial: true}
	var asking chan answer // nil unless a call is under way
	var lastErr error
	var outdated bool
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.news:
			if outdated = true; asking == nil {
				timer.Reset(0)
			}
		case <-timer.C:
			if asking != nil {
				w.log.Warn("NVML does not answer, so GPU facts stay as they are; check the driver with nvidia-smi", "after", w.patience)
				break
			}
			answers := make(chan answer, 1)
			asking, outdated = answers, false
			go func() {
				inventory, err := w.nvml()
				answers <- answer{inventory, err}
			}()
			timer.Reset(w.patience)
			continue
		case a := <-asking:
			asking = nil
			w.report(a, lastErr, nvidia.ByID == nil)
			lastErr = a.err
			next := w.interval()
			switch {
			case a.err == nil:
				nvidia = keepKnown(a.Inventory, nvidia)
			case errors.Is(a.err, errNoLibrary):
				nvidia.Partial = false
			default: // what was known stays: a driver's hiccup must not withdraw any offer
				next = w.patience
			}
			if outdated {
				next = 0
			}
			timer.Reset(next)
		}
		w.mu.Lock()
		ids := w.ids
		w.mu.Unlock()
		w.publish(withSysfs(nvidia, w.sysfs, ids))
	}
}

func (w *Watcher) report(a answer, lastErr error, first bool) {
	switch {
	case a.err == nil && (first || lastErr != nil):
		w.log.Info("read GPU facts from NVML", "cards", len(a.Cards))
	case a.err == nil || lastErr != nil && lastErr.Error() == a.err.Error():
	case errors.Is(a.err, errNoLibrary):
		w.log.Info("running without NVML; only NVIDIA's facts need it", "reason", a.err)
	default:
		w.log.Warn("cannot read GPU facts, so they stay as they are; check the driver with nvidia-smi", "error", a.err)
	}
}

// keepKnown fills in what NVML reported before but not now. Whole devices are carried over only
// from a partial answer, since otherwise they have really gone.
func keepKnown(now, before Inventory) Inventory {
	for id, old := range before.ByID {
		if f, ok := now.ByID[id]; ok {
			f.MemoryMiB, f.Product = cmp.Or(f.MemoryMiB, old.MemoryMiB), cmp.Or(f.Product, old.Product)
			f.PCIModel, f.PCIAddress = cmp.Or(f.PCIModel, old.PCIModel), cmp.Or(f.PCIAddress, old.PCIAddress)
			now.ByID[id] = f
		} else if now.Partial {
			now.ByID[id] = old
		}
	}
	for _, old := range before.Cards {
		if i := slices.IndexFunc(now.Cards, func(c Card) bool { return c.UUID == old.UUID }); i >= 0 {
			now.Cards[i].Name, now.Cards[i].Memory = cmp.Or(now.Cards[i].Name, old.Name), cmp.Or(now.Cards[i].Memory, old.Memory)
		} else if now.Partial {
			now.Cards = append(now.Cards, old)
		}
	}
	slices.SortFunc(now.Cards, func(a, b Card) int { return cmp.Compare(a.Index, b.Index) })
	return now
}

// withSysfs adds the devices that NVML does not know. Their cards are numbered after NVIDIA's.
func withSysfs(nvidia Inventory, root string, ids []string) Inventory {
	all := Inventory{ByID: map[string]rename.Facts{}, Cards: slices.Clone(nvidia.Cards), Partial: nvidia.Partial, IDs: ids}
	maps.Copy(all.ByID, nvidia.ByID)
	counted, others := map[string]bool{}, map[string]Card{}
	for _, f := range nvidia.ByID {
		counted[f.PCIAddress] = true
	}
	for _, id := range ids {
		if f, card, ok := readSysfs(root, id); ok {
			if all.ByID[id] = f; card != nil && !counted[f.PCIAddress] {
				others[f.PCIAddress] = *card
			}
		}
	}
	for _, address := range slices.Sorted(maps.Keys(others)) {
		card := others[address]
		if n := len(all.Cards); n > 0 {
			card.Index = all.Cards[n-1].Index + 1
		}
		all.Cards = append(all.Cards, card)
	}
	return all
}
