package replicas

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/util/names"
)

// env returns the variables that tell a container about its grant.
func (p *Plan) env(parts []part) map[string]string {
	var env map[string]string
	var wholeCards []string
	for _, part := range parts {
		if p.devices[part.device].Rule < 0 {
			continue
		}
		if env == nil {
			env = map[string]string{names.EnvResource: part.offer.Name}
		}
		for name, value := range part.offer.Env {
			env[name] = value
		}
		id := p.devices[part.device].ID
		if _, isShare := names.Card(id); isShare && part.offer.Exclusive() && p.sharesOffered(part.device) == 1 {
			wholeCards = append(wholeCards, id)
		}
	}
	if wholeCards != nil {
		env[names.EnvWholeCards] = strings.Join(wholeCards, ",")
	}
	if len(env) <= 1 && parts[0].offer.MemoryUnitMiB == 0 {
		return env
	}
	mib, fraction := p.memoryOf(parts)
	fill := strings.NewReplacer(names.MemoryMiB, mib, names.MemoryFraction, fraction)
	for name, value := range env {
		env[name] = fill.Replace(value)
	}
	if parts[0].offer.MemoryUnitMiB > 0 {
		env[names.EnvMemoryMiB] = mib
	}
	return env
}

// memoryOf returns the container's memory on a device: what it booked, or else its slots' even share.
// Frameworks apply one cap to every device, so with several it is the least. It rounds down, so
// that the shares of a device never add up to more than all of it.
func (p *Plan) memoryOf(parts []part) (mib, fraction string) {
	const scale = 10000
	leastMiB, least := int64(math.MaxInt64), int64(scale)
	for _, part := range parts {
		d, slots, total := &p.devices[part.device], int64(p.slotsOnCard(part, parts)), int64(part.offer.Replicas*p.sharesOffered(part.device))
		own := d.SizeMiB * slots / total
		if unit := part.offer.MemoryUnitMiB; unit > 0 {
			own = slots * unit
		}
		// A framework takes its fraction of the real size, whatever deviceMemory says.
		if size := cmp.Or(d.Facts.MemoryMiB, d.SizeMiB); size > 0 {
			leastMiB, least = min(leastMiB, own), min(least, scale*own/size)
		} else {
			least = min(least, scale*slots/total)
		}
	}
	return strconv.FormatInt(leastMiB, 10), strconv.FormatFloat(float64(max(least, 1))/scale, 'f', -1, 64)
}
