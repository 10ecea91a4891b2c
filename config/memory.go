package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
)

// This file reads and checks memoryLimit and memoryOverhead.

// maxLimitPercent lets the smallest booking reach the largest card.
const maxLimitPercent = 100_000_000

func parseLimit(v value) int {
	text, ok := v.Text()
	if !ok {
		return 0
	}
	digits, isPercent := strings.CutSuffix(text, "%")
	percent, err := strconv.Atoi(strings.TrimSpace(digits))
	switch {
	case !isPercent || err != nil || percent > maxLimitPercent:
		v.Failf("%.80q is not valid here; write a whole percentage of the booking, such as 100%% or 400%%", text)
	case percent < 100:
		v.Failf("%s would give a pod less than it has booked; write 100%% or more", text)
	default:
		return percent
	}
	return 0
}

func (r Rule) checkLimit(o Offer, at value) {
	if o.MemoryLimitPercent == 0 {
		return
	}
	if o.MemoryLimitPercent > 100 && o.KillOveruse {
		at.Failf(`"overuse: kill" stops a pod at its booking, so it could never reach a memoryLimit of %d%%; `+
			`write "overuse: reclaim", or lower the limit to 100%%`, o.MemoryLimitPercent)
	}
	for _, name := range []string{api.EnvNVIDIARequest, api.EnvNVIDIALimit} {
		if _, has := o.Env[name]; has {
			at.Failf("env has %s, which memoryLimit sets; remove it from env", name)
		}
	}
	if r.takesOnly("nvidia.com/", ".shared") {
		at.Failf("memoryLimit has no meaning for a vendor's own shares, and NVIDIA's plugin gives those the suffix .shared; " +
			"remove sharing from that plugin's own config, and divide nvidia.com/gpu here")
	}
	if r.takesOnly("nvidia.com/", "") && api.UsesPlaceholder(o.Env, api.PlaceholderMemoryFraction) {
		at.Failf("%v", api.ErrFractionBesideLimit)
	}
}

// takesOnly reports whether each pattern of the rule's from has this prefix and suffix.
func (r Rule) takesOnly(prefix, suffix string) bool {
	isOther := func(from string) bool { return !strings.HasPrefix(from, prefix) || !strings.HasSuffix(from, suffix) }
	return len(r.From) > 0 && !slices.ContainsFunc(r.From, isOther)
}

// checkOverhead leaves to the node a replica whose size depends on the card or on a label.
func (r Rule) checkOverhead(o Offer, at value) {
	if o.MemoryOverheadMiB == 0 {
		return
	}
	leastMiB := cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB)
	if o.Replicas > 0 && o.ReplicasLabel == "" {
		leastMiB = r.DeviceMemoryMiB / int64(o.Replicas)
	}
	if leastMiB > 0 && o.MemoryOverheadMiB >= leastMiB {
		at.Failf("%v", api.OverheadTooLarge(o.MemoryOverheadMiB, leastMiB))
	}
	if !api.UsesPlaceholder(o.Env, api.PlaceholderMemoryMiB) && !api.UsesPlaceholder(o.Env, api.PlaceholderMemoryFraction) {
		at.Warnf("memoryOverhead is taken only off %s and %s, and env uses neither; use one, or remove the key",
			api.PlaceholderMemoryMiB, api.PlaceholderMemoryFraction)
	}
}
