package replicas

import (
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
)

// env returns the variables that tell a container about its grant, or nil if all its devices pass through.
func (p *Plan) env(parts []part) map[string]string {
	if !slices.ContainsFunc(parts, func(part part) bool { return p.devices[part.device].Rule >= 0 }) {
		return nil
	}
	var granted []containerenv.Part
	var wholeCards []string
	shareKiB := map[string]int64{}
	for _, part := range parts {
		d := &p.devices[part.device]
		shares := p.sharesOffered(part.device)
		granted = append(granted, containerenv.Part{
			Offer:       part.offer,
			Slots:       int64(p.slotsOnCard(part, parts)),
			Total:       int64(part.offer.Replicas * shares),
			SizeMiB:     d.SizeMiB,
			DetectedMiB: d.Facts.MemoryMiB,
			Limit:       containerenv.LimitOf(part.offer, d.ID, d.Facts.DriverLimits),
		})
		kib := granted[len(granted)-1].ShareKiB()
		if part.offer.ReplicaMemoryMiB > 0 && len(parts) > 1 { // the variable for slices has room for one size only
			kib = part.offer.ReplicaMemoryMiB << 10
		}
		if part.offer.MemoryUnitMiB == 0 {
			for index := range part.slots {
				shareKiB[slotID(d.ID, index)] = kib
			}
		}
		if _, isShare := device.CardID(d.ID); isShare && d.Rule >= 0 && part.offer.Exclusive() && shares == 1 {
			wholeCards = append(wholeCards, d.ID)
		}
	}
	env := containerenv.For(granted)
	if text := containerenv.FormatShares(shareKiB); text != "" {
		env[api.EnvShareKiB] = text
	}
	if parts[0].isPacked() {
		env[api.EnvCard] = containerenv.FormatCard(p.devices[parts[0].device].ID)
	}
	if wholeCards != nil {
		env[api.EnvWholeCards] = strings.Join(wholeCards, ",")
	}
	return env
}
