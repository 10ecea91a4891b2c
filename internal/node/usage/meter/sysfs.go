package meter

import (
	"time"

	"github.com/share-proxy/share-proxy/internal/node/hardware/sysfs"
)

// ReadSysfs reads a card without its processes. AMD's driver gives these figures, and Intel's do not.
func ReadSysfs(card sysfs.Card) Reading {
	r := Reading{At: time.Now()}
	memory := card.Memory()
	r.TotalMiB = memory.TotalMiB
	r.UsedMiB = memory.UsedMiB
	r.Integrated = memory.Integrated
	if card.Suspended() {
		r.setLoad(Load{})
	} else if busy, ok := card.Number("gpu_busy_percent"); ok && busy <= 100 {
		r.setLoad(Load{Cores: int(busy)})
	}
	return r
}

// asleep is the reading of a suspended card whose driver is not to be asked.
func asleep() Reading {
	r := Reading{At: time.Now()}
	r.setLoad(Load{})
	return r
}

func (r *Reading) setLoad(l Load) {
	r.Load = &l
	r.Busy = new(l.Cores)
}
