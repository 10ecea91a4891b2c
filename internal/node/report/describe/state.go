package describe

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Request is what a command asks of a running proxy.
type Request struct {
	// Inputs asks for more than the report. They name every held slot, so they can be large.
	Inputs bool
}

// State is what a running proxy tells the commands in its own container.
type State struct {
	Report status.Report
	// The inputs of its plan, to try another config on. They are left out unless they were asked for.
	Labels      map[string]string
	CannotKill  string
	Assignments []rename.Assignment
	Holds       []replicas.Hold
	Claims      map[string]pool.Claim
	// Claimed are the published devices that those have.
	Claimed []pool.Device
}

// Capture describes a running proxy.
func Capture(snap core.Snapshot, req Request) State {
	s := State{Report: Report(snap.Plan, snap.Pool)}
	s.Report.HoldsUnknown = !snap.HoldsKnown
	s.Report.AddProblems(snap.Problems...)
	s.Report.Notes = append(s.Report.Notes, Unmatched(snap.Config.Rules, snap.Labels, snap.Devices)...)
	s.Report.Notes = append(s.Report.Notes, StallNotes(snap.Devices)...)
	if req.Inputs {
		s.addInputs(snap)
	}
	return s
}

func (s *State) addInputs(snap core.Snapshot) {
	s.Labels = snap.Labels
	s.CannotKill = snap.CannotKill
	s.Claims = snap.Pool.Claims
	claimed := snap.Pool.Claimed()
	s.Claimed = slices.DeleteFunc(snap.Published.All(), func(d pool.Device) bool { return !claimed.Has(d.Name) })
	seen := sets.New[replicas.Hold]()
	for _, d := range snap.Plan.Occupancy() {
		s.Assignments = append(s.Assignments, d.Assignment)
		for _, h := range d.Holds {
			slot := replicas.Hold{Name: h.Name, ID: h.ID, Card: h.Card}
			if !seen.Has(slot) {
				seen.Insert(slot)
				s.Holds = append(s.Holds, h)
			}
		}
	}
}
