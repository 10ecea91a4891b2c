package reservation

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
)

// WarningAnnotation has a pod's [IdleWarning] as JSON. An Event alone would not do, since it is gone after an hour.
const WarningAnnotation = api.Prefix + "idle-warning"

// IdleWarning records that a pod was told that it can be evicted.
type IdleWarning struct {
	Version int `json:"version"`
	// UID is the pod's. With another, the annotation was copied.
	UID types.UID `json:"uid"`
	// IdleSince says which spell of idleness it is about. A later one needs a warning of its own.
	IdleSince time.Time `json:"idleSince"`
	At        time.Time `json:"at"`
}

// WarnedAt returns when the pod was warned about that spell of idleness, or the zero time if the text does not show it.
func WarnedAt(text string, pod types.UID, idleSince time.Time) time.Time {
	var w IdleWarning
	if json.Unmarshal([]byte(text), &w) != nil || w.Version != Version || w.UID != pod || !w.IdleSince.Equal(idleSince) {
		return time.Time{}
	}
	return w.At
}

// Text returns the value of the annotation.
func (w IdleWarning) Text() string { return encode(w) }
