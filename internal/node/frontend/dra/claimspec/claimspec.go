// Package claimspec turns the vendors' replies for a claim into a CDI spec, and keeps that where the runtime looks for it.
package claimspec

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

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/refusal"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

const (
	cdiClass = "claim"
	// nvidiaCard starts the CDI name that NVIDIA's plugin gives a card.
	nvidiaCard = "k8s.device-plugin.nvidia.com/gpu="
	// maxLinks ends a loop of symbolic links.
	maxLinks = 40
)

// Names are the qualified names of a claim's CDI devices, by request.
type Names map[string][]string

// Build turns the replies for a claim's requests into a spec with one device for each. It returns the
// CDI devices of each request: that one, and those that the vendor named.
func Build(uid string, replies map[string]*pluginapi.ContainerAllocateResponse) (*cdispec.Spec, Names, error) {
	spec := &cdispec.Spec{Kind: api.Driver + "/" + cdiClass}
	cdiNames := Names{}
	for i, request := range slices.Sorted(maps.Keys(replies)) {
		reply := replies[request]
		name := fmt.Sprintf("%s-%d", uid, i)
		vendors, err := vendorCDINames(reply)
		if err != nil {
			return nil, nil, err
		}
		spec.Devices = append(spec.Devices, cdispec.Device{Name: name, ContainerEdits: edits(reply, vendors)})
		// Ours comes first. Through the device plugin API too, the vendor's spec wins over its reply.
		cdiNames[request] = append([]string{parser.QualifiedName(api.Driver, cdiClass, name)}, vendors...)
	}
	version, err := cdispec.MinimumRequiredVersion(spec)
	spec.Version = version
	return spec, cdiNames, err
}

// Check refuses a reply that CDI cannot carry.
func Check(reply *pluginapi.ContainerAllocateResponse) error {
	_, err := vendorCDINames(reply)
	return err
}

// vendorCDINames returns the CDI devices that a reply names. It refuses one that CDI cannot carry.
func vendorCDINames(reply *pluginapi.ContainerAllocateResponse) ([]string, error) {
	refuse := func(why string) ([]string, error) {
		return nil, refusal.New(replicas.ReplyClash,
			`cannot hand the vendor's reply over as CDI: %s; offer these devices without "via: dra"`, why)
	}
	if len(reply.ProtoReflect().GetUnknown()) > 0 {
		return refuse("it has fields of a newer device plugin API")
	}
	for _, key := range slices.Sorted(maps.Keys(reply.Annotations)) {
		if !strings.HasPrefix(key, cdi.AnnotationPrefix) {
			return refuse(fmt.Sprintf("it has the annotation %q", key))
		}
	}
	asEdits := cdi.ContainerEdits{ContainerEdits: new(edits(reply, nil))}
	if err := asEdits.Validate(); err != nil {
		return refuse(err.Error())
	}
	_, all, err := cdi.ParseAnnotations(reply.Annotations)
	if err != nil {
		return refuse(err.Error())
	}
	for _, d := range reply.CdiDevices {
		all = append(all, d.Name)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// edits translates a reply. Vendors are the CDI devices that it names.
func edits(reply *pluginapi.ContainerAllocateResponse, vendors []string) (e cdispec.ContainerEdits) {
	cardsAsCDI := slices.ContainsFunc(vendors, func(name string) bool { return strings.HasPrefix(name, nvidiaCard) })
	for _, name := range slices.Sorted(maps.Keys(reply.Envs)) {
		value := reply.Envs[name]
		// NVIDIA's spec sets this too, so that its runtime does not add the cards twice. But a spec's own edits
		// are applied only once, and a container's second request would undo them.
		if cardsAsCDI && name == api.EnvVisibleDevices {
			value = "void"
		}
		e.Env = append(e.Env, name+"="+value)
	}
	for _, m := range reply.Mounts {
		access := "rw"
		if m.ReadOnly {
			access = "ro"
		}
		e.Mounts = append(e.Mounts, &cdispec.Mount{
			HostPath:      m.HostPath,
			ContainerPath: m.ContainerPath,
			Type:          "bind",
			Options:       []string{"rbind", "rprivate", access},
		})
	}
	for _, d := range reply.Devices {
		e.DeviceNodes = append(e.DeviceNodes, &cdispec.DeviceNode{
			Path:        d.ContainerPath,
			HostPath:    followLinks(d.HostPath),
			Permissions: d.Permissions,
		})
	}
	return e
}

// followLinks returns the file that a device's path stands for. A runtime follows links for the device
// plugin API, but not for CDI. Only the link has to be mounted in this container, and not its target.
func followLinks(path string) string {
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = target
	}
	return path
}
