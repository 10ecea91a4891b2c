package facts

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/util/nvmllib"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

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
		log: log, sysfs: "/sys", nvml: ReadNVML, publish: publish,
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
	nvidia := Inventory{Partial: true, Err: errNoAnswer}
	var asking chan answer // nil unless a call is under way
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
				nvidia.Err = errNoAnswer
				break
			}
			// Only the regular read is put off, since it would wake the cards for nothing.
			if !outdated && nvidia.Err == nil && !nvidia.Partial && w.interval() == w.refresh && nvidia.suspended(w.sysfs) {
				timer.Reset(w.refresh)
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
			w.report(a, nvidia.Err, nvidia.ByID == nil)
			nvidia.Err = a.err
			next := w.interval()
			switch {
			case a.err == nil:
				nvidia = keepKnown(a.Inventory, nvidia)
			case absent(a.err):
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

// absent reports whether err means that there is no NVML to ask, which is no fault.
func absent(err error) bool { return errors.Is(err, ErrNoLibrary) || errors.Is(err, errNoSupport) }

func (w *Watcher) report(a answer, lastErr error, first bool) {
	switch {
	case a.err == nil && (first || lastErr != nil):
		w.log.Info("read GPU facts from NVML", "cards", len(a.Cards))
	case a.err == nil || lastErr != nil && lastErr.Error() == a.err.Error():
	case absent(a.err):
		w.log.Info("running without NVML; only NVIDIA's facts need it", "reason", a.err)
	default:
		w.log.Warn("cannot read GPU facts, so they stay as they are", "error", nvmllib.Explain(a.err))
	}
}
