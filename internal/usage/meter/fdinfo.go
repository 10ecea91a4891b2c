package meter

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
)

// clientID names a DRM client, which is one open of a card. Several descriptors can share it.
type clientID struct {
	// card is a PCI address.
	card, id string
}

// client is what fdinfo says of one. The kernel describes the format in drm-usage-stats.rst.
type client struct {
	clientID
	bytes, sharedBytes int64
	hasMemory          bool
	engines            map[string]engine
}

// engine has the counters of one kind of engine. A driver gives either nanoseconds or cycles.
type engine struct{ ns, cycles, totalCycles, capacity int64 }

// maxBytes is far above any card, and small enough for sums not to overflow.
const maxBytes = 1 << 46

// parseFDInfo reports false if the text names no client, as before Linux 5.19.
func parseFDInfo(text string, isIntegrated func(card string) bool) (c client, ok bool) {
	c.engines = map[string]engine{}
	// These are by region.
	resident, older, shared, purgeable := map[string]int64{}, map[string]int64{}, map[string]int64{}, map[string]int64{}
	for line := range strings.SplitSeq(text, "\n") {
		key, value, _ := strings.Cut(line, ":")
		key, isDRM := strings.CutPrefix(key, "drm-")
		if value = strings.TrimSpace(value); !isDRM {
			continue
		}
		kind, name, _ := strings.Cut(key, "-")
		switch n, isNumber := parseAmount(value); {
		case key == "pdev":
			c.card, _ = device.PCIAddress(value)
		case key == "client-id":
			c.id = value
		case !isNumber:
		case kind == "resident":
			resident[name] = n
		case kind == "memory":
			older[name] = n
		case kind == "shared":
			shared[name] = n
		case kind == "purgeable":
			purgeable[name] = n
		default:
			c.setCounter(key, n)
		}
	}
	if len(resident) == 0 {
		resident = older
	}
	for _, region := range cardRegions(resident, c.card != "" && isIntegrated(c.card)) {
		// The driver takes purgeable buffers back as soon as another program needs the room.
		bytes := max(0, resident[region]-purgeable[region])
		if bytes > maxBytes-c.bytes {
			continue
		}
		sharedBytes, told := shared[region]
		if !told { // any of it may be shared
			sharedBytes = bytes
		}
		c.bytes += bytes
		c.sharedBytes += min(bytes, sharedBytes)
		c.hasMemory = true
	}
	return c, c.card != "" && c.id != ""
}

// parseAmount reads a number with an optional unit.
func parseAmount(value string) (int64, bool) {
	digits, unit, _ := strings.Cut(value, " ")
	n, err := strconv.ParseInt(digits, 10, 64)
	var shift int
	switch strings.TrimSpace(unit) {
	case "", "ns":
	case "KiB":
		shift = 10
	case "MiB":
		shift = 20
	default:
		return 0, false
	}
	return n << shift, err == nil && n >= 0 && n <= math.MaxInt64>>shift
}

func (c *client) setCounter(key string, n int64) {
	set := func(prefix string, field func(*engine) *int64) bool {
		name, ok := strings.CutPrefix(key, prefix)
		if ok {
			e := c.engines[name]
			*field(&e) = n
			c.engines[name] = e
		}
		return ok
	}
	_ = set("engine-capacity-", func(e *engine) *int64 { return &e.capacity }) ||
		set("engine-", func(e *engine) *int64 { return &e.ns }) ||
		set("cycles-", func(e *engine) *int64 { return &e.cycles }) ||
		set("total-cycles-", func(e *engine) *int64 { return &e.totalCycles })
}

// cardRegions returns the regions that are the card's own memory. Intel's integrated GPUs have none, and
// then all that it uses of the machine's memory counts. On an AMD APU, GTT counts beside its small VRAM.
func cardRegions(all map[string]int64, isAPU bool) []string {
	var own, others []string
	for region := range all {
		if strings.HasPrefix(region, "vram") || strings.HasPrefix(region, "local") || isAPU && region == "gtt" {
			own = append(own, region)
		} else {
			others = append(others, region)
		}
	}
	if own == nil {
		return others
	}
	return own
}

// busySince returns how busy the client has kept its busiest kind of engine, in percent. It rounds
// up, so that only a client that did nothing gets 0.
func (c client) busySince(before client, elapsed time.Duration) int {
	most := 0.0
	for name, now := range c.engines {
		was := before.engines[name]
		spent, span := now.ns-was.ns, int64(elapsed)
		if now.totalCycles > 0 {
			spent, span = now.cycles-was.cycles, now.totalCycles-was.totalCycles
		}
		if spent > 0 {
			most = max(most, float64(spent)/float64(max(span, 1))/float64(max(now.capacity, 1)))
		}
	}
	return int(math.Ceil(100 * min(most, 1)))
}
