// Package overview is the command status. It describes a fleet from its Nodes, which name no pod.
// For a single node it also asks the proxy.
package overview

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// Report is the output of status -o json. Its keys are part of the product's interface.
type Report struct {
	Nodes []Node `json:"nodes"`
	// Totals cover the nodes that take pods and whose summary is current, without the names that are moving there.
	Totals []Load `json:"totals"`
	// Attention has a sentence for each install that selects no node, or that taints may keep off all the GPU nodes.
	Attention []string `json:"attention"`
}

// Node is one node. Its figures describe the past if the summary is stale.
type Node struct {
	Name    string      `json:"name"`
	Summary nodes.State `json:"summary"`
	Proxy   string      `json:"proxy,omitempty"`
	// Unschedulable is set if the node takes no new pod, as after kubectl drain.
	Unschedulable bool `json:"unschedulable,omitempty"`
	// Reservation is set while it is kept for a waiting pod, or has what is left of that.
	Reservation *Reservation `json:"reservation,omitempty"`
	// NoGPU is set if the proxy is idle, because the node has none for its plugins.
	NoGPU bool `json:"noGPU,omitempty"`
	// ConfigRevision names the config that the proxy runs, and ConfigMapRevision the one in its ConfigMap.
	// OlderConfig is set if both are known, and differ.
	ConfigRevision    string `json:"configRevision,omitempty"`
	ConfigMapRevision string `json:"configMapRevision,omitempty"`
	OlderConfig       bool   `json:"olderConfig,omitempty"`
	// Cordon has the entries of the annotation.
	Cordon    []string       `json:"cordon,omitempty"`
	Resources []Load         `json:"resources"`
	Cards     []summary.Card `json:"cards"`
	// Attention has a sentence for each thing that an admin should know.
	Attention []string `json:"attention"`
	// Live is the proxy's own status -o json, if one node was asked for and its proxy could be reached.
	Live json.RawMessage `json:"live,omitempty"`
}

// Load is the use of one name.
type Load struct {
	Name string `json:"name"`
	// Via is dra, moving, or left out. A total has it only if all its nodes do.
	Via string `json:"via,omitempty"`
	// Retired is set if only its running pods still have the name.
	Retired bool  `json:"retired,omitempty"`
	Slots   int64 `json:"slots"`
	Used    int64 `json:"used"`
	Free    int64 `json:"free"`
	// LargestMiB is the most memory that a container can still book on one card. It is left out
	// for a name that books none.
	LargestMiB *int64 `json:"largestMiB,omitempty"`
}

// NewReport returns a report whose lists are empty rather than nil, for those who read the JSON.
func NewReport() *Report { return &Report{Nodes: []Node{}, Totals: []Load{}, Attention: []string{}} }

// Add appends a node.
func (r *Report) Add(n nodes.Node) {
	node := Node{
		Name:              n.Name,
		Summary:           n.State,
		Proxy:             n.Summary.Proxy,
		Unschedulable:     n.Unschedulable != "",
		Reservation:       reservationOf(n.Reservation, time.Now()),
		NoGPU:             n.NoGPU(),
		ConfigRevision:    n.Summary.ConfigRevision,
		ConfigMapRevision: n.ConfigMapRevision,
		OlderConfig:       n.RunsOlderConfig(),
		Cordon:            n.Cordon,
		Resources:         []Load{},
		Cards:             n.Summary.Cards,
		Attention:         attention(n),
	}
	node.Attention = append(node.Attention, node.Reservation.attention()...)
	if node.Cards == nil {
		node.Cards = []summary.Card{}
	}
	counts := n.State == nodes.Current && !node.Unschedulable
	for _, card := range node.Cards {
		for _, o := range card.Offers {
			node.Resources = add(node.Resources, loadOf(o))
			if counts && o.Via != summary.ViaMoving {
				r.Totals = add(r.Totals, loadOf(o))
			}
		}
	}
	r.Nodes = append(r.Nodes, node)
}

func loadOf(o summary.Offer) Load {
	load := Load{
		Name:    o.Name,
		Via:     o.Via,
		Retired: o.Kind == summary.Retired,
		Slots:   int64(o.Slots),
		Used:    int64(o.Used),
		Free:    int64(o.Free),
	}
	if o.UnitMiB > 0 {
		load.LargestMiB = new(int64(min(o.Free, cmp.Or(o.MaxPerContainer, o.Free))) * o.UnitMiB)
	}
	return load
}

// add keeps the loads sorted by name.
func add(loads []Load, more Load) []Load {
	i, found := slices.BinarySearchFunc(loads, more.Name, func(l Load, name string) int { return cmp.Compare(l.Name, name) })
	if !found {
		return slices.Insert(loads, i, more)
	}
	l := &loads[i]
	l.Slots += more.Slots
	l.Used += more.Used
	l.Free += more.Free
	l.Via = commonVia(*l, more)
	l.Retired = l.Retired && more.Retired
	if l.LargestMiB == nil || (more.LargestMiB != nil && *more.LargestMiB > *l.LargestMiB) {
		l.LargestMiB = more.LargestMiB
	}
	return loads
}

// commonVia is moving if either is. A retired name has no front end.
func commonVia(a, b Load) string {
	switch {
	case a.Retired || b.Via == summary.ViaMoving:
		return b.Via
	case b.Retired || a.Via == summary.ViaMoving || a.Via == b.Via:
		return a.Via
	}
	return ""
}
