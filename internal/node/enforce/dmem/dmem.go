// Package dmem sets a pod's memory limits on AMD's and Intel's cards, before its containers start. It writes
// them to the pod's cgroup, where the kernel holds them whether or not the proxy runs.
package dmem

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Setter writes what the core's books say. Its method may be called from any goroutine.
type Setter struct {
	Core    *core.Core
	Cgroups cgroup.Tree
	// Pods is nil if there is no Pod watch.
	Pods core.PodWatch

	// mu makes the last write that of the newest books, when two of a pod's claims are prepared at once.
	mu sync.Mutex
}

// Set is a [core.SetLimits]. It writes the pod's total for each card, so calling it again does no harm.
func (s *Setter) Set(podUID string, granted map[device.Ref]containerenv.Limit) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	snap, books := s.Core.Books(core.LastSeen(s.Pods))
	for ref, limit := range granted {
		card, account, err := findAccount(snap.Devices, books, ref, podUID)
		if err != nil && limit.Method != containerenv.LimitByDmem {
			continue // the grant has promised no limit from the kernel
		}
		if err == nil && account.LimitMiB > 0 {
			err = s.write(card, account)
		}
		if err != nil {
			return fmt.Errorf("the container waits, since its memory limit on %s cannot be set: %w", ref.ID, err)
		}
	}
	return nil
}

// findAccount returns a pod's account on the card of a device, if dmem can hold a limit there.
func findAccount(devices []rename.Assignment, books core.Books, ref device.Ref, podUID string) (*core.Card, *core.Account, error) {
	i := slices.IndexFunc(devices, func(d rename.Assignment) bool { return d.Resource == ref.Resource && d.ID == ref.ID })
	if i < 0 {
		return nil, nil, errors.New("no vendor's plugin lists the device")
	}
	d := devices[i].Device
	card := books.Card(core.DriverIDOf(d))
	switch {
	case card == nil || card.IsNVIDIA():
		return nil, nil, errors.New("sysfs shows no card of AMD or Intel behind the device")
	case !d.Facts.DriverLimits:
		return nil, nil, errors.New(d.Facts.WhyNoLimit)
	case podUID == "":
		return nil, nil, errors.New("its claim is reserved for no single pod, as in a PodGroup; give each pod a claim of its own")
	}
	account := card.AccountOf(podUID)
	if account == nil {
		return nil, nil, errors.New("the proxy has not seen the pod yet")
	}
	return card, account, nil
}

// write sets the limit on each of an account's pods that has a cgroup. The kubelet does not say which of
// the pods that share a claim it is starting, and the others may have none.
func (s *Setter) write(card *core.Card, account *core.Account) error {
	kubepods, err := s.Cgroups.Kubepods()
	if err != nil {
		return err
	}
	capacity, err := s.Cgroups.Capacity(string(card.DriverID))
	if err != nil {
		return err
	}
	written := false
	for _, pod := range account.Members {
		dir, err := kubepods.Pod(pod.UID)
		if err != nil {
			continue
		}
		if err := dir.SetMax(divide(account.LimitMiB<<20, capacity)); err != nil {
			return err
		}
		written = true
	}
	if !written {
		return fmt.Errorf("%w below %s; the kubelet must run with cgroupsPerQOS", cgroup.ErrNoPod, kubepods)
	}
	return nil
}

// divide spreads a limit over a card's regions by their sizes. Intel's cards have one for each tile.
func divide(bytes int64, capacity cgroup.Regions) cgroup.Regions {
	total := capacity.Sum()
	limits := cgroup.Regions{}
	for name, size := range capacity {
		high, low := bits.Mul64(uint64(bytes), uint64(size))
		share, _ := bits.Div64(high, low, uint64(total))
		limits[name] = int64(share)
	}
	return limits
}
