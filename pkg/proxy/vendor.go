package proxy

import (
	"maps"
	"slices"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/util/names"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// vendor is what the store knows of one vendor resource. It outlives the plugin's process.
type vendor struct {
	// links are the open streams that have brought a list, oldest first. AMD's plugin registers
	// again while its first stream lives, and sends its news on either.
	links   []*link
	devices map[string]rename.Device
	source  *link // of devices
	// gone are devices that it no longer lists, kept for the pods that hold them.
	gone map[string]rename.Device
	// replies has each shared device's own last reply. They are read-only.
	replies  map[string]*pluginapi.AllocateResponse
	preStart bool
	// absences counts the times it went away, so that a late timer can tell that it came back.
	absences int
}

// current returns the link to call, or nil while the vendor is away.
func (v *vendor) current() *link {
	if v == nil || len(v.links) == 0 {
		return nil
	}
	return v.links[len(v.links)-1]
}

// takeList replaces a resource's devices with those that came over l.
func (s *state) takeList(l *link, list []*pluginapi.Device) {
	v := s.vendors[l.resource]
	if v == nil {
		v = &vendor{gone: map[string]rename.Device{}, replies: map[string]*pluginapi.AllocateResponse{}}
		s.vendors[l.resource] = v
	}
	if !slices.Contains(v.links, l) {
		v.links, v.preStart = append(v.links, l), l.options.PreStartRequired
	}
	devices := make(map[string]rename.Device, len(list))
	for _, d := range list {
		device := rename.Device{Resource: l.resource, ID: d.ID, Faulty: d.Health != pluginapi.Healthy}
		for _, node := range d.Topology.GetNodes() {
			device.NUMA = append(device.NUMA, node.GetID())
		}
		devices[d.ID] = device
	}
	// Some plugins report a fault only by leaving the device out.
	v.replaceDevices(devices, true)
	v.source, l.devices = l, devices
}

// dropLink forgets a stream that has ended. Its last list may have been read only after that of the
// registration that replaced it, which then counts again.
func (v *vendor) dropLink(l *link) {
	v.links = slices.DeleteFunc(v.links, func(other *link) bool { return other == l })
	if next := v.current(); v.source == l && next != nil && next.registered.After(l.registered) {
		v.replaceDevices(next.devices, true)
		v.source, v.preStart = next, next.options.PreStartRequired
	}
}

func (v *vendor) replaceDevices(devices map[string]rename.Device, missingIsFault bool) {
	maps.Copy(v.gone, v.devices)
	for id, d := range v.gone {
		if _, listed := devices[id]; listed {
			delete(v.gone, id)
		} else {
			d.Gone, d.Faulty = true, d.Faulty || missingIsFault
			v.gone[id] = d
			delete(v.replies, id)
		}
	}
	v.devices = devices
}

// devices joins the vendors' lists with the facts.
func (s *state) devices() (all []rename.Device) {
	for _, v := range s.vendors {
		for _, known := range []map[string]rename.Device{v.devices, v.gone} {
			for id, d := range known {
				hardware, _ := names.Unreplicated(id)
				d.Away, d.Replayable, d.Facts = v.current() == nil, v.replies[id] != nil, s.facts[hardware]
				all = append(all, d)
			}
		}
	}
	return all
}

// forgetUnheld drops the gone devices that nobody holds, and the vendors with nothing left.
// It reports whether the plan has devices that are now forgotten.
func (s *state) forgetUnheld() (forgot bool) {
	anyGone := false
	for _, v := range s.vendors {
		anyGone = anyGone || len(v.gone) > 0
	}
	if anyGone {
		for _, u := range s.plan.Usage() {
			if u.Gone && len(u.Holds) == 0 {
				delete(s.vendors[u.Resource].gone, u.ID)
				forgot = true
			}
		}
	}
	maps.DeleteFunc(s.vendors, func(_ string, v *vendor) bool { return len(v.links)+len(v.devices)+len(v.gone) == 0 })
	return forgot
}

// needsPreStart reports whether a vendor behind name asks for PreStartContainer.
func (s *state) needsPreStart(name string) bool {
	if !slices.ContainsFunc(slices.Collect(maps.Values(s.vendors)), func(v *vendor) bool { return v.preStart }) {
		return false
	}
	for _, u := range s.plan.Usage() {
		_, behind := u.Free[name]
		for _, h := range u.Holds {
			behind = behind || h.Name == name
		}
		if behind && s.vendors[u.Resource].preStart {
			return true
		}
	}
	return false
}
