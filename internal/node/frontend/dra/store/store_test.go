package store

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// These files are on nodes with running pods, so every later release must read them. Never edit them.
const (
	devicesV1 = `{"version":1,"devices":[{"name":"gpu-4gb-4096mi-0a1b2c3d4e5f-0","resource":"nvidia.com/gpu","id":"GPU-a",` +
		`"offer":{"Name":"nvidia.com/gpu-4gb","Replicas":4,"ReplicasLabel":"count","MemoryUnitMiB":0,"ReplicaMemoryMiB":4096,"Packed":true,` +
		`"MaxPerContainer":2,"RequireDistinct":true,"Env":{"CAP":"{memoryMiB}"},"DRA":true},"share":250000000,"sizeMiB":16384,` +
		`"facts":{"Index":3,"Product":"Tesla T4","MemoryMiB":15360,"PCIModel":"10de:1eb8","PCIAddress":"0000:03:00.0",` +
		`"Parent":"GPU-p","MIGIndex":1,"MIGProfile":"1g.5gb"},"numa":[1]}]}`
	claimV1 = `{"version":1,"devices":[{"name":"gpu-memory-1024mi-5f4e3d2c1b0a-0","resource":"nvidia.com/gpu","id":"GPU-b",` +
		`"offer":{"Name":"nvidia.com/gpu-memory","Replicas":8,"MemoryUnitMiB":1024,"DRA":true},"share":1000000000,"sizeMiB":8192,` +
		`"facts":{},"numa":null}],"claim":{"name":"team/model-gpu","pod":"team/model",` +
		`"uses":[{"request":"gpu","device":"gpu-memory-1024mi-5f4e3d2c1b0a-0","memoryMiB":3072,"admin":true}]},` +
		`"cdiNames":{"gpu":["share-proxy.io/claim=uid-1-0"]}}`
)

// What those files stand for.
var (
	sliceDevice = pool.Device{
		Name: "gpu-4gb-4096mi-0a1b2c3d4e5f-0", Resource: "nvidia.com/gpu", ID: "GPU-a", Share: pool.Whole / 4, SizeMiB: 16384, NUMA: []int64{1},
		Offer: config.Offer{
			Name: "nvidia.com/gpu-4gb", Replicas: 4, ReplicasLabel: "count", ReplicaMemoryMiB: 4096, Packed: true,
			MaxPerContainer: 2, RequireDistinct: true, Env: map[string]string{"CAP": "{memoryMiB}"}, DRA: true,
		},
		Facts: rename.Facts{
			Index: new(3), Product: "Tesla T4", MemoryMiB: 15360, PCIModel: "10de:1eb8", PCIAddress: "0000:03:00.0",
			Parent: "GPU-p", MIGIndex: 1, MIGProfile: "1g.5gb",
		},
	}
	memoryDevice = pool.Device{
		Name: "gpu-memory-1024mi-5f4e3d2c1b0a-0", Resource: "nvidia.com/gpu", ID: "GPU-b", Share: pool.Whole, SizeMiB: 8192,
		Offer: config.Offer{Name: "nvidia.com/gpu-memory", Replicas: 8, MemoryUnitMiB: 1024, DRA: true},
	}
	modelClaim = pool.Claim{
		Name: "team/model-gpu", Pod: "team/model", Uses: []pool.Use{{Request: "gpu", Device: memoryDevice.Name, MemoryMiB: 3072, Admin: true}},
	}
	modelCDINames = map[string][]string{"gpu": {"share-proxy.io/claim=uid-1-0"}}
)

func stateDirWith(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	testkit.Must(t, os.Mkdir(filepath.Join(dir, "dra"), 0o700))
	for name, text := range files {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "dra", name), []byte(text), 0o600))
	}
	return dir
}

// wantStored opens a state directory, and returns the store and the problems that it reported.
func wantStored(t *testing.T, dir string, devices []pool.Device, claims map[string]pool.Claim) (s *Store, problems []string) {
	t.Helper()
	s, found := Open(dir, func(d Damage) { problems = append(problems, d.Err.Error()) })
	if damaged := len(slices.DeleteFunc(slices.Clone(problems), func(p string) bool { return !strings.Contains(p, claimPrefix) })); len(found.Lost) != damaged {
		t.Errorf("the lost claims are %v, and the problems %q", found.Lost, problems)
	}
	if diff := cmp.Diff(Contents{Exists: true, Devices: devices, Claims: claims, Lost: found.Lost}, found); diff != "" {
		t.Errorf("the store has (-want +got):\n%s\nproblems: %q", diff, problems)
	}
	return s, problems
}

func TestVersion1OfTheStoreIsRead(t *testing.T) {
	dir := stateDirWith(t, map[string]string{"devices.json": devicesV1, "claim-uid-1.json": claimV1, "devices.json.new": "half writt"})
	s, problems := wantStored(t, dir, []pool.Device{memoryDevice, sliceDevice}, map[string]pool.Claim{"uid-1": modelClaim})
	if diff := cmp.Diff(modelCDINames, s.claims["uid-1"].CDINames); diff != "" || problems != nil {
		t.Errorf("the claim's CDI devices (-want +got):\n%s\nproblems: %q", diff, problems)
	}
}

func TestWhatIsSavedIsReadBackOnce(t *testing.T) {
	const uid = "../odd uid"
	dir, both := t.TempDir(), []pool.Device{memoryDevice, sliceDevice}
	s, _ := Open(dir, func(d Damage) { t.Error(d.Err) })
	testkit.Must(t, s.SaveDevices(both))
	testkit.Must(t, s.SaveClaim(uid, Record{Claim: modelClaim, Devices: both[:1], CDINames: modelCDINames}))
	wantStored(t, dir, both, map[string]pool.Claim{uid: modelClaim})
	testkit.Must(t, s.RemoveClaim(uid))
	wantStored(t, dir, both, map[string]pool.Claim{})
}

func TestADamagedFileIsReportedAndIgnored(t *testing.T) {
	for name, tc := range map[string]struct{ text, cause string }{
		"empty after a loss of power": {"", "unexpected end of JSON input"},
		"cut short":                   {devicesV1[:100], "unexpected end of JSON input"},
		"of a later release":          {`{"version":2}`, "it has version 2 of the format, and this release reads 1"},
		"with a share of nothing":     {strings.Replace(devicesV1, "250000000", "0", 1), "a device in it is not valid"},
		"with more than a card":       {strings.Replace(devicesV1, "250000000", "2500000000", 1), "a device in it is not valid"},
		"without replicas":            {strings.Replace(devicesV1, `"Replicas":4`, `"Replicas":0`, 1), "a device in it is not valid"},
	} {
		for _, file := range []string{"devices.json", "claim-uid-2.json"} {
			t.Run(file+" "+name, func(t *testing.T) {
				dir := stateDirWith(t, map[string]string{file: tc.text, "claim-uid-1.json": claimV1})
				_, problems := wantStored(t, dir, []pool.Device{memoryDevice}, map[string]pool.Claim{"uid-1": modelClaim})
				want := filepath.Join(dir, "dra", file) + " is ignored: " + tc.cause + "; change no rule of this node until its pods with claims have ended"
				if diff := cmp.Diff([]string{want}, problems); diff != "" {
					t.Errorf("the problems (-want +got):\n%s", diff)
				}
			})
		}
	}
}
