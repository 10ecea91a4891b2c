package meter

import (
	"context"
	"errors"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/hardware/sysfs"
)

var errDRMHangs = errors.New("the driver of an AMD or Intel card does not answer; see the node's dmesg")

// drmMeter measures the cards whose drivers use the kernel's DRM, such as AMD's and Intel's. It reads a
// card from sysfs, and its processes from fdinfo. The ID of such a card is its PCI address.
type drmMeter struct {
	sysfs   string
	cgroups cgroup.Tree
	fdinfo  *DRM
	driver  caller
}

func newDRMMeter(from Sources) *drmMeter {
	return &drmMeter{sysfs: from.Sysfs, cgroups: from.Cgroups, fdinfo: NewDRM(from.Proc, from.Sysfs)}
}

func (m *drmMeter) Measures(c Card) bool { return !c.ID.IsNVIDIA() && m.dirOf(c).HasDRM() }

func (m *drmMeter) dirOf(c Card) sysfs.Card { return sysfs.CardAt(m.sysfs, string(c.ID)) }

func (m *drmMeter) Read(ctx context.Context, req Request) Readings {
	readings, err := m.driver.call(ctx, func() (Readings, error) { return m.read(req), nil })
	if err == nil {
		return readings
	}
	failed := Readings{}
	for _, c := range req.Cards {
		failed[c.ID] = Reading{Err: errDRMHangs}
	}
	return failed
}

// read can hang for as long as the driver does.
func (m *drmMeter) read(req Request) Readings {
	readings := Readings{}
	for _, c := range req.Cards {
		r := ReadSysfs(m.dirOf(c))
		r.Limits = readLimits(m.cgroups, c.LimitedPods, dmemLimits(m.cgroups, string(c.ID)))
		readings[c.ID] = r
	}
	if !req.Processes {
		return readings
	}
	uses, err := m.readProcesses(req)
	for id, r := range readings {
		r.Uses = uses[id]
		r.Listed = err == nil
		r.Err = err
		readings[id] = r
	}
	return readings
}

func (m *drmMeter) readProcesses(req Request) (map[device.DriverID][]Use, error) {
	if req.FDInfoDenied != nil {
		return nil, req.FDInfoDenied
	}
	held := map[string][]device.DriverID{}
	for _, c := range req.Cards {
		for _, pod := range c.Pods {
			held[pod] = append(held[pod], c.ID)
		}
	}
	return m.fdinfo.Read(held, time.Now())
}
