package fakedra

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	cdispec "tags.cncf.io/container-device-interface/specs-go"
)

// ErrUnresolvable says that a claim was prepared with a CDI device that no spec has.
var ErrUnresolvable = errors.New("unresolvable CDI device")

// Container is what a container gets from the driver's CDI specs.
type Container struct {
	Env         map[string]string
	Mounts      []*cdispec.Mount
	DeviceNodes []*cdispec.DeviceNode
	// OtherCDI has the CDI devices of other kinds, whose specs a vendor would have written.
	OtherCDI []string
}

// Specs returns the paths of the files in the CDI directory that a runtime would read.
func (k *Kubelet) Specs() []string {
	paths, _ := filepath.Glob(filepath.Join(k.CDIDir, "*.json"))
	return paths
}

// EmptyCDIDir does what a reboot does to a directory in memory.
func (k *Kubelet) EmptyCDIDir() (err error) {
	for _, path := range k.Specs() {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// StartAgain makes the containers of a claim that the kubelet has as prepared, without a call to the driver.
func (k *Kubelet) StartAgain(claim Claim, prepared Outcome) ([]Container, error) {
	return k.startContainers(claim, prepared.devices)
}

// startContainers gives each container the CDI devices of its own request.
func (k *Kubelet) startContainers(claim Claim, devices []*drapb.Device) ([]Container, error) {
	known := k.readSpecs()
	containers := make([]Container, claim.Results[len(claim.Results)-1].Container+1)
	for i := range containers {
		containers[i].Env = map[string]string{}
		for _, d := range devices {
			if !slices.Contains(d.RequestNames, requestName(i)) {
				continue
			}
			for _, name := range d.CdiDeviceIds {
				if err := containers[i].inject(name, known); err != nil {
					return nil, err
				}
			}
		}
	}
	return containers, nil
}

func (c *Container) inject(name string, known map[string]cdispec.ContainerEdits) error {
	edits, ok := known[name]
	if !strings.HasPrefix(name, Driver+"/") {
		c.OtherCDI = append(c.OtherCDI, name)
	} else if !ok {
		return fmt.Errorf("%w %s", ErrUnresolvable, name)
	}
	for _, variable := range edits.Env {
		key, value, _ := strings.Cut(variable, "=")
		c.Env[key] = value
	}
	c.Mounts, c.DeviceNodes = append(c.Mounts, edits.Mounts...), append(c.DeviceNodes, edits.DeviceNodes...)
	return nil
}

// readSpecs returns the devices by their qualified names. Like a runtime, it skips a file that it cannot read.
func (k *Kubelet) readSpecs() map[string]cdispec.ContainerEdits {
	known := map[string]cdispec.ContainerEdits{}
	for _, path := range k.Specs() {
		var spec cdispec.Spec
		if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &spec) == nil {
			for _, d := range spec.Devices {
				known[spec.Kind+"="+d.Name] = d.ContainerEdits
			}
		}
	}
	return known
}
