package preview

import (
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// This file has what a plan assumes and notes about memory limits.

// describeLimits sets whether a described device's driver can hold a limit. Stated is its key driverLimits, if
// it has that. Otherwise the best case for its kind is assumed, so that a valid config passes.
func (n *Node) describeLimits(d *rename.Device, stated *bool) {
	f := &d.Facts
	switch {
	case stated != nil && *stated:
		f.DriverLimits = true
	case stated != nil:
		f.WhyNoLimit = "the device was described with driverLimits=false; run plan --live on the node for the real cause"
	case isMIG(*d):
		f.WhyNoLimit = "NVIDIA's driver sets no limit on a MIG device"
	case d.Resource == "gpu.intel.com/xe", strings.HasPrefix(d.Resource, "nvidia.com/"), strings.HasPrefix(d.Resource, "amd.com/"):
		f.DriverLimits = true
		n.assumesLimits = true
	case *f != rename.Facts{}: // a real node gives no facts at all for a device that it does not know
		f.WhyNoLimit = fmt.Sprintf("plan assumes that the driver of %s sets no limits; if it does, give the device driverLimits=true", d.Resource)
	}
}

func isMIG(d rename.Device) bool {
	return strings.HasPrefix(d.Resource, "nvidia.com/mig-") || (strings.HasPrefix(d.Resource, "nvidia.com/") && d.Facts.Parent != "")
}

// givenLabelNotes is for labels that the user has given, among which that of memory limits has no effect.
func givenLabelNotes(labels map[string]string) []string {
	if _, given := labels[api.MemoryLimitLabel]; !given {
		return nil
	}
	return []string{"the given label " + api.MemoryLimitLabel + " has no effect, since rules take it from the devices; " +
		"describe those with driverLimits=true or false"}
}

// LimitNotes says what a plan of this node cannot know of the config's limits. The node may have no devices.
func (n Node) LimitNotes(cfg *config.Config) []string {
	const needs = "That needs cgroup v2. NVIDIA needs driver 615, toolkit 1.20.1 and the component memory-limit;\n" +
		"AMD and Intel need the kernel's dmem and the component memory-limit-dmem.\n"
	switch {
	case !hasLimit(cfg) && !slices.ContainsFunc(cfg.Rules, describe.SelectsOnLimitLabel):
	case len(n.Devices) == 0:
		return []string{"a memoryLimit is held by the driver only where the node allows it.\n" + needs +
			"Elsewhere it is held by a kill, or the card is withheld. Use --live, or --device with driverLimits=true or false."}
	case n.assumesLimits:
		return []string{"this plan assumes that the driver can hold a memoryLimit.\n" + needs +
			"To say whether it can, give each device driverLimits=true or false, or use --live."}
	}
	return nil
}

func hasLimit(cfg *config.Config) bool {
	return slices.ContainsFunc(cfg.Rules, func(r config.Rule) bool {
		return slices.ContainsFunc(r.Offers, func(o config.Offer) bool { return o.MemoryLimitPercent > 0 })
	})
}

// killNotes says what a kill needs, since a plan of a described node does not see the proxy's flags and rights.
func killNotes(devices []status.Device) []string {
	for _, d := range devices {
		if slices.ContainsFunc(d.Offers, func(o status.Offer) bool { return o.LimitHeldBy == status.HeldByKill }) {
			return []string{"a kill holds a memoryLimit only if the proxy has the components usage and overuse"}
		}
	}
	return nil
}

// termEffects says what a change of an offer's limit or overuse does to its running pods.
func termEffects(before, after status.Offer) (effects []string) {
	if after.LimitPercent != before.LimitPercent && after.Kind != status.Retired {
		effects = append(effects, "keeps the limit that it was granted, if any; only new pods get the change")
	}
	if after.Overuse != before.Overuse && after.Overuse != "" {
		const effect = `comes under "overuse: %s" at once, and can lose a process while it is over its booking`
		effects = append(effects, fmt.Sprintf(effect, after.Overuse))
	} else if after.Overuse != before.Overuse {
		effects = append(effects, "can no longer lose a process for overuse, so only the driver can hold it to a limit")
	}
	return effects
}
