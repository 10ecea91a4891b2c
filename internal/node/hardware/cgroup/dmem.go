package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// This file has the files of the controller dmem. Each has a line for each region of a card's memory.

// Regions has a number of bytes for each region, by its name.
type Regions map[string]int64

// Sum adds up the regions.
func (r Regions) Sum() (bytes int64) {
	for _, each := range r {
		bytes += each
	}
	return bytes
}

// Capacity returns the sizes of the regions of the AMD or Intel card at a PCI address. An error says why dmem
// cannot limit pods there, and what to do.
func (t Tree) Capacity(pciAddress string) (Regions, error) {
	kubepods, err := t.Kubepods()
	if err != nil {
		return nil, err
	}
	regions, err := Dir(t).read("dmem.capacity", "drm/"+pciAddress+"/vram")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("the node's kernel lacks the cgroup controller dmem; use Linux 6.15 or later, built with CONFIG_CGROUP_DMEM")
	case err != nil:
		return nil, err
	case regions.Sum() == 0:
		return nil, errors.New("the card's driver has registered no memory with the cgroup controller dmem; " +
			"use amdgpu from Linux 6.15, or xe from 6.14")
	case !kubepods.HasController("dmem"):
		return nil, errors.New("the cgroup controller dmem is not enabled for pods; restart the kubelet, which enables it")
	}
	return regions, nil
}

// CheckWritable says why the proxy cannot set limits in the tree, if so.
func (t Tree) CheckWritable() error {
	// The tree's root has the mode 0555, so only a process with the capability DAC_OVERRIDE could write there.
	kubepods, err := t.Kubepods()
	if err != nil {
		return err
	}
	if err := unix.Access(string(kubepods), unix.W_OK); err != nil {
		return fmt.Errorf("the proxy cannot write to the node's cgroup tree (%w); "+
			"add the kustomize component memory-limit-dmem, or set the chart's memoryLimit.dmem", err)
	}
	return nil
}

// NVIDIAController returns the controller by which NVIDIA's driver tells cgroups apart on this node.
func (t Tree) NVIDIAController() string {
	if regions, _ := Dir(t).read("dmem.capacity", "nvidia/"); len(regions) > 0 {
		return "dmem"
	}
	return "misc"
}

// Max returns a cgroup's limits for those regions of a card that have one.
func (d Dir) Max(pciAddress string) (Regions, error) {
	return d.read("dmem.max", "drm/"+pciAddress+"/vram")
}

// Current returns what is charged to a cgroup on a card.
func (d Dir) Current(pciAddress string) (Regions, error) {
	return d.read("dmem.current", "drm/"+pciAddress+"/vram")
}

// SetMax sets a cgroup's limits for some regions.
func (d Dir) SetMax(limits Regions) error {
	// Without O_CREATE, a cgroup that lacks the controller gives an error that says so.
	file, err := os.OpenFile(string(d.join("dmem.max")), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		// The kernel takes one region in each write.
		if _, err := fmt.Fprintf(file, "%s %d\n", name, limits[name]); err != nil {
			return err
		}
	}
	return nil
}

// read returns the regions whose names have a prefix. It leaves out those whose value is "max".
func (d Dir) read(file, prefix string) (Regions, error) {
	text, err := os.ReadFile(string(d.join(file)))
	if err != nil {
		return nil, err
	}
	regions := Regions{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		bytes, err := strconv.ParseInt(value, 10, 64)
		if err == nil && strings.HasPrefix(name, prefix) {
			regions[name] = bytes
		}
	}
	return regions, nil
}
