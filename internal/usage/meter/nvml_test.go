//go:build cgo && linux

package meter

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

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
		{PID: 3, MiB: 300, Lists: fakenvml.MPS},
		{PID: 4, MiB: fakenvml.NoFigure},
	}
	a100.MIGs = []fakenvml.MIG{
		{UUID: "MIG-a", Profile: "1g.5gb", TotalMiB: 4864, Processes: []fakenvml.Process{{PID: 5, MiB: 500, Busy: 50}}},
		{UUID: "MIG-b", Profile: "1g.5gb", TotalMiB: 4864, Processes: []fakenvml.Process{{PID: 6, MiB: 5000}}},
	}
	failing.ProcessesFail = true
	testkit.Must(t, fakenvml.Config{Cards: []fakenvml.Card{t4, a100, failing}}.Write(file))

	use := func(pid int, mib int64, busy *int) Use {
		return Use{PID: pid, Bytes: mib << 20, NoFigure: mib == 0, Busy: busy, MayBeStale: true}
	}
	want := map[string]Reading{
		t4.UUID: {TotalMiB: 16000, UsedMiB: new(int64(600)), Busy: new(37), Listed: true, Uses: []Use{
			use(1, 100, new(30)), use(2, 200, new(5)), use(3, 300, new(0)), use(4, 0, new(0)),
		}},
		"MIG-a": {TotalMiB: 4864, UsedMiB: new(int64(500)), Listed: true, Uses: []Use{use(5, 500, nil)}},
		// More than the device has is no figure.
		"MIG-b":      {TotalMiB: 4864, UsedMiB: new(int64(4864)), Listed: true, Uses: []Use{use(6, 0, nil)}},
		failing.UUID: {TotalMiB: 16384, UsedMiB: new(int64(0)), Busy: new(0)},
		"GPU-gone":   {},
	}
	for _, keepOpen := range []bool{true, true, false} {
		got, err := ReadNVML(library, Query{UUIDs: []string{t4.UUID, "MIG-a", "MIG-b", failing.UUID, "GPU-gone"}, Processes: true, KeepOpen: keepOpen})
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Reading{}, "At", "Err")); err != nil || diff != "" {
			t.Fatalf("%v (-want +got)\n%s", err, diff)
		}
		if err := got[failing.UUID].Err; err == nil || !strings.Contains(err.Error(), "does not list its processes") || got["GPU-gone"].Err == nil {
			t.Errorf("the errors are %v and %v", err, got["GPU-gone"].Err)
		}
	}
	if got, err := ReadNVML(library, Query{UUIDs: []string{t4.UUID}}); err != nil || got[t4.UUID].Listed || got[t4.UUID].Uses != nil {
		t.Errorf("without processes the reading is %+v (%v)", got, err)
	}
}
