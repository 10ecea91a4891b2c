//go:build cgo && linux

package meter

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/share-proxy/share-proxy/internal/device"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestNVMLsListsAreJoinedForEachCardAndMIGDevice(t *testing.T) {
	dir := t.TempDir()
	library, err := fakenvml.Build(dir)
	testkit.Must(t, err)
	file := filepath.Join(dir, "cards")
	t.Setenv(fakenvml.EnvConfig, file)
	t4, a100, failing := fakenvml.NewCard(0, "Tesla T4", 16384), fakenvml.NewCard(1, "A100", 40960), fakenvml.NewCard(2, "Tesla T4", 16384)
	t4.ReservedMiB, t4.Busy, t4.Processes = 384, 37, []fakenvml.Process{
		{PID: 1, MiB: 100, Lists: fakenvml.Compute | fakenvml.Graphics, Busy: 30},
		{PID: 2, MiB: 200, Lists: fakenvml.Graphics, Encoder: 5},
		{PID: 3, MiB: 300, Lists: fakenvml.MPS, Busy: 4000},
		{PID: 4, MiB: fakenvml.NoFigure},
	}
	a100.MIGs = []fakenvml.MIG{
		{UUID: "MIG-a", Profile: "1g.5gb", TotalMiB: 4864, Processes: []fakenvml.Process{{PID: 5, MiB: 500, Busy: 50}}},
		{UUID: "MIG-b", Profile: "1g.5gb", TotalMiB: 4864, Processes: []fakenvml.Process{{PID: 6, MiB: 5000}}},
	}
	failing.ProcessesFail = true
	testkit.Must(t, fakenvml.Config{Cards: []fakenvml.Card{t4, a100, failing}}.Write(file))

	use := func(pid int, mib int64, load Load) Use {
		u := Use{PID: pid, Bytes: mib << 20, NoFigure: mib == 0, Load: load, MayBeStale: true}
		if load.Busiest() > 0 {
			u.Busy = new(load.Busiest())
		}
		return u
	}
	t4ID := device.DriverID(t4.UUID)
	failingID := device.DriverID(failing.UUID)
	want := Readings{
		t4ID: {TotalMiB: 16000, UsedMiB: new(int64(600)), Busy: new(37), Load: &Load{Cores: 37, Encoder: 5}, Listed: true, Uses: []Use{
			// Neither garbage nor the lack of a sample says that a process is idle.
			use(1, 100, Load{Cores: 30}), use(2, 200, Load{Encoder: 5}), use(3, 300, Load{}), use(4, 0, Load{}),
		}},
		"MIG-a": {TotalMiB: 4864, UsedMiB: new(int64(500)), Listed: true, Uses: []Use{use(5, 500, Load{})}},
		// More than the device has is no figure.
		"MIG-b":    {TotalMiB: 4864, UsedMiB: new(int64(4864)), Listed: true, Uses: []Use{use(6, 0, Load{})}},
		failingID:  {TotalMiB: 16384, UsedMiB: new(int64(0)), Busy: new(0), Load: &Load{}},
		"GPU-gone": {},
	}
	for _, keepOpen := range []bool{true, true, false} {
		got, err := ReadNVML(library, Query{UUIDs: []device.DriverID{t4ID, "MIG-a", "MIG-b", failingID, "GPU-gone"}, Processes: true, KeepOpen: keepOpen})
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Reading{}, "At", "Err")); err != nil || diff != "" {
			t.Fatalf("%v (-want +got)\n%s", err, diff)
		}
		if err := got[failingID].Err; err == nil || !strings.Contains(err.Error(), "does not list its processes") || got["GPU-gone"].Err == nil {
			t.Errorf("the errors are %v and %v", err, got["GPU-gone"].Err)
		}
	}
	if got, err := ReadNVML(library, Query{UUIDs: []device.DriverID{t4ID}}); err != nil || got[t4ID].Listed || got[t4ID].Uses != nil {
		t.Errorf("without processes the reading is %+v (%v)", got, err)
	}
}

func TestTheListsOfAnEarly535DriverAreNotRead(t *testing.T) {
	dir := t.TempDir()
	library, err := fakenvml.Build(dir)
	testkit.Must(t, err)
	file := filepath.Join(dir, "cards")
	t.Setenv(fakenvml.EnvConfig, file)
	card := fakenvml.NewCard(0, "Tesla T4", 16384)
	card.Processes = []fakenvml.Process{{PID: 1, MiB: 100}, {PID: 2, MiB: 200}, {PID: 3, MiB: 300}, {PID: 4, MiB: 400}}
	testkit.Must(t, fakenvml.Config{Early535: true, Cards: []fakenvml.Card{card}}.Write(file))

	got, err := ReadNVML(library, Query{UUIDs: []device.DriverID{device.DriverID(card.UUID)}, Processes: true})
	testkit.Must(t, err)
	const want = `driver "535.54.03" lists processes in a format of its own; upgrade it to 535.98 or later`
	if r := got[device.DriverID(card.UUID)]; r.Listed || r.Uses != nil || r.Err == nil || r.Err.Error() != want || *r.UsedMiB != 1000 {
		t.Errorf("the reading is %+v", r)
	}
}
