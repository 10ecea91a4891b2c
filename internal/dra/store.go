package dra

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/atomicfile"
	"github.com/share-proxy/share-proxy/internal/util/refusal"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

const (
	storeVersion = 1
	devicesFile  = "devices.json"
	claimPrefix  = "claim-"
	// damagedDevices is the subject of the problem that the file of the devices cannot be read.
	damagedDevices = "dra devices"
)

// record is a file of the store. That of the published devices has no claim.
type record struct {
	Version int `json:"version"`
	// Devices are those of the claim, so that either file can stand in for the other.
	Devices  []pool.Device       `json:"devices"`
	Claim    pool.Claim          `json:"claim,omitzero"`
	CDINames map[string][]string `json:"cdiNames,omitempty"`
	// Spec is a copy of the claim's CDI spec. Earlier releases kept none.
	Spec *cdispec.Spec `json:"spec,omitempty"`
	// SpecRestored is set once the spec has been written from that copy. A reboot may have come in between,
	// so the vendor is asked again when the kubelet next prepares the claim.
	SpecRestored bool `json:"specRestored,omitempty"`
}

// store keeps the published devices and the prepared claims in the state directory.
type store struct {
	dir string

	mu sync.Mutex
	// claims has the read-only record of each stored claim.
	claims map[string]record
	// saved is what the file of the devices has. Only handOver uses it.
	saved []pool.Device
}

// stored is what an earlier proxy has left.
type stored struct {
	exists  bool
	devices []pool.Device
	claims  map[string]pool.Claim
	// lost has the UIDs of the claims whose file is damaged.
	lost map[string]bool
}

// openStore reads the directory. A file that is damaged is reported as a problem and left out.
func openStore(stateDir string, report func(subject string, err error)) (*store, stored) {
	s := &store{dir: filepath.Join(stateDir, "dra"), claims: map[string]record{}}
	files, _ := filepath.Glob(filepath.Join(s.dir, "*.json"))
	found, seen := stored{exists: len(files) > 0, claims: map[string]pool.Claim{}, lost: map[string]bool{}}, map[string]bool{}
	for _, path := range files {
		escaped, isClaim := strings.CutPrefix(strings.TrimSuffix(filepath.Base(path), ".json"), claimPrefix)
		uid, _ := url.PathUnescape(escaped)
		r, err := readRecord(path)
		if err != nil {
			subject := damagedDevices
			if isClaim {
				subject, found.lost[uid] = claimSubject(uid), true
			}
			report(subject, fmt.Errorf("%s is ignored: %w; change no rule of this node until its pods with claims have ended", path, err))
			continue
		}
		if isClaim {
			found.claims[uid] = r.Claim
			s.claims[uid] = r
		}
		for _, d := range r.Devices {
			if !seen[d.Name] {
				seen[d.Name], found.devices = true, append(found.devices, d)
			}
		}
	}
	return s, found
}

func readRecord(path string) (r record, _ error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil && r.Version != storeVersion {
		err = fmt.Errorf("it has version %d of the format, and this release reads %d", r.Version, storeVersion)
	}
	for _, d := range r.Devices {
		if err == nil && (d.Name == "" || d.Share <= 0 || d.Share > pool.Whole || d.Offer.Replicas <= 0) {
			err = errors.New("a device in it is not valid")
		}
	}
	return r, err
}

func (s *store) saveDevices(devices []pool.Device) error {
	if s.saved != nil && reflect.DeepEqual(s.saved, devices) {
		return nil
	}
	data, err := json.Marshal(record{Version: storeVersion, Devices: devices})
	if err == nil {
		err = atomicfile.WriteDurably(filepath.Join(s.dir, devicesFile), data)
	}
	if err != nil {
		return unwritable(s.dir, err)
	}
	s.saved = devices
	return nil
}

func (s *store) claimFile(uid string) string {
	return filepath.Join(s.dir, claimPrefix+url.PathEscape(uid)+".json")
}

// saveClaim does not wait for the disk. A loss of power ends the claim's containers too, and the
// kubelet then has it prepared again.
func (s *store) saveClaim(uid string, r record) error {
	r.Version = storeVersion
	data, err := json.Marshal(r)
	if err == nil {
		err = atomicfile.Write(s.claimFile(uid), data)
	}
	if err != nil {
		return refusal.New(replicas.HoldsUnknown,
			"cannot record the claim: %v; the kubelet will try again", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims[uid] = r
	return nil
}

func (s *store) removeClaim(uid string) error {
	if err := os.Remove(s.claimFile(uid)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.claims, uid)
	return nil
}

// claim returns the record of a stored claim.
func (s *store) claim(uid string) (r record, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, found = s.claims[uid]
	return r, found
}
