package dra

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	"tags.cncf.io/container-device-interface/pkg/cdi"
	"tags.cncf.io/container-device-interface/pkg/parser"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/share-proxy/share-proxy/internal/util/names"
	"github.com/share-proxy/share-proxy/internal/util/refusal"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

const cdiClass = "claim"

// toCDI turns the replies for a claim's requests into a spec with one device for each. It returns the
// CDI devices of each request: that one, and those that the vendor named.
func toCDI(uid string, replies map[string]*pluginapi.ContainerAllocateResponse) (*cdispec.Spec, map[string][]string, error) {
	spec, cdiNames := &cdispec.Spec{Kind: names.Driver + "/" + cdiClass}, map[string][]string{}
	for i, request := range slices.Sorted(maps.Keys(replies)) {
		reply, name := replies[request], fmt.Sprintf("%s-%d", uid, i)
		vendors, err := vendorCDINames(reply)
		if err != nil {
			return nil, nil, refusal.New(replicas.ReplyClash,
				`cannot hand the vendor's reply over as CDI: %v; offer these devices without "via: dra"`, err)
		}
		spec.Devices = append(spec.Devices, cdispec.Device{Name: name, ContainerEdits: edits(reply)})
		// Ours comes last, so that the vendor's reply and the offer's variables win over its spec.
		cdiNames[request] = append(vendors, parser.QualifiedName(names.Driver, cdiClass, name))
	}
	version, err := cdispec.MinimumRequiredVersion(spec)
	spec.Version = version
	return spec, cdiNames, err
}

// vendorCDINames returns the CDI devices that a reply names, or what it has that CDI cannot carry.
func vendorCDINames(reply *pluginapi.ContainerAllocateResponse) (all []string, _ error) {
	if len(reply.ProtoReflect().GetUnknown()) > 0 {
		return nil, fmt.Errorf("it has fields of a newer device plugin API")
	}
	for _, key := range slices.Sorted(maps.Keys(reply.Annotations)) {
		if !strings.HasPrefix(key, cdi.AnnotationPrefix) {
			return nil, fmt.Errorf("it has the annotation %q", key)
		}
	}
	_, all, err := cdi.ParseAnnotations(reply.Annotations)
	for _, d := range reply.CdiDevices {
		all = append(all, d.Name)
	}
	slices.Sort(all)
	return slices.Compact(all), err
}

func edits(reply *pluginapi.ContainerAllocateResponse) (e cdispec.ContainerEdits) {
	for _, name := range slices.Sorted(maps.Keys(reply.Envs)) {
		e.Env = append(e.Env, name+"="+reply.Envs[name])
	}
	for _, m := range reply.Mounts {
		access := "rw"
		if m.ReadOnly {
			access = "ro"
		}
		e.Mounts = append(e.Mounts, &cdispec.Mount{HostPath: m.HostPath, ContainerPath: m.ContainerPath, Type: "bind", Options: []string{"rbind", "rprivate", access}})
	}
	for _, d := range reply.Devices {
		e.DeviceNodes = append(e.DeviceNodes, &cdispec.DeviceNode{Path: d.ContainerPath, HostPath: d.HostPath, Permissions: d.Permissions})
	}
	return e
}

func specFile(uid string) string {
	return cdi.GenerateTransientSpecName(names.Driver, cdiClass, uid) + ".json"
}

// hasSpec is false after a reboot, which empties the directory.
func (f *FrontEnd) hasSpec(uid string) bool {
	_, err := os.Stat(filepath.Join(f.CDIDir, specFile(uid)))
	return err == nil
}

func (f *FrontEnd) writeSpec(uid string, spec *cdispec.Spec) error {
	if err := f.specs.WriteSpec(spec, specFile(uid)); err != nil {
		return refusal.New(replicas.ReplyClash,
			"cannot write the claim's CDI spec: %v; check the vendor's reply, and that %s is writable", err, f.CDIDir)
	}
	return nil
}

func (f *FrontEnd) removeSpec(uid string) error {
	if f.specs == nil { // the directory is not mounted
		return nil
	}
	return f.specs.RemoveSpec(specFile(uid))
}
