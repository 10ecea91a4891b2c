package describe

import (
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/usage"
)

// AddUsage puts each card's figures on the first of its devices.
func AddUsage(r *status.Report, measured usage.Report) {
	byDevice := map[[2]string]*status.CardUsage{}
	for i, c := range measured.Cards {
		byDevice[[2]string{c.Resource, c.ID}] = &measured.Cards[i]
	}
	for i, d := range r.Devices {
		r.Devices[i].Usage = byDevice[[2]string{d.Resource, d.ID}]
	}
	r.Kills = measured.Kills
}
