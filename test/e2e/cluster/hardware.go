package cluster

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// DriverRoot is where [Node.InstallDriver] puts NVIDIA's driver on the node, as the GPU Operator does.
const DriverRoot = "/run/nvidia/driver"

// IntelCard is a made-up card.
type IntelCard struct {
	Address string // such as 0000:03:00.0
	Model   string // such as 0x56a0
}

// AddIntelCards makes up the cards' part of /sys, and their nodes in /dev/dri: card0 and renderD128
// for the first, and so on. It returns the patch that shows that /sys to the named containers and the proxy.
func (n *Node) AddIntelCards(cards []IntelCard, containers ...string) (spec Object) {
	n.t.Helper()
	n.must(n.cluster.loadOtherPlugins())
	sys, err := os.MkdirTemp(n.dir(), "sys") // the virtual machine sees this folder too
	n.must(err)
	link := func(target string, path ...string) {
		n.must(os.MkdirAll(filepath.Join(sys, filepath.Join(path[:len(path)-1]...)), 0o755))
		n.must(os.Symlink(target, filepath.Join(sys, filepath.Join(path...))))
	}
	for i, card := range cards {
		device := filepath.Join("devices/pci0000:00", card.Address)
		link("../../../"+device, "bus/pci/devices", card.Address)
		link("../../../bus/pci/drivers/i915", device, "driver")
		for name, text := range map[string]string{"vendor": "0x8086", "device": card.Model, "class": "0x030000"} {
			n.must(os.WriteFile(filepath.Join(sys, device, name), []byte(text+"\n"), 0o644))
		}
		for _, node := range []string{fmt.Sprint("card", i), fmt.Sprint("renderD", 128+i)} {
			link("../../../"+card.Address, device, "drm", node, "device")
			link("../../"+filepath.Join(device, "drm", node), "class/drm", node)
			n.makeDevice("/dev/dri/" + node)
		}
	}
	mount := func(name string) Object {
		return Object{"name": name, "volumeMounts": []Object{{"name": "made-up-sys", "mountPath": "/sys", "readOnly": true}}}
	}
	volumes := []Object{{"name": "made-up-sys", "hostPath": Object{"path": sys}}, {"name": "drm", "hostPath": Object{"path": sys + "/class/drm"}}}
	spec = Object{"initContainers": []Object{mount(ProxyContainer)}, "volumes": volumes}
	var mounts []Object
	for _, name := range containers {
		mounts = append(mounts, mount(name))
		spec["containers"] = mounts
	}
	return spec
}

// InstallDriver puts what NVIDIA's plugin needs for a CDI spec under [DriverRoot]: the libraries,
// and a device node for each card.
func (n *Node) InstallDriver() {
	n.t.Helper()
	lib := DriverRoot + "/usr/lib64/"
	n.Run("mkdir", "-p", lib)
	for _, name := range []string{"libcuda.so.", "libnvidia-ml.so."} {
		n.Run("touch", lib+name+cmp.Or(n.gpus.Driver, "580.0.0"))
	}
	n.makeDevice(DriverRoot + "/dev/nvidiactl")
	for i := range n.gpus.Cards {
		n.makeDevice(fmt.Sprint(DriverRoot, "/dev/nvidia", i))
	}
}

// makeDevice makes a node that is another name of /dev/null, unless the virtual machine's driver has that device.
func (n *Node) makeDevice(path string) {
	n.t.Helper()
	create := `mknod "$0" c 1 3`
	if n.Name == vmName {
		create = `own=/dev/${0##*/dev/} && if [ -c "$own" ]; then cp -an "$own" "$0"; else ` + create + `; fi`
	}
	n.Run("sh", "-c", `mkdir -p "${0%/*}" && `+create, path)
}

// removeHardware undoes the above. The node's /dev and /run are its own.
func (n *Node) removeHardware() {
	n.t.Helper()
	n.Run("sh", "-c", "rm -rf /dev/dri /run/nvidia /run/cdi/*")
}

// Files lists what matches a pattern in the pod's main container, sorted and with spaces between.
func (n *Node) Files(pod Pod, pattern string) string {
	n.t.Helper()
	return strings.Join(strings.Fields(n.Run("kubectl", "exec", pod.Metadata.Name, "--container", MainContainer, "--",
		"sh", "-c", "for f in "+pattern+"; do [ ! -e $f ] || echo ${f##*/}; done")), " ")
}

// WithholdNVML returns a patch under which the proxy's container of the standalone layout lacks NVML.
// After release, new containers get it and running ones do not, as under NVIDIA's toolkit.
func (n *Node) WithholdNVML() (spec Object, release func()) {
	n.t.Helper()
	link := filepath.Join(n.t.TempDir(), "nvml")
	n.must(os.Symlink(n.t.TempDir(), link))
	return Object{"volumes": []Object{{"name": "fake-nvml", "hostPath": Object{"path": link}}}}, func() {
		n.must(os.Remove(link))
		n.must(os.Symlink(nvmlDir, link))
	}
}
