package cluster

import (
	"os"
	"path/filepath"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// busDir holds a node's made-up PCI devices. The hook in cluster.sh shows them to the proxy in place of the machine's.
const busDir = "/var/lib/made-up-pci"

// makeBus gives the node a server's VGA controller, and a card of NVIDIA's if it has any.
func (n *Node) makeBus() {
	n.t.Helper()
	const vga, card = "0000:fd:00.0", "0000:fe:00.0" // no card of the stand-in NVML has these addresses
	add := func(address, vendor, class string) {
		dir := filepath.Join(n.HostPath(busDir), address)
		n.must(os.MkdirAll(dir, 0o755))
		n.must(os.WriteFile(filepath.Join(dir, "vendor"), []byte(vendor+"\n"), 0o644))
		n.must(os.WriteFile(filepath.Join(dir, "class"), []byte(class+"\n"), 0o644))
	}
	add(vga, "0x1a03", "0x030000")
	n.must(os.RemoveAll(filepath.Join(n.HostPath(busDir), card)))
	if len(n.gpus.Cards) > 0 {
		add(card, "0x10de", "0x030200")
	}
}

// PlugIn gives cards and their driver to a further node that had none.
func (n *Node) PlugIn(cards ...fakenvml.Card) {
	n.t.Helper()
	n.gpus.Cards = cards
	n.makeBus()
	n.startDriver()
}

// startDriver has NVML answer with the node's cards.
func (n *Node) startDriver() {
	n.t.Helper()
	n.must(n.installNVML())
	n.ChangeGPUs(func(*fakenvml.Config) {})
}

// Unplug takes a further node's cards off its PCI bus, and NVML from the containers that start afterwards.
func (n *Node) Unplug() {
	n.t.Helper()
	n.gpus.Cards = nil
	n.makeBus()
	n.must(os.Remove(filepath.Join(n.HostPath(nvmlDir), fakenvml.Library)))
}
