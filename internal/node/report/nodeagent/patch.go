package nodeagent

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// changes sets keys, or removes those that are nil.
type changes map[string]*string

// patch is a JSON merge patch of a Node.
type patch struct {
	Metadata struct {
		Labels      changes `json:"labels,omitempty"`
		Annotations changes `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	Status struct {
		Capacity    changes `json:"capacity,omitempty"`
		Allocatable changes `json:"allocatable,omitempty"`
	} `json:"status,omitzero"`
}

func (p patch) size() int {
	return len(p.Metadata.Labels) + len(p.Metadata.Annotations) + len(p.Status.Capacity) + len(p.Status.Allocatable)
}

func (c *changes) set(key string, value *string) {
	if *c == nil {
		*c = changes{}
	}
	(*c)[key] = value
}

// setCount takes a missing key for 0, as the scheduler does.
func (c *changes) setCount(have corev1.ResourceList, name string, want int64) {
	if q := have[corev1.ResourceName(name)]; q.CmpInt64(want) != 0 {
		c.set(name, new(strconv.FormatInt(want, 10)))
	}
}

// diff returns the changes from have to want. A key that is not wanted goes only if it is removable.
func diff(have, want map[string]string, removable func(key string) bool) (c changes) {
	for key, value := range want {
		if old, ok := have[key]; !ok || old != value {
			c.set(key, &value)
		}
	}
	for key := range have {
		if _, wanted := want[key]; !wanted && removable(key) {
			c.set(key, nil)
		}
	}
	return c
}
