// Package containerenv makes the variables that tell a container what it was granted.
package containerenv

import (
	"cmp"
	"maps"
	"math"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
)

// Part is what a container has of one card.
type Part struct {
	Offer *config.Offer
	// It has Slots of the Total into which the offer divides the card.
	Slots, Total int64
	// SizeMiB is the size that the rule goes by, and DetectedMiB the real one. Either may be 0.
	SizeMiB, DetectedMiB int64
	// Limit is that of the grant, which for a claim that is prepared again can differ from the offer's.
	Limit Limit
}

// For returns the variables for a grant of at least one part.
func For(parts []Part) map[string]string {
	first := parts[0].Offer
	env := map[string]string{api.EnvResource: first.Name}
	for _, part := range parts {
		maps.Copy(env, part.Offer.Env)
	}
	if len(env) > 1 {
		fillPlaceholders(env, parts)
	}
	if slotMiB(first) > 0 {
		env[api.EnvMemoryMiB], _ = memoryOf(parts, 0)
	}
	if first.ReplicaMemoryMiB > 0 {
		env[api.EnvSliceMiB] = strconv.FormatInt(first.ReplicaMemoryMiB, 10)
	}
	addLimit(env, parts)
	return env
}

func fillPlaceholders(env map[string]string, parts []Part) {
	var overheadMiB int64
	for _, part := range parts {
		overheadMiB = max(overheadMiB, part.Offer.MemoryOverheadMiB)
	}
	mib, fraction := memoryOf(parts, overheadMiB)
	fill := strings.NewReplacer(api.PlaceholderMemoryMiB, mib, api.PlaceholderMemoryFraction, fraction)
	for name, value := range env {
		env[name] = fill.Replace(value)
	}
}

func slotMiB(o *config.Offer) int64 { return cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB) }

// memoryOf returns the container's memory on a card, less an overhead: what it booked, or else its slots' even share.
// Frameworks apply one cap to every card, so with several it is the least. It rounds down, so
// that the shares of a card never add up to more than all of it.
func memoryOf(parts []Part, overheadMiB int64) (mib, fraction string) {
	const scale = 10000
	leastMiB := int64(math.MaxInt64)
	least := int64(scale)
	for _, p := range parts {
		own := cmp.Or(p.Slots*slotMiB(p.Offer), p.SizeMiB*p.Slots/p.Total)
		own = max(own-overheadMiB, min(own, 1))
		// A framework takes its fraction of the real size, whatever deviceMemory says.
		if size := p.cardMiB(); size > 0 {
			leastMiB = min(leastMiB, own)
			least = min(least, scale*own/size)
		} else {
			least = min(least, scale*p.Slots/p.Total)
		}
	}
	return strconv.FormatInt(leastMiB, 10), strconv.FormatFloat(float64(max(least, 1))/scale, 'f', -1, 64)
}
