// Package store keeps the DRA driver's published devices and prepared claims in the state directory, so that
// the next proxy knows what pods have. Package stored has the formats of its files.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/share-proxy/share-proxy/internal/api/stored"
	"github.com/share-proxy/share-proxy/internal/lib/statefile"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/refusal"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// The files of the store are dra/devices.json, and dra/claim-UID.json for each claim.
const (
	devicesFile = "devices.json"
	claimPrefix = "claim-"
)

// Record is a prepared claim.
type Record struct {
	Claim pool.Claim
	// Devices are those that the claim has.
	Devices []pool.Device
	// CDINames are the CDI devices that the kubelet was given, by request.
	CDINames map[string][]string
	// Spec is a copy of the claim's CDI spec. It is nil if an earlier release prepared the claim.
	Spec *cdispec.Spec
	// SpecRestored is set once the spec has been written from that copy. A reboot may have come in between,
	// so the vendor is asked again when the kubelet next prepares the claim.
	SpecRestored bool
}

// Store is the directory of one node. Calls for different claims may run at once.
type Store struct {
	dir string
	// saved is what the file of the devices has. Only SaveDevices uses it.
	saved []pool.Device

	mu sync.Mutex
	// claims has the read-only record of each stored claim, by UID.
	claims map[string]Record
}

// Contents is what an earlier proxy has left.
type Contents struct {
	// Exists is set if there is any file, even a damaged one.
	Exists  bool
	Devices []pool.Device
	// Claims are by UID.
	Claims map[string]pool.Claim
	// Lost has the UIDs of the claims whose file is damaged.
	Lost sets.Set[string]
}

// Damage is a file that cannot be read.
type Damage struct {
	// IsClaim is set for the file of the claim with this UID. Any other file is taken for that of the devices.
	IsClaim bool
	UID     string
	Err     error
}

// Open reads the directory. A file that is damaged is reported and left out.
func Open(stateDir string, report func(Damage)) (*Store, Contents) {
	s := &Store{dir: filepath.Join(stateDir, "dra"), claims: map[string]Record{}}
	files, _ := filepath.Glob(filepath.Join(s.dir, "*.json"))
	found := Contents{Exists: len(files) > 0, Claims: map[string]pool.Claim{}, Lost: sets.New[string]()}
	seen := sets.New[string]()
	for _, path := range files {
		uid, isClaim := claimUID(path)
		r, err := read(path)
		if err != nil {
			if isClaim {
				found.Lost.Insert(uid)
			}
			err = fmt.Errorf("%s is ignored: %w; change no rule of this node until its pods with claims have ended", path, err)
			report(Damage{IsClaim: isClaim, UID: uid, Err: err})
			continue
		}
		if isClaim {
			found.Claims[uid] = r.Claim
			s.claims[uid] = r
		}
		for _, d := range r.Devices {
			if !seen.Has(d.Name) {
				seen.Insert(d.Name)
				found.Devices = append(found.Devices, d)
			}
		}
	}
	return s, found
}

// read takes either kind of file. That of the devices gives a record without a claim.
func read(path string) (Record, error) {
	file, err := statefile.ReadExisting[stored.DRAFile](path, stored.DRAVersion)
	if err != nil {
		return Record{}, err
	}
	for _, d := range file.Devices {
		if d.Name == "" || d.Share <= 0 || d.Share > pool.Whole || d.Offer.Replicas <= 0 {
			return Record{}, errors.New("a device in it is not valid")
		}
	}
	return fromFile(file), nil
}

// Dir returns the directory that the files are in.
func (s *Store) Dir() string { return s.dir }

// SaveDevices returns when the published devices are on disk. Only one call may run at a time.
func (s *Store) SaveDevices(devices []pool.Device) error {
	if s.saved != nil && reflect.DeepEqual(s.saved, devices) {
		return nil
	}
	err := statefile.Write(filepath.Join(s.dir, devicesFile), toFile(Record{Devices: devices}))
	if err != nil {
		return err
	}
	s.saved = devices
	return nil
}

// SaveClaim does not wait for the disk. A loss of power ends the claim's containers too, and the
// kubelet then has it prepared again.
func (s *Store) SaveClaim(uid string, r Record) error {
	err := statefile.WriteWithoutSync(s.claimFile(uid), toFile(r))
	if err != nil {
		return refusal.New(replicas.HoldsUnknown, "cannot record the claim: %v; the kubelet will try again", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims[uid] = r
	return nil
}

// RemoveClaim also succeeds for a claim that is not stored.
func (s *Store) RemoveClaim(uid string) error {
	err := os.Remove(s.claimFile(uid))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.claims, uid)
	return nil
}

// Claim returns the record of a stored claim. Its maps and slices are read-only.
func (s *Store) Claim(uid string) (r Record, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, found = s.claims[uid]
	return r, found
}

func (s *Store) claimFile(uid string) string {
	return filepath.Join(s.dir, claimPrefix+url.PathEscape(uid)+".json")
}

// claimUID undoes claimFile.
func claimUID(path string) (uid string, isClaim bool) {
	escaped, isClaim := strings.CutPrefix(strings.TrimSuffix(filepath.Base(path), ".json"), claimPrefix)
	if !isClaim {
		return "", false
	}
	uid, _ = url.PathUnescape(escaped)
	return uid, true
}
