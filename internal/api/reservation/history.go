package reservation

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
)

// HistoryAnnotation has a Node's [History] as JSON.
const HistoryAnnotation = api.Prefix + "evictions"

// History has the plans that have evicted pods from a node lately. By it a new leader keeps to
// the cap on evictions, and knows the replacements of evicted pods.
type History struct {
	Version int     `json:"version"`
	Plans   []Ended `json:"plans"`
}

// Ended is a plan that is over, with or without success.
type Ended struct {
	For types.UID `json:"for"`
	At  time.Time `json:"at"`
	// Evicted counts the victims that have gone, and Owners has their controllers, except where a move has succeeded.
	Evicted int         `json:"evicted"`
	Owners  []types.UID `json:"owners,omitempty"`
}

// ParseHistory returns no plan for a text that is damaged.
func ParseHistory(text string) []Ended {
	var h History
	if json.Unmarshal([]byte(text), &h) != nil {
		return nil
	}
	return h.Plans
}

// HistoryText returns the value of the annotation.
func HistoryText(plans []Ended) string { return encode(History{Version: Version, Plans: plans}) }
