package dra

import (
	"fmt"
	"slices"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
)

func TestSlicesInterleaveTheNamesAndKeepTheOrderOfEach(t *testing.T) {
	entries := func(name string, numbers ...int) (all []pool.Entry) {
		for _, n := range numbers {
			all = append(all, pool.Entry{Device: pool.Device{Name: fmt.Sprint(name, n), Offer: config.Offer{Name: name}}})
		}
		return all
	}
	for name, tc := range map[string]struct {
		entries []pool.Entry
		want    []string
	}{
		"no entries means no devices": {},
		"one name stays as it is":     {entries("a", 2, 0, 1), []string{"a2", "a0", "a1"}},
		"names take turns until each runs out": {
			slices.Concat(entries("a", 0, 1), entries("b", 2, 1, 0), entries("c", 0)),
			[]string{"a0", "b2", "c0", "a1", "b1", "b0"},
		},
		"a retired device, which comes last, stays behind the others of its name": {
			slices.Concat(entries("a", 0, 1), entries("b", 0), entries("a", 9)),
			[]string{"a0", "b0", "a1", "a9"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, slice := range Slices(tc.entries) {
				for _, d := range slice.Devices {
					got = append(got, d.Name)
				}
			}
			if !slices.Equal(got, tc.want) {
				t.Errorf("the slices have %v, want %v", got, tc.want)
			}
		})
	}
}
