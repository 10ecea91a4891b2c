package describe

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/lib/wildcard"
)

// covers reports whether wide matches all that narrow does, on every node. Where that is not plain, it says no.
func covers(wide, narrow config.Rule) bool {
	return every(narrow.From, func(from string) bool { return wildcard.MatchAny(wide.From, from) }) &&
		coversNodes(wide.Nodes, narrow.Nodes) && coversDevices(wide.Devices, narrow.Devices)
}

func coversNodes(wide, narrow labels.Selector) bool {
	return every(requirementsOf(wide), func(w labels.Requirement) bool {
		return slices.ContainsFunc(requirementsOf(narrow), func(n labels.Requirement) bool { return implies(n, w) })
	})
}

func requirementsOf(selector labels.Selector) labels.Requirements {
	if selector == nil {
		return nil
	}
	requirements, _ := selector.Requirements()
	return requirements
}

func implies(narrow, wide labels.Requirement) bool {
	if narrow.Key() != wide.Key() {
		return false
	}
	if slices.Contains([]selection.Operator{selection.Equals, selection.DoubleEquals, selection.In}, narrow.Operator()) {
		return every(narrow.ValuesUnsorted(), func(value string) bool { return wide.Matches(labels.Set{narrow.Key(): value}) })
	}
	return narrow.Equal(wide)
}

// coversDevices drops each condition of wide that narrow has too, and sees whether any is left.
func coversDevices(wide, narrow config.Devices) bool {
	if isSubset(narrow.PCI, wide.PCI) {
		wide.PCI = nil
	}
	if isSubset(narrow.Indexes, wide.Indexes) {
		wide.Indexes = nil
	}
	if isSubset(narrow.MIGIndexes, wide.MIGIndexes) {
		wide.MIGIndexes = nil
	}
	if narrow.First > 0 && narrow.First <= wide.First {
		wide.First = 0
	}
	if narrow.Product != "" && wildcard.Match(strings.ToLower(wide.Product), strings.ToLower(narrow.Product)) {
		wide.Product = ""
	}
	return reflect.ValueOf(wide).IsZero()
}

// isSubset is false for an empty list, which stands for any value.
func isSubset[T comparable](narrow, wide []T) bool {
	return len(narrow) > 0 && every(narrow, func(item T) bool { return slices.Contains(wide, item) })
}

func every[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
