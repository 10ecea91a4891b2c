package facts

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
)

// Watcher keeps an inventory up to date.
type Watcher struct {
	log     *slog.Logger
	sysfs   string
	cgroups cgroup.Tree
	nvml    func() (Inventory, error)
	publish func(Inventory)
	// refresh is the usual time between reads.
	refresh time.Duration
	// patience is how long a read may take. It is also the time between reads after a failure, and while a vendor is away.
	patience time.Duration

	mu         sync.Mutex
	ids        []string
	vendorAway bool
	news       wait.Bell
}

// NewWatcher returns a watcher that hands each new inventory to publish.
func NewWatcher(log *slog.Logger, cgroups cgroup.Tree, publish func(Inventory)) *Watcher {
	return &Watcher{
		log:      log,
		sysfs:    "/sys",
		cgroups:  cgroups,
		nvml:     func() (Inventory, error) { return ReadNVML(cgroups) },
		publish:  publish,
		refresh:  time.Minute,
		patience: 5 * time.Second,
		news:     wait.NewBell(),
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

// SetVendorAway says whether a vendor's plugin is down. Hardware is often changed at such a time, and the
// plugin cannot report it, so the facts are read at once and then often.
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

// answer is the outcome of one read of NVML.
type answer struct {
	Inventory
	err error
}

// Run works until ctx ends. A call into NVML cannot be interrupted, so one that hangs is left behind.
func (w *Watcher) Run(ctx context.Context) {
	nvidia := Inventory{Partial: true, Err: errNoAnswer}
	var asking <-chan answer // nil unless a call is under way
	var outdated bool        // there has been news since the last call began
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.news:
			outdated = true
			if asking == nil {
				timer.Reset(0)
			}
		case <-timer.C:
			switch {
			case asking != nil:
				w.log.Warn("NVML does not answer, so GPU facts stay as they are; check the driver with nvidia-smi", "after", w.patience)
				nvidia.Err = errNoAnswer
			case !outdated && w.maySkipRead(nvidia):
				timer.Reset(w.refresh)
			default:
				asking = w.ask()
				outdated = false
				timer.Reset(w.patience)
				continue
			}
		case a := <-asking:
			asking = nil
			w.report(a, nvidia)
			nvidia = nvidia.updatedBy(a)
			timer.Reset(w.pauseAfter(a, outdated))
		}
		all := withSysfs(nvidia, w.sysfs, w.currentIDs())
		addDmem(all.ByID, w.sysfs, w.cgroups)
		w.publish(all)
	}
}

func (w *Watcher) currentIDs() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ids
}

// maySkipRead reports whether a regular read would only wake cards that are powered down.
func (w *Watcher) maySkipRead(nvidia Inventory) bool {
	allKnown := nvidia.Err == nil && !nvidia.Partial
	return allKnown && w.interval() == w.refresh && nvidia.suspended(w.sysfs)
}

// ask reads NVML in the background.
func (w *Watcher) ask() <-chan answer {
	answers := make(chan answer, 1)
	go func() {
		inventory, err := w.nvml()
		answers <- answer{Inventory: inventory, err: err}
	}()
	return answers
}

// pauseAfter returns the time until the next read.
func (w *Watcher) pauseAfter(a answer, outdated bool) time.Duration {
	switch {
	case outdated:
		return 0
	case a.err != nil && !absent(a.err):
		return w.patience
	}
	return w.interval()
}

// updatedBy keeps what was known if the read failed: a driver's hiccup must not withdraw any offer.
func (inv Inventory) updatedBy(a answer) Inventory {
	if a.err == nil {
		return keepKnown(a.Inventory, inv)
	}
	inv.Err = a.err
	if absent(a.err) {
		inv.Partial = false
	}
	return inv
}

// absent reports whether err means that there is no NVML to ask, which is no fault.
func absent(err error) bool { return errors.Is(err, ErrNoLibrary) || errors.Is(err, errNoSupport) }

// report logs an answer whose outcome differs from the one before.
func (w *Watcher) report(a answer, before Inventory) {
	switch {
	case a.err == nil:
		if before.ByID == nil || before.Err != nil {
			w.log.Info("read GPU facts from NVML", "cards", len(a.Cards))
		}
	case before.Err != nil && before.Err.Error() == a.err.Error():
		// The log has this line already. Each read makes a new error value, so only the text shows that.
	case absent(a.err):
		w.log.Info("running without NVML; only NVIDIA's facts need it", "reason", a.err)
	default:
		w.log.Warn("cannot read GPU facts, so they stay as they are", "error", nvmllib.Explain(a.err))
	}
}
