package preview

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/strictyaml"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

const maxDevices = 100_000

// Read adds the labels and devices of a node file.
func (n *Node) Read(r io.Reader) error {
	data, err := strictyaml.ReadLimited(r)
	if err != nil {
		return err
	} else if len(data) > strictyaml.MaxSize {
		return errors.New("larger than 1 MiB; use count for devices that are alike")
	}
	root, err := strictyaml.Parse(data)
	if err != nil {
		return err
	}
	root.Fields(nil, strictyaml.Fields{
		"labels": func(v strictyaml.Value) {
			v.Entries(func(key string, value strictyaml.Value) { n.Labels[key] = value.Raw() })
		},
		"devices": func(v strictyaml.Value) {
			for _, item := range v.Items() {
				n.addDevices(item)
			}
		},
	})
	return root.Err()
}

// AddDevice adds what a --device flag describes: the keys of a node file's device, as key=value,key=value.
func (n *Node) AddDevice(flag string) error {
	var pairs []string
	for pair := range strings.SplitSeq(flag, ",") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("--device %q: %q has no =; write it like count=2,product=Tesla T4,memory=16Gi", flag, pair)
		}
		k, _ := json.Marshal(strings.TrimSpace(key))
		v, _ := json.Marshal(value)
		pairs = append(pairs, fmt.Sprintf("%s: %s", k, v))
	}
	root, err := strictyaml.Parse([]byte("{" + strings.Join(pairs, ", ") + "}"))
	if err == nil {
		n.addDevices(root)
		err = root.Err()
	}
	if err != nil {
		return fmt.Errorf("--device %q: %s", flag, strings.ReplaceAll(err.Error(), "line 1: ", ""))
	}
	return nil
}

func (n *Node) addDevices(at strictyaml.Value) {
	d := rename.Device{Resource: "nvidia.com/gpu"}
	count := 1
	f := &d.Facts
	var driverLimits *bool
	at.Fields(nil, strictyaml.Fields{
		"resource": func(v strictyaml.Value) {
			name, ok := v.Text()
			if err := api.CheckResource(name); ok && err != nil {
				v.Failf("%v", err)
			}
			d.Resource = name
		},
		"id":      func(v strictyaml.Value) { d.ID, _ = v.Text() },
		"count":   func(v strictyaml.Value) { count = v.Int(1) },
		"index":   func(v strictyaml.Value) { f.Index = new(v.Int(0)) },
		"product": func(v strictyaml.Value) { f.Product, _ = v.Text() },
		"memory":  func(v strictyaml.Value) { f.MemoryMiB, _ = v.MiB() },
		"parent":  func(v strictyaml.Value) { f.Parent, _ = v.Text() },
		"pciModel": func(v strictyaml.Value) {
			f.PCIModel = readPCI(v, device.PCIModel, "8086:56a0")
		},
		"pciAddress": func(v strictyaml.Value) {
			f.PCIAddress = readPCI(v, device.PCIAddress, "0000:03:00.0")
		},
		"driverLimits": func(v strictyaml.Value) { driverLimits = new(v.Bool()) },
	})
	switch {
	case count > 1 && d.ID != "":
		at.Failf("has both an id and a count; list devices with IDs one by one")
	case len(n.Devices)+count > maxDevices:
		at.Failf("makes more than %d devices, more than a kubelet can list; lower the count", maxDevices)
	case slices.ContainsFunc(n.Devices, func(e rename.Device) bool { return e.ID == d.ID && e.Resource == d.Resource }):
		at.Failf("repeats the id %q; give each device its own", d.ID)
	case driverLimits != nil && *driverLimits && isMIG(d):
		at.Failf("has driverLimits, but NVIDIA's driver sets no limit on a MIG device; remove that key")
	default:
		for range count {
			next := complete(d, len(n.Devices))
			n.describeLimits(&next, driverLimits)
			n.Devices = append(n.Devices, next)
		}
	}
}

func readPCI(v strictyaml.Value, parse func(string) (string, bool), example string) string {
	text, ok := v.Text()
	clean, valid := parse(text)
	if ok && !valid {
		v.Failf("%q is not valid here; write it like %s", text, example)
	}
	return clean
}

// complete makes up what a description may leave out, in the shape that the vendor would give it.
func complete(d rename.Device, position int) rename.Device {
	id := fmt.Sprintf("device-%d", position)
	if strings.HasPrefix(d.Resource, "nvidia.com/") {
		kind := "GPU"
		if isMIG(d) {
			kind = "MIG"
		}
		// As long as a real UUID, since the limit on a list's size depends on it.
		id = fmt.Sprintf("%s-%08d-0000-0000-0000-000000000000", kind, position)
		d.Facts.Index = cmp.Or(d.Facts.Index, &position)
		d.WhyNoFacts = "it was not described; add it to --device or the node file"
	}
	d.ID = cmp.Or(d.ID, id)
	if address, ok := device.PCIAddress(d.ID); ok {
		d.Facts.PCIAddress = cmp.Or(d.Facts.PCIAddress, address)
	}
	if d.Facts.PCIModel != "" {
		d.Facts.PCIAddress = cmp.Or(d.Facts.PCIAddress, fmt.Sprintf("ffff:%02x:00.0", position%256))
	}
	return d
}
