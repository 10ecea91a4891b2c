package containerenv

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
)

// The variable SHARE_PROXY_LIMIT is a stored format, since the kubelet keeps it in its checkpoint.
// After its version it has the percentage and the method: "v1:400:nvidia".
const limitVersion = "v1:"

// Limit is what a grant records of its memory limit. The zero value is no limit.
type Limit struct {
	// Percent is of the booking.
	Percent int         `json:"percent"`
	Method  LimitMethod `json:"method"`
}

// LimitMethod is the way in which a limit is meant to be held. Its text is stored.
type LimitMethod string

// The methods.
const (
	LimitByNVIDIA LimitMethod = "nvidia" // the hook of NVIDIA's toolkit sets it on the container
	LimitByDmem   LimitMethod = "dmem"   // the proxy sets it on the pod's cgroup
	LimitByKill   LimitMethod = "kill"   // the driver is not told of it
)

// LimitOf returns the limit that an offer gives on one of the vendors' devices. DriverLimits is
// set if that device's driver can hold one.
func LimitOf(o *config.Offer, id string, driverLimits bool) Limit {
	switch {
	case o.MemoryLimitPercent == 0:
		return Limit{}
	case !driverLimits:
		return Limit{Percent: o.MemoryLimitPercent, Method: LimitByKill}
	case device.IsNVIDIA(id):
		return Limit{Percent: o.MemoryLimitPercent, Method: LimitByNVIDIA}
	}
	return Limit{Percent: o.MemoryLimitPercent, Method: LimitByDmem}
}

// KiB returns the limit of one slot that books bookedKiB.
func (l Limit) KiB(bookedKiB int64) int64 { return bookedKiB * int64(l.Percent) / 100 }

// String returns the variable's value.
func (l Limit) String() string { return fmt.Sprintf("%s%d:%s", limitVersion, l.Percent, l.Method) }

// ParseLimit returns no limit for a value that it does not know.
func ParseLimit(value string) Limit {
	text, ok := strings.CutPrefix(value, limitVersion)
	digits, method, _ := strings.Cut(text, ":")
	percent, err := strconv.ParseUint(digits, 10, 31)
	if !ok || err != nil || percent < 100 {
		return Limit{}
	}
	return Limit{Percent: int(percent), Method: LimitMethod(method)}
}

// addLimit adds the record of a grant's limit, and NVIDIA's variables where they can work.
func addLimit(env map[string]string, parts []Part) {
	first := slices.IndexFunc(parts, func(p Part) bool { return p.Limit.Percent > 0 })
	if first < 0 {
		return
	}
	limit := parts[first].Limit
	if slices.ContainsFunc(parts, func(p Part) bool { return p.Limit.Percent > 0 && p.Limit.Method != limit.Method }) {
		limit.Method = LimitByKill
	}
	if limit.Method == LimitByNVIDIA {
		if mib, fits := nvidiaLimitMiB(parts); fits {
			// Without a request the soft limit would equal the hard one, and stay on the parent cgroups for good.
			env[api.EnvNVIDIARequest] = "0"
			env[api.EnvNVIDIALimit] = strconv.FormatInt(mib, 10)
		} else {
			limit.Method = LimitByKill
		}
	}
	env[api.EnvLimit] = limit.String()
}

// nvidiaLimitMiB returns the largest limit of the parts, since the hook sets one value on all of a container's cards.
// It reports false if the hook would fail the container: on a card that is smaller than that, or has no limit to hold.
func nvidiaLimitMiB(parts []Part) (mib int64, fits bool) {
	for _, p := range parts {
		slotKiB := cmp.Or(slotMiB(p.Offer)<<10, p.ShareKiB())
		mib = max(mib, min(p.Slots*p.Limit.KiB(slotKiB)>>10, p.cardMiB()))
	}
	return mib, !slices.ContainsFunc(parts, func(p Part) bool { return p.cardMiB() < mib || p.Limit.Percent == 0 })
}

// cardMiB is the real size if that is known.
func (p Part) cardMiB() int64 { return cmp.Or(p.DetectedMiB, p.SizeMiB) }
