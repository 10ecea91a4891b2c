package core

import (
	"fmt"

	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// CheckUnits refuses a change from p to the assignments next if it alters the memory unit of a name that
// pods hold: a request of 10 would mean one size in a running pod and another in the next.
func CheckUnits(p *replicas.Plan, next []rename.Assignment) error {
	held := map[string]int64{}
	offered := map[string]int64{}
	for _, u := range p.Occupancy() {
		for _, h := range u.Holds {
			held[h.Name] = h.UnitMiB
		}
		for _, o := range u.Offers {
			offered[o.Name] = o.MemoryUnitMiB
		}
	}
	for _, a := range next {
		for _, o := range a.Offers {
			unit, isHeld := held[o.Name]
			if was, ok := offered[o.Name]; isHeld && unit != o.MemoryUnitMiB && (!ok || was != o.MemoryUnitMiB) {
				return fmt.Errorf("rules[%d] changes the memoryUnit of %s, which pods on this node hold; "+
					"offer the new unit under a new name, or let those pods end", a.Rule, o.Name)
			}
		}
	}
	return nil
}
