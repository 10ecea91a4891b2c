package cordon

// StoredVersion is that of [Stored].
const StoredVersion = 1

// Stored is the format of cordon.json, the copy of the annotation in the state directory.
type Stored struct {
	Version int      `json:"version"`
	Entries []string `json:"entries"`
}
