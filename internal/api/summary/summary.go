// Package summary is the format of the Node annotation in which a proxy describes its cards to the
// kubectl plugin. It names no workload, since everyone who may read Nodes can read it.
package summary

import (
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
)

const (
	// Annotation is the key. Its value is a [Node] as JSON.
	Annotation = api.Prefix + "cards"
	// Version is that of the format. Keys may be added without a new one.
	Version = 1
	// MaxCards bounds the annotation; some plugins list thousands of devices.
	MaxCards = 64
)

// The words of an [Offer] that are no kind of use.
const (
	Retired   = status.Retired
	ViaDRA    = status.ViaDRA
	ViaMoving = "moving"
	// Packed is the policy that fills one card after another.
	Packed = "packed"
	// DevicePlugin is where a name moves to from DRA.
	DevicePlugin = "device-plugin"
)

// What a summary without cards says of the node's GPUs.
const (
	// GPUNone says that the proxy is idle, because the node has none.
	GPUNone = "none"
	// GPUExpected says that the node has one, or has had one. The next proxy then does not take it for a node without.
	GPUExpected = "expected"
)

// VendorAway is the one fault that lies with the vendor's plugin, and not with the card.
const VendorAway = status.VendorAway

// Node is one node's summary. A proxy writes it only when it changes, so it does not say when that was.
type Node struct {
	Version int `json:"version"`
	// Proxy is the version of the proxy that wrote it, and BootID the node's at that time.
	Proxy  string `json:"proxy,omitempty"`
	BootID string `json:"bootID,omitempty"`
	// StartedAt is when that proxy started. Pods' annotations name their writer by it.
	StartedAt time.Time `json:"startedAt,omitzero"`
	// ConfigRevision is [ConfigRevision] of the config in use. Earlier proxies leave it out, as does one without a config file.
	ConfigRevision string `json:"configRevision,omitempty"`
	// RuntimeClass is that of the proxy's own pod. If the proxy needs one to see the cards, so do other pods.
	RuntimeClass string `json:"runtimeClass,omitempty"`
	// Pod is the proxy's own, if it knows it. Once that is gone, the summary describes the past.
	Pod *Pod `json:"pod,omitempty"`
	// Stopped is set by a proxy as it leaves. One that is killed, or has lost its permissions, cannot do that.
	Stopped bool `json:"stopped,omitempty"`
	// GPU is [GPUNone], [GPUExpected] or empty. Only a summary without cards has it.
	GPU string `json:"gpu,omitempty"`
	// HoldsUnknown is set while no slot is on offer, because what pods hold has not been read.
	HoldsUnknown bool `json:"holdsUnknown,omitempty"`
	// PodStatusFails is set while the proxy cannot write pods' annotations, which may then call a working pod idle.
	PodStatusFails bool `json:"podStatusFails,omitempty"`
	// Problems counts those that share-proxy status explains. Their text can name pods.
	Problems int `json:"problems,omitempty"`
	// Cordon has the entries of the cordon annotation that the proxy has taken in, and
	// UnknownCordon those among them that name no card.
	Cordon        []string `json:"cordon,omitempty"`
	UnknownCordon []string `json:"unknownCordon,omitempty"`
	// FormerNames are those that earlier summaries had, and that only the Node's capacity still has.
	FormerNames []string `json:"formerNames,omitempty"`
	Cards       []Card   `json:"cards"`
	// Omitted counts the devices beyond [MaxCards].
	Omitted int `json:"omitted,omitempty"`
}

// Pod identifies the pod that wrote a summary.
type Pod struct {
	Namespace string `json:"namespace"`
	UID       string `json:"uid"`
}

// Card is a GPU, a MIG device, a partition or any other device. A vendor's own shares of a card count as that card.
type Card struct {
	ID string `json:"id"`
	// Parent is the UUID of a MIG device's card. Index and PCIAddress are the card's too.
	Parent     string `json:"parent,omitempty"`
	Index      *int   `json:"index,omitempty"`
	PCIAddress string `json:"pciAddress,omitempty"`
	// Product is the name or else the PCI model, and after it any MIG profile.
	Product   string `json:"product,omitempty"`
	MemoryMiB int64  `json:"memoryMiB,omitempty"`
	// Fault is empty, or unhealthy, refused, vendor-away or gone.
	Fault    string `json:"fault,omitempty"`
	Cordoned bool   `json:"cordoned,omitempty"`
	// Withheld is set if a problem keeps it from being offered as the config says.
	Withheld bool `json:"withheld,omitempty"`
	// Overused is set if it uses well over what is booked on it.
	Overused bool `json:"overused,omitempty"`
	// LimitNotHeld is set if nothing holds one of its pods to its memory limit.
	LimitNotHeld bool    `json:"limitNotHeld,omitempty"`
	Offers       []Offer `json:"offers,omitempty"`
}

// Offer is a card under one name.
type Offer struct {
	Name string `json:"name"`
	// Kind is exclusive, replicas, slices, memory, or retired for a name that only its pods still have.
	Kind string `json:"kind"`
	// Via is dra, moving while the name waits to open on the other front end, or empty.
	Via string `json:"via,omitempty"`
	// MovingTo is dra or device-plugin while the name is moving. Earlier proxies leave it out.
	MovingTo string `json:"movingTo,omitempty"`
	// UnitMiB is what a slot books under slices and memory.
	UnitMiB int64 `json:"unitMiB,omitempty"`
	// Of its Slots, pods hold Used, and Free can be granted now. That is 0 on a card that is faulty,
	// cordoned or held by another kind of use.
	Slots           int  `json:"slots"`
	Used            int  `json:"used"`
	Free            int  `json:"free"`
	MaxPerContainer int  `json:"maxPerContainer,omitempty"`
	RequireDistinct bool `json:"requireDistinct,omitempty"`
	// These are as in [status.Offer].
	LimitPercent int           `json:"limitPercent,omitempty"`
	LimitHeldBy  status.HeldBy `json:"limitHeldBy,omitempty"`
	Overuse      string        `json:"overuse,omitempty"`
	Policy       string        `json:"policy,omitempty"`
}

// Names returns the resource names that the proxy offers or has offered, sorted.
func (n Node) Names() []string {
	names := slices.Clone(n.FormerNames)
	for _, c := range n.Cards {
		for _, o := range c.Offers {
			names = append(names, o.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// UsesDRA reports whether a card is offered through DRA.
func (n Node) UsesDRA() bool {
	return slices.ContainsFunc(n.Cards, func(c Card) bool {
		return slices.ContainsFunc(c.Offers, func(o Offer) bool { return o.Via == ViaDRA })
	})
}
