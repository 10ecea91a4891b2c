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
	card device.DriverID
	id   string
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

// regions has a client's bytes in each region of memory, such as "vram" or "gtt".
type regions = map[string]int64

// clientMemory is what fdinfo says of a client's memory.
type clientMemory struct {
	resident, shared, purgeable regions
	// legacy is what older kernels give in place of resident.
	legacy regions
}

// parseFDInfo reports false if the text names no client, as before Linux 5.19.
func parseFDInfo(text string, isIntegrated func(card device.DriverID) bool) (c client, ok bool) {
	c.engines = map[string]engine{}
	memory := clientMemory{resident: regions{}, shared: regions{}, purgeable: regions{}, legacy: regions{}}
	for line := range strings.SplitSeq(text, "\n") {
		key, value, _ := strings.Cut(line, ":")
		key, isDRM := strings.CutPrefix(key, "drm-")
		if !isDRM {
			continue
		}
		value = strings.TrimSpace(value)
		kind, region, _ := strings.Cut(key, "-")
		n, isNumber := parseAmount(value)
		switch {
		case key == "pdev":
			address, _ := device.PCIAddress(value)
			c.card = device.DriverID(address)
		case key == "client-id":
			c.id = value
		case !isNumber:
		case kind == "resident":
			memory.resident[region] = n
		case kind == "memory":
			memory.legacy[region] = n
		case kind == "shared":
			memory.shared[region] = n
		case kind == "purgeable":
			memory.purgeable[region] = n
		default:
			c.setCounter(key, n)
		}
	}
	isAPU := c.card != "" && isIntegrated(c.card)
	c.addMemory(memory, isAPU)
	return c, c.card != "" && c.id != ""
}

// addMemory adds up the regions that count as the card's.
func (c *client) addMemory(memory clientMemory, isAPU bool) {
	resident := memory.resident
	if len(resident) == 0 {
		resident = memory.legacy
	}
	for _, region := range cardRegions(resident, isAPU) {
		// The driver takes purgeable buffers back as soon as another program needs the room.
		bytes := max(0, resident[region]-memory.purgeable[region])
		if bytes > maxBytes-c.bytes {
			continue
		}
		sharedBytes, told := memory.shared[region]
		if !told { // any of it may be shared
			sharedBytes = bytes
		}
		c.bytes += bytes
		c.sharedBytes += min(bytes, sharedBytes)
		c.hasMemory = true
	}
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

// engineCounters has "engine-capacity-" before "engine-", because the first prefix that matches counts.
var engineCounters = []struct {
	prefix string
	set    func(e *engine, n int64)
}{
	{prefix: "engine-capacity-", set: func(e *engine, n int64) { e.capacity = n }},
	{prefix: "engine-", set: func(e *engine, n int64) { e.ns = n }},
	{prefix: "cycles-", set: func(e *engine, n int64) { e.cycles = n }},
	{prefix: "total-cycles-", set: func(e *engine, n int64) { e.totalCycles = n }},
}

// setCounter ignores a key that is no counter of an engine.
func (c *client) setCounter(key string, n int64) {
	for _, counter := range engineCounters {
		name, matches := strings.CutPrefix(key, counter.prefix)
		if matches {
			e := c.engines[name]
			counter.set(&e, n)
			c.engines[name] = e
			return
		}
	}
}

// cardRegions returns the regions that are the card's own memory. Intel's integrated GPUs have none, and
// then all that it uses of the machine's memory counts. On an AMD APU, GTT counts beside its small VRAM.
func cardRegions(all regions, isAPU bool) []string {
	var own, others []string
	for region := range all {
		if strings.HasPrefix(region, "vram") || strings.HasPrefix(region, "local") || (isAPU && region == "gtt") {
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
		spent := now.ns - was.ns
		span := int64(elapsed)
		if now.totalCycles > 0 {
			spent = now.cycles - was.cycles
			span = now.totalCycles - was.totalCycles
		}
		if spent > 0 {
			most = max(most, float64(spent)/float64(max(span, 1))/float64(max(now.capacity, 1)))
		}
	}
	return int(math.Ceil(100 * min(most, 1)))
}
