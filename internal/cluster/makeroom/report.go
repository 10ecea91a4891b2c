package makeroom

import (
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
)

// Report is the output of make-room -o json. Its keys are part of the product's interface.
type Report struct {
	// Pod is namespace/name, and Node the one that it has in the end, if any.
	Pod    string      `json:"pod,omitempty"`
	Node   string      `json:"node,omitempty"`
	DryRun kube.DryRun `json:"dryRun"`
	// Error is set if the command has failed.
	Error    string    `json:"error,omitempty"`
	Plan     *Plan     `json:"plan,omitempty"`
	Obstacle *Obstacle `json:"obstacle,omitempty"`
	// Released has the reservations that the command has removed, or in a dry run, would remove.
	Released []Released `json:"released"`
}

// Released is a reservation that is over.
type Released struct {
	Node    string       `json:"node"`
	Outcome room.Outcome `json:"outcome"`
	Reason  string       `json:"reason"`
}
