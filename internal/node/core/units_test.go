package core

import (
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

func TestTheUnitOfAHeldNameCannotChange(t *testing.T) {
	offering := func(name string, unitMiB int64) []rename.Assignment {
		return []rename.Assignment{{Device: rename.Device{ID: "a"}, Offers: []config.Offer{{Name: name, Replicas: 2, MemoryUnitMiB: unitMiB}}}}
	}
	holding := func(unitMiB int64) []replicas.Hold {
		return []replicas.Hold{{Name: "m", ID: "a::0", Granted: true, UnitMiB: unitMiB}}
	}
	for name, tc := range map[string]struct {
		now     []rename.Assignment
		holds   []replicas.Hold
		next    []rename.Assignment
		refused bool
	}{
		"to another unit":                    {offering("m", 1024), holding(1024), offering("m", 512), true},
		"to replicas":                        {offering("m", 1024), holding(1024), offering("m", 0), true},
		"from replicas":                      {offering("m", 0), holding(0), offering("m", 1024), true},
		"of a retired name":                  {offering("other", 0), holding(1024), offering("m", 512), true},
		"unless nobody holds it":             {offering("m", 1024), nil, offering("m", 512), false},
		"or the name is new":                 {offering("m", 1024), holding(1024), offering("new", 512), false},
		"or a restart has changed it before": {offering("m", 512), holding(1024), offering("m", 512), false},
	} {
		if err := CheckUnits(replicas.New(tc.now).WithHolds(tc.holds), tc.next); (err != nil) != tc.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
