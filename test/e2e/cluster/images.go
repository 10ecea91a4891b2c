package cluster

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	"github.com/share-proxy/share-proxy/tools/image"
)

// The images on the nodes.
const (
	// ProxyImage is built from the checkout.
	ProxyImage = proxyRepository + ":" + imageTag
	// VendorImage holds NVIDIA's device plugin, unmodified.
	VendorImage = "localhost/nvidia-device-plugin:" + imageTag
	// IntelImage and GenericImage hold those plugins, unmodified; see [Node.AddIntelCards].
	IntelImage   = "localhost/intel-gpu-plugin:" + imageTag
	GenericImage = "localhost/generic-device-plugin:" + imageTag
	// BusyboxImage runs workloads, and is the sandbox image that cluster.sh names.
	BusyboxImage = "localhost/busybox:" + imageTag

	proxyRepository = "localhost/share-proxy"
	imageTag        = "e2e"
)

// idle is a shell script that waits until it is told to stop.
const idle = "trap 'exit 0' TERM; sleep 2147483647 & wait"

func (c *Cluster) buildFixtures() error {
	if err := os.Mkdir(c.imageDir(), 0o755); err != nil {
		return err
	}
	if _, err := fakenvml.Build(c.State); err != nil {
		return err
	}
	if err := c.nodes[0].installNVML(); err != nil {
		return err
	}
	if err := c.buildBusybox(BusyboxImage); err != nil {
		return err
	}
	return errors.Join(c.loadProgram(VendorImage, nvidiaProgram), c.loadProxy())
}

// loadProxy puts the controller only into the first node's copy of the image, since each test imports the further nodes' anew.
func (c *Cluster) loadProxy() error {
	im, err := image.Program(ProxyImage, proxyProgram.path(c.Root), proxyProgram.name())
	if err != nil {
		return err
	}
	if err := im.WriteFile(c.imageFile(im)); err != nil {
		return err
	}
	if err := im.AddProgram(controllerProgram.path(c.Root), controllerProgram.name()); err != nil {
		return err
	}
	whole := filepath.Join(c.State, "share-proxy.tar")
	if err := im.WriteFile(whole); err != nil {
		return err
	}
	return c.nodes[0].importImage(whole)
}

func (c *Cluster) buildOtherPlugins() error {
	if err := build(c.Root, intelProgram, genericProgram); err != nil {
		return err
	}
	return errors.Join(c.loadProgram(IntelImage, intelProgram), c.loadProgram(GenericImage, genericProgram))
}

func (c *Cluster) loadProgram(name string, p program) error {
	im, err := image.Program(name, p.path(c.Root), p.name())
	if err != nil {
		return err
	}
	return c.load(im)
}

// BusyboxWith puts an image like [BusyboxImage] on the nodes, under that name and with variables of its own.
func (n *Node) BusyboxWith(name string, env ...string) {
	n.t.Helper()
	n.must(n.cluster.buildBusybox(name, env...))
}

func (c *Cluster) buildBusybox(name string, env ...string) error {
	binary, err := exec.LookPath("busybox")
	if err != nil {
		return err
	}
	applets, err := output(exec.Command(binary, "--list"))
	if err != nil {
		return err
	}
	im, err := image.Program(name, binary, "busybox")
	if err != nil {
		return err
	}
	for applet := range strings.FieldsSeq(applets) {
		im.Links["/bin/"+applet] = im.Entrypoint[0]
	}
	im.Entrypoint = []string{"/bin/sh", "-c", idle}
	im.Env = env
	return c.load(im)
}

// load puts an image on every node, and keeps it for those that join later.
func (c *Cluster) load(im image.Image) error {
	file := c.imageFile(im)
	if err := im.WriteFile(file); err != nil {
		return err
	}
	return c.nodes.each(func(n *Node) error { return n.importImage(file) })
}

func (n *Node) importImage(file string) error {
	args := []string{"ctr", "images", "import"}
	if n.Name == vmName {
		args = append(args, "--local") // much faster under emulation; containerd 1.6 lacks the flag
	}
	_, err := output(n.Command(append(args, file)...))
	return err
}

func (c *Cluster) imageFile(im image.Image) string {
	return filepath.Join(c.imageDir(), filepath.Base(im.Name)+".tar")
}

func (c *Cluster) imageDir() string { return filepath.Join(c.State, "images") }
