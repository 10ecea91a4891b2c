package billing

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/share-proxy/share-proxy/internal/lib/statefile"
)

const (
	fileName    = "billing.json"
	fileVersion = 1
)

// file is the stored format.
type file struct {
	Version    int                `json:"version"`
	Namespaces map[string]Totals  `json:"namespaces"`
	Holdings   map[string]holding `json:"holdings"`
}

// load returns an empty ledger with its error. No holding counts as held until the books show it again.
func load(path string, now time.Time) (ledger, error) {
	stored, err := statefile.Read[file](path, fileVersion)
	if err == nil {
		err = stored.check()
	}
	if err != nil {
		return ledger{}, fmt.Errorf("the namespaces' counters start again from 0, since %s cannot be read: %w", path, err)
	}
	for key, h := range stored.Holdings {
		h.missedAt = now
		stored.Holdings[key] = h
	}
	return ledger{totals: stored.Namespaces, holdings: stored.Holdings}, nil
}

// check refuses what would make a counter fall, or put anything but a namespace into a label.
func (f file) check() error {
	for namespace, t := range f.Namespaces {
		if validation.IsDNS1123Label(namespace) != nil || min(t.CardSeconds, t.BookedByteSeconds, t.UsedByteSeconds) < 0 {
			return fmt.Errorf("it has impossible totals for %.70q", namespace)
		}
	}
	for key, h := range f.Holdings {
		if validation.IsDNS1123Label(h.Namespace) != nil || min(h.Cards, h.BookedBytes) < 0 || h.CountedTo.IsZero() {
			return fmt.Errorf("it has the impossible holding %.100q", key)
		}
	}
	return nil
}

func save(path string, l ledger) error {
	err := statefile.Write(path, file{Version: fileVersion, Namespaces: l.totals, Holdings: l.holdings})
	if err != nil {
		return fmt.Errorf("cannot save the namespaces' counters, so their metrics stand still until it works again: %w; "+
			"mount a writable directory of the node as --state-dir", err)
	}
	return nil
}
