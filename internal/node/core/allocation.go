package core

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
)

// Owner is a front end's key for something that holds slots: a request, a pod or a claim.
type Owner string

// Holder is what one owner holds.
type Holder struct {
	// Pod is the name to show, or empty if it is not known.
	Pod string
	// UID is the pod's, or empty if it is not known.
	UID         string
	Allocations []Allocation
	// Partial is set if the pod may have slots that Allocations lacks, or if nothing records what its
	// slots were granted as. That happens when the kubelet's checkpoint was lost or cannot be read, and
	// for a moment while a pod's containers are admitted. What such a pod has booked is not certain.
	Partial bool
}

// Allocation is the slots of one name that one container got. It is read-only.
type Allocation struct {
	Name string
	IDs  []string
	// These say what the IDs stand for, as in [replicas.Hold].
	Granted    bool
	UnitMiB    int64
	SliceMiB   int64
	WholeCards []string
	// Card is the vendor's ID of the device that its packed IDs are on. It is empty if there are none, or nothing records it.
	Card string
	// ShareKiB has what each ID booked at the grant, or 0: a replica's even share of its card, or the size
	// of a slice in a grant of several cards. It is nil if the grant has no such record.
	ShareKiB []int64
	Limit    containerenv.Limit
}

// NewAllocation reads what IDs stand for from the variables that their container was given.
// The IDs must be sorted and distinct, and at least one.
func NewAllocation(name string, ids []string, env map[string]string) Allocation {
	mib, _ := strconv.ParseInt(env[api.EnvMemoryMiB], 10, 64)
	sliceMiB, _ := strconv.ParseInt(env[api.EnvSliceMiB], 10, 64)
	if sliceMiB > 0 {
		mib = 0
	}
	return Allocation{
		Name:       name,
		IDs:        ids,
		Granted:    env[api.EnvResource] == name,
		UnitMiB:    mib / int64(len(ids)),
		SliceMiB:   sliceMiB,
		WholeCards: strings.FieldsFunc(env[api.EnvWholeCards], func(r rune) bool { return r == ',' }),
		Card:       containerenv.ParseCard(env[api.EnvCard]),
		ShareKiB:   containerenv.ParseShares(env[api.EnvShareKiB], len(ids)),
		Limit:      containerenv.ParseLimit(env[api.EnvLimit]),
	}
}

// CardOf returns [replicas.Hold.Card] for one of the IDs.
func (a *Allocation) CardOf(id string) string {
	if !device.IsPacked(id) {
		return ""
	}
	return a.Card
}

// LacksCard reports whether it has packed IDs whose card is not known.
func (a *Allocation) LacksCard() bool {
	return a.Card == "" && slices.ContainsFunc(a.IDs, device.IsPacked)
}

// sliceMiBOf returns the size of the slice that one of the IDs stands for, or 0 if it is no slice.
func (a *Allocation) sliceMiBOf(id string) int64 {
	if a.SliceMiB == 0 || a.ShareKiB == nil {
		return a.SliceMiB
	}
	return cmp.Or(a.ShareKiB[slices.Index(a.IDs, id)]>>10, a.SliceMiB)
}

// hasSmallerSlice reports whether the ID stands for a slice, and for a larger one in the other allocation.
func (a *Allocation) hasSmallerSlice(id string, other *Allocation) bool {
	return a.SliceMiB > 0 && a.sliceMiBOf(id) < other.sliceMiBOf(id)
}

// recordedKiB returns what the grant says that one of its IDs books, or 0 if it does not say.
func (a *Allocation) recordedKiB(i int) int64 {
	switch {
	case a.ShareKiB != nil:
		return a.ShareKiB[i]
	case a.SliceMiB > 0 && device.WithoutSlot(a.IDs[0]) != device.WithoutSlot(a.IDs[len(a.IDs)-1]):
		return 0 // an earlier release recorded the size of one card's slices, and another's can differ
	}
	return cmp.Or(a.UnitMiB, a.SliceMiB) << 10
}
