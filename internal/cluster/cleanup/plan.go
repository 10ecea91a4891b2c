package cleanup

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// plan is what one round does to a Node.
type plan struct {
	labels, annotations, counters []string
	// forgotten are the proxy's names that have a capacity of 0.
	forgotten []string
	// remembered are those that the kubelet still counts, and would write back at once.
	remembered []string
	// served are those with allocatable devices. With the proxy gone, another plugin has them.
	served []string
	// unsettled would be served, but may only be the last counts of a proxy that was killed a moment ago.
	unsettled []string
	// untaints is set if the Node has a reservation's taint that is to go.
	untaints bool
	// notReady is set if the kubelet is away, and so corrects no count.
	notReady bool
	// unclaimed have nothing allocatable, and nothing shows whose they are.
	unclaimed []string
}

// planFor takes the proxy's names from its last summary and from the options. Settled says
// that the kubelet has had time to correct the counts.
func (o Options) planFor(node *corev1.Node, settled bool) (p plan) {
	n := nodes.Read(node)
	ours := slices.Concat(o.Resources, n.Summary.Names())
	// A proxy that has stopped cleanly has set its counts to 0 itself.
	settled = n.Ready && (settled || (n.Summary.Stopped && o.Timeout == 0))
	p.notReady = !n.Ready
	listed := maps.Clone(n.Capacity)
	maps.Copy(listed, n.Allocatable)
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		switch {
		case slices.Contains(o.Keep, name):
		case name == api.VRAMCounter || strings.HasPrefix(name, api.DeviceCounterPrefix):
			p.counters = append(p.counters, name)
		case !slices.Contains(ours, name) && !strings.HasPrefix(name, api.Prefix):
			if n.Allocatable[name] == 0 {
				p.unclaimed = append(p.unclaimed, name)
			}
		case n.Allocatable[name] > 0 && !settled:
			p.unsettled = append(p.unsettled, name)
		case n.Allocatable[name] > 0:
			p.served = append(p.served, name)
		case n.Capacity[name] > 0:
			p.remembered = append(p.remembered, name)
		default:
			p.forgotten = append(p.forgotten, name)
		}
	}
	p.untaints = o.untaints(node)
	kept := func(key string) bool {
		switch key {
		case summary.Annotation: // it goes last, so that a later run still knows the names
			return slices.Contains(o.Keep, key) || !p.last()
		case reservation.Annotation:
			return o.keepsReservation()
		}
		return slices.Contains(o.Keep, key)
	}
	p.labels = slices.DeleteFunc(nodes.Keys(node.Labels), kept)
	p.annotations = slices.DeleteFunc(nodes.Keys(node.Annotations), kept)
	return p
}

// last reports whether the Node needs no further round. A name that is removed needs one, since
// the kubelet may write it back.
func (p plan) last() bool { return len(p.forgotten)+len(p.remembered)+len(p.unsettled) == 0 }

func (p plan) removes() bool {
	return p.untaints || len(p.labels)+len(p.annotations)+len(p.counters)+len(p.forgotten) > 0
}
