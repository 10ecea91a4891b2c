package inventory

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/share-proxy/share-proxy/internal/api"
)

// WholeCard is the [Terms.Share] of a device that leaves nothing of its card.
const WholeCard = 1_000_000_000

// Slice is one of share-proxy's ResourceSlices.
type Slice struct {
	Meta
	Node string
	// The node's devices are all known if it has Count slices, all of one Generation.
	Generation, Count int64
	Supplies          []Supply
}

// Supply is those devices of a slice that differ only in their names.
type Supply struct {
	Terms
	Devices []string
}

// Terms describe a device.
type Terms struct {
	// Card names its counter, and ID is the vendor's.
	Card, ID string
	// Resource is the offer's name.
	Resource string
	// CardMiB is 0 if the card's size is not known.
	CardMiB int64
	// Share is what it takes of its card while any claim has it.
	Share int64
	// Slots is 0 for a device that serves one claim. Otherwise claims share so many units of memory, or replicas.
	Slots int64
	// UnitMiB is 0 unless those are units of memory.
	UnitMiB int64
	Tainted bool
}

// SlotMiB is the part of the card's memory that one slot stands for, or 0 if the card's size is not known.
func (t Terms) SlotMiB() int64 {
	return (t.CardMiB*t.Share + WholeCard/2) / WholeCard / max(t.Slots, 1)
}

// ReadSlice reduces one.
func ReadSlice(slice *resourcev1.ResourceSlice) *Slice {
	pool := slice.Spec.Pool
	s := &Slice{Meta: metaOf(slice), Node: pool.Name, Generation: pool.Generation, Count: pool.ResourceSliceCount}
	for _, d := range slice.Spec.Devices {
		terms := termsOf(d)
		i := slices.IndexFunc(s.Supplies, func(other Supply) bool { return other.Terms == terms && terms.Slots == 0 })
		if i < 0 {
			i = len(s.Supplies)
			s.Supplies = append(s.Supplies, Supply{Terms: terms})
		}
		s.Supplies[i].Devices = append(s.Supplies[i].Devices, d.Name)
	}
	return s
}

func termsOf(d resourcev1.Device) Terms {
	t := Terms{
		ID:       orZero(d.Attributes[api.IDAttribute].StringValue),
		Resource: orZero(d.Attributes[api.ResourceAttribute].StringValue),
		CardMiB:  orZero(d.Attributes[api.MemoryAttribute].IntValue),
		Share:    WholeCard,
		Tainted:  len(d.Taints) > 0,
	}
	for _, consumed := range d.ConsumesCounters {
		t.Card = consumed.CounterSet
		for _, counter := range consumed.Counters {
			t.Share = max(1, amountOf(counter.Value, resource.Nano))
		}
	}
	for name, capacity := range d.Capacity {
		t.Slots = amountOf(capacity.Value, 0)
		if name == api.MemoryCapacity {
			t.UnitMiB = max(1, mibOf(amountOf(orZero(orZero(capacity.RequestPolicy).Default), 0)))
			t.Slots = mibOf(t.Slots) / t.UnitMiB
		}
	}
	return t
}

// TaintRule is an admin's DeviceTaintRule.
type TaintRule struct {
	Meta
	// Applies is set if it keeps claims off devices that may be share-proxy's.
	Applies bool
	// Node and Device are empty if it holds for any.
	Node, Device string
}

// ReadTaintRule reduces one.
func ReadTaintRule(rule *resourcev1.DeviceTaintRule) *TaintRule {
	selector := orZero(rule.Spec.DeviceSelector)
	ours := selector.Driver == nil || *selector.Driver == api.Driver
	return &TaintRule{
		Meta:    metaOf(rule),
		Applies: ours && rule.Spec.DeviceSelector != nil && rule.Spec.Taint.Effect != resourcev1.DeviceTaintEffectNone,
		Node:    orZero(selector.Pool),
		Device:  orZero(selector.Device),
	}
}
