package describe

import (
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

// AddUsage puts each card's figures on the first of its devices.
func AddUsage(r *status.Report, measured usage.Report) {
	byDevice := map[device.Ref]*status.CardUsage{}
	for i, c := range measured.Cards {
		byDevice[device.Ref{Resource: c.Resource, ID: c.ID}] = &measured.Cards[i]
	}
	for i, d := range r.Devices {
		r.Devices[i].Usage = byDevice[device.Ref{Resource: d.Resource, ID: d.ID}]
	}
	r.Kills = measured.Kills
}
