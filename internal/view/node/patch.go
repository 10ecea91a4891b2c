package node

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
