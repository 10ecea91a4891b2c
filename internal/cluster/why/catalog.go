package why

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/device"
)

// catalog has the names of the whole fleet, to find the mistakes that no node can make up for.
type catalog map[string]listing

type listing struct {
	// ours is set if a summary has the name, or a node with a proxy and no usable summary does.
	ours bool
	// most is the largest count of any node, and unitMiB what one books, if that is known.
	most, unitMiB int64
	kind          device.Kind
	// byLimit is set if some node takes it as a resource limit, which DRA does not for memory.
	byLimit bool
}

func catalogOf(hosts []host) catalog {
	c := catalog{}
	note := func(name string, more listing) {
		l := c[name]
		c[name] = listing{
			ours:    l.ours || more.ours,
			most:    max(l.most, more.most),
			unitMiB: cmp.Or(l.unitMiB, more.unitMiB),
			kind:    cmp.Or(l.kind, more.kind),
			byLimit: l.byLimit || more.byLimit,
		}
	}
	for _, n := range hosts {
		for name, count := range n.Capacity {
			if count > 0 && !n.retires(name) {
				note(name, listing{ours: n.Incomplete() && !strings.HasPrefix(name, api.VRAMCounter), most: count})
			}
		}
		for _, card := range n.Summary.Cards {
			for _, o := range card.Offers {
				if o.Kind != summary.Retired {
					onlyClaims := device.Kind(o.Kind) == device.Memory && cmp.Or(o.MovingTo, o.Via) == summary.ViaDRA
					note(o.Name, listing{ours: true, most: int64(o.Slots), unitMiB: o.UnitMiB, kind: device.Kind(o.Kind), byLimit: !onlyClaims})
				}
			}
		}
	}
	return c
}

func (c catalog) offered() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool { return !c[name].ours })
}

// split parts the asks for share-proxy's names from those for other plugins'.
func (c catalog) split(asks []ask) (ours, others []ask) {
	for _, a := range asks {
		if c[a.name].ours {
			ours = append(ours, a)
		} else {
			others = append(others, a)
		}
	}
	return ours, others
}

// mistake reports what is wrong with the ask itself, if anything, and whether that concerns share-proxy.
func (c catalog) mistake(a ask) (f *Finding, ours bool) {
	const million = 1_000_000 // 1M, the least that can be meant as bytes
	l, known := c[a.name]
	switch {
	case !known:
		return c.unknown(a)
	case !l.ours || a.claim || a.count < million || a.count <= l.most:
		return nil, false
	}
	f = &Finding{
		Cause:    notACount,
		Resource: a.name,
		Message:  fmt.Sprintf("%s is a count, so %s asks for %d of them", a.name, a.written, a.count),
		Fix:      "Write a plain count, such as 1. For a name by memory, divide the amount by the offer's unit.",
	}
	if l.unitMiB > 0 {
		f.Fix = fmt.Sprintf("Write %s: %d, since each books %s.", a.name, divideUp(a.count, l.unitMiB<<20), term.Size(l.unitMiB))
	}
	if l.kind == device.Slices && a.count > l.unitMiB<<20 {
		f.Fix += " Several slices can be on different cards."
	}
	return f, true
}
