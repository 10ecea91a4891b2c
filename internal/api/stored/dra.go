// Package stored has the formats of the DRA driver's files in the state directory.
//
// Those files are on nodes with running pods, and an upgrade or a rollback hands them to another release.
// So a key is never renamed or removed. One may be added, if a file without it keeps its meaning and
// an earlier release can do without it.
package stored

import cdispec "tags.cncf.io/container-device-interface/specs-go"

// DRAVersion is the version of [DRAFile].
const DRAVersion = 1

// DRAFile is dra/devices.json, which has only Version and Devices, or dra/claim-UID.json.
type DRAFile struct {
	Version int `json:"version"`
	// Devices are all that are published, or those of the claim. So either file can stand in for the other.
	Devices []Device `json:"devices"`
	Claim   Claim    `json:"claim,omitzero"`
	// CDINames are the CDI devices that the kubelet was given, by request.
	CDINames map[string][]string `json:"cdiNames,omitempty"`
	// Spec is a copy of the claim's CDI spec. Earlier releases kept none.
	Spec *cdispec.Spec `json:"spec,omitempty"`
	// SpecRestored is set once the spec has been written from that copy.
	SpecRestored bool `json:"specRestored,omitempty"`
}

// Device is one device of a ResourceSlice.
type Device struct {
	Name string `json:"name"`
	// Resource and ID are the vendor's.
	Resource string `json:"resource"`
	ID       string `json:"id"`
	Offer    Offer  `json:"offer"`
	// Share is the part of its card's counter that it takes, in billionths.
	Share   int64   `json:"share"`
	SizeMiB int64   `json:"sizeMiB"`
	Facts   Facts   `json:"facts"`
	NUMA    []int64 `json:"numa"`
}

// Offer is the offer of the config that a device was made for. Its keys were released with capitals.
type Offer struct {
	Name             string            `json:"Name"`
	Replicas         int               `json:"Replicas"`
	ReplicasLabel    string            `json:"ReplicasLabel"`
	MemoryUnitMiB    int64             `json:"MemoryUnitMiB"`
	ReplicaMemoryMiB int64             `json:"ReplicaMemoryMiB"`
	Packed           bool              `json:"Packed"`
	MaxPerContainer  int               `json:"MaxPerContainer"`
	RequireDistinct  bool              `json:"RequireDistinct"`
	Env              map[string]string `json:"Env"`
	DRA              bool              `json:"DRA"`
	KillOveruse      bool              `json:"KillOveruse"`

	ReclaimOveruse     bool  `json:"ReclaimOveruse,omitempty"`
	MemoryLimitPercent int   `json:"MemoryLimitPercent,omitempty"`
	MemoryOverheadMiB  int64 `json:"MemoryOverheadMiB,omitempty"`
}

// Facts are what was detected of a device's hardware. Their keys were released with capitals.
type Facts struct {
	Index      *int   `json:"Index"`
	Product    string `json:"Product"`
	MemoryMiB  int64  `json:"MemoryMiB"`
	PCIModel   string `json:"PCIModel"`
	PCIAddress string `json:"PCIAddress"`
	Parent     string `json:"Parent"`
	MIGIndex   int    `json:"MIGIndex"`
	MIGProfile string `json:"MIGProfile"`
}

// Claim is a prepared ResourceClaim.
type Claim struct {
	// Name is the claim's, and Pod that of a pod that it was reserved for, both as namespace/name.
	Name   string `json:"name"`
	Pod    string `json:"pod"`
	PodUID string `json:"podUID,omitempty"`
	Uses   []Use  `json:"uses"`
}

// Use is one device that the scheduler has allocated to a claim.
type Use struct {
	Request string `json:"request"`
	Device  string `json:"device"`
	// MemoryMiB is what it books of a memory device.
	MemoryMiB int64 `json:"memoryMiB,omitempty"`
	// Admin is set for admin access.
	Admin bool `json:"admin,omitempty"`
	// ShareKiB is a replica's even share of its card's memory when the claim was prepared, if that is known.
	ShareKiB int64 `json:"shareKiB,omitempty"`
	// LimitPercent is its memory limit as a part of its booking, and LimitMethod is nvidia, dmem or kill.
	LimitPercent int    `json:"limitPercent,omitempty"`
	LimitMethod  string `json:"limitMethod,omitempty"`
}
