// Package live is the part of share-proxy status -o json that the kubectl plugin acts on.
//
// The plugin must not import package status, which links NVIDIA's library: beside kubectl's
// libraries, that makes a program that does not start unless it was built without cgo.
package live

import "github.com/share-proxy/share-proxy/internal/api/cordon"

// Report is what a running proxy says of its node.
type Report struct {
	Devices      []Device `json:"devices"`
	HoldsUnknown bool     `json:"holdsUnknown"`
}

// Device is one of a vendor's devices.
type Device struct {
	ID         string `json:"id"`
	Parent     string `json:"parent"`
	Index      *int   `json:"index"`
	PCIAddress string `json:"pciAddress"`
	Health     string `json:"health"`
	Cordoned   bool   `json:"cordoned"`
	// Claims are the prepared ones on it, as namespace/name. Its offers name only one pod of each.
	Claims []string `json:"claims"`
	Offers []Offer  `json:"offers"`
}

// Offer is a device under one name.
type Offer struct {
	Name string `json:"name"`
	Via  string `json:"via"`
	Pods []Pod  `json:"pods"`
}

// Pod is a holder. Its name is namespace/name, uid:<UID>, or empty while it is being admitted.
type Pod struct {
	Name string `json:"name"`
	// UID is empty if the proxy does not know it, or is too old to say.
	UID   string `json:"uid"`
	Slots int64  `json:"slots"`
}

// Cards returns what a cordon can name each device by, in the report's order.
func (r Report) Cards() (devices []cordon.Device) {
	for _, d := range r.Devices {
		devices = append(devices, cordon.Device{ID: d.ID, Parent: d.Parent, Index: d.Index, PCIAddress: d.PCIAddress})
	}
	return devices
}
