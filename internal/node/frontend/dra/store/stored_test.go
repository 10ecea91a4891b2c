package store

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/share-proxy/share-proxy/internal/api/stored"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// A key that was renamed or dropped would otherwise be skipped in silence.
func TestEveryKeyThatTheSecondReleaseStoredIsRead(t *testing.T) {
	paths, err := filepath.Glob("../../../../../test/testdata/second-release/state/dra/*.json")
	if err != nil || len(paths) != 5 {
		t.Fatalf("found %q, %v", paths, err)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		testkit.Must(t, err)
		strict := json.NewDecoder(bytes.NewReader(data))
		strict.DisallowUnknownFields()
		if err := strict.Decode(new(stored.DRAFile)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestTheSecondReleasesFilesAreWrittenAgainByteForByte(t *testing.T) {
	const stateDir = "../../../../../test/testdata/second-release/state"
	old, found := Open(stateDir, func(d Damage) { t.Error(d.Err) })
	published, err := read(filepath.Join(old.Dir(), devicesFile))
	testkit.Must(t, err)

	s, _ := Open(t.TempDir(), nil)
	testkit.Must(t, s.SaveDevices(published.Devices))
	for uid := range found.Claims {
		r, _ := old.Claim(uid)
		testkit.Must(t, s.SaveClaim(uid, r))
	}
	if diff := cmp.Diff(filesIn(t, old), filesIn(t, s)); diff != "" {
		t.Errorf("(-then +now)\n%s", diff)
	}
}

// Releases that are out there write and read exactly these bytes.
func TestTheBytesOfEveryKeyAreReleased(t *testing.T) {
	const (
		devices = `{"version":1,"devices":[{"name":"x","resource":"x","id":"x",` +
			`"offer":{"Name":"x","Replicas":1,"ReplicasLabel":"x","MemoryUnitMiB":1,"ReplicaMemoryMiB":1,"Packed":true,` +
			`"MaxPerContainer":1,"RequireDistinct":true,"Env":{"x":"x"},"DRA":true,"KillOveruse":true,` +
			`"ReclaimOveruse":true,"MemoryLimitPercent":1,"MemoryOverheadMiB":1},"share":1,"sizeMiB":1,` +
			`"facts":{"Index":1,"Product":"x","MemoryMiB":1,"PCIModel":"x","PCIAddress":"x","Parent":"x","MIGIndex":1,"MIGProfile":"x"},` +
			`"numa":[1]}]`
		claim = `,"claim":{"name":"x","pod":"x","podUID":"x",` +
			`"uses":[{"request":"x","device":"x","memoryMiB":1,"admin":true,"shareKiB":1,"limitPercent":1,"limitMethod":"x"}]},` +
			`"cdiNames":{"x":["x"]},` +
			`"spec":{"cdiVersion":"0.5.0","kind":"share-proxy.io/claim","devices":[{"name":"uid-0","containerEdits":{"env":["A=b"]}}],` +
			`"containerEdits":{}},"specRestored":true`
	)
	r := fullRecord(t)
	s, _ := Open(t.TempDir(), nil)
	testkit.Must(t, s.SaveDevices(r.Devices))
	testkit.Must(t, s.SaveClaim("uid", r))
	want := map[string]string{"devices.json": devices + "}", "claim-uid.json": devices + claim + "}"}
	if diff := cmp.Diff(want, filesIn(t, s)); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}

	testkit.Must(t, s.SaveDevices(nil))
	if got := filesIn(t, s)["devices.json"]; got != `{"version":1,"devices":null}` {
		t.Errorf("without devices the file is %s", got)
	}
}

// leftOut has the fields that a device or a claim can do without after a restart, such as "config.Offer.Name".
// Give the reason beside each.
var leftOut = sets.New(
	// These are read anew from the node before any claim is prepared.
	"rename.Facts.DriverLimits", "rename.Facts.WhyNoLimit", "rename.Facts.NotGPU",
)

func TestEveryFieldIsStoredOrListedAsLeftOut(t *testing.T) {
	dir := t.TempDir()
	want := fullRecord(t)
	s, _ := Open(dir, nil)
	testkit.Must(t, s.SaveClaim("uid", want))
	s, _ = Open(dir, func(d Damage) { t.Fatal(d.Err) })
	got, _ := s.Claim("uid")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("a restart loses a field; add it to package stored and to convert.go, or to leftOut (-saved +read)\n%s", diff)
	}
}

// fullRecord has a value in every field that is not left out, also in those of config.Offer and rename.Facts.
func fullRecord(t *testing.T) (r Record) {
	r.Spec = &cdispec.Spec{
		Version: "0.5.0",
		Kind:    "share-proxy.io/claim",
		Devices: []cdispec.Device{{Name: "uid-0", ContainerEdits: cdispec.ContainerEdits{Env: []string{"A=b"}}}},
	}
	fill(t, reflect.ValueOf(&r).Elem())
	return r
}

// fill sets whatever is zero in v.
func fill(t *testing.T, v reflect.Value) {
	filled := func(of reflect.Type) reflect.Value {
		value := reflect.New(of).Elem()
		fill(t, value)
		return value
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).IsZero() && !leftOut.Has(v.Type().String()+"."+v.Type().Field(i).Name) {
				fill(t, v.Field(i))
			}
		}
	case reflect.Pointer:
		v.Set(filled(v.Type().Elem()).Addr())
	case reflect.Slice:
		v.Set(reflect.Append(v, filled(v.Type().Elem())))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(filled(v.Type().Key()), filled(v.Type().Elem()))
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(1)
	default:
		t.Fatalf("fill needs a case for %s", v.Type())
	}
}

// filesIn returns the text of each file by its name.
func filesIn(t *testing.T, s *Store) map[string]string {
	entries, err := os.ReadDir(s.Dir())
	testkit.Must(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(s.Dir(), entry.Name()))
		testkit.Must(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}
