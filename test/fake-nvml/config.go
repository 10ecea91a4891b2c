package fakenvml

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// The library's tables have fixed sizes.
const (
	maxCards     = 32
	maxMIGs      = 7
	maxProcesses = 256
)

// DriverWithLimits is a version of the first branch that can limit a cgroup's memory.
const DriverWithLimits = "615.0.0"

// Config describes a machine and its faults.
type Config struct {
	// Cards are in NVML's index order.
	Cards []Card
	// InitFails makes Init answer DRIVER_NOT_LOADED.
	InitFails bool
	// Driver is the driver's version, 580.0.0 if empty. Before [DriverWithLimits], the calls for memory limits answer NOT_SUPPORTED.
	Driver string
	// Early535 makes the driver 535.54, whose process lists have larger entries than any other branch's.
	Early535 bool
	// Hang names a C function, without its version suffix, such as "nvmlDeviceGetMemoryInfo" or
	// "nvmlInit". Calls to it block until a Config without it is written. Other calls carry on.
	Hang string
}

// Card is one GPU.
type Card struct {
	UUID     string
	Name     string // the product, such as "Tesla T4"
	TotalMiB uint64
	// ReservedMiB is the driver's own part of the total. UsedMiB does not include it.
	ReservedMiB uint64
	UsedMiB     uint64
	PCIAddress  string // such as "0000:03:00.0"
	PCIDevice   uint16 // the model, such as 0x1eb8; the vendor is always 10de
	// MIGs puts the card in MIG mode. A card without any answers that it does not support MIG.
	MIGs []MIG
	// MemoryUnsupported makes memory queries answer NOT_SUPPORTED, as on cards with unified memory.
	MemoryUnsupported bool
	// LimitsUnsupported makes the calls for memory limits answer NOT_SUPPORTED whatever the driver, as MIG mode does.
	LimitsUnsupported bool
	// Lost makes every call about the card answer GPU_IS_LOST, as when it has fallen off the bus.
	Lost bool
	// Xid raises that error once each time it changes to a value other than 0. Listeners that
	// register later do not hear it. NVIDIA's plugin treats 79, for one, as fatal.
	Xid uint32
	// Busy is the card's utilisation in percent.
	Busy int
	// Processes add their memory to UsedMiB. ProcessesFail makes the lists of them answer UNKNOWN.
	Processes     []Process
	ProcessesFail bool
}

// Process is an entry in the lists of a card or a MIG device. It stays there whether or not its PID exists.
type Process struct {
	PID int
	// MiB is [NoFigure] if the driver does not know it.
	MiB int64
	// Lists defaults to [Compute].
	Lists List
	// Busy and Encoder are its utilisation in percent.
	Busy, Encoder int
}

// NoFigure stands for NVML's "not available".
const NoFigure = -1

// List is a set of NVML's lists of processes.
type List int

// The lists.
const (
	Compute List = 1 << iota
	Graphics
	MPS
)

// MIG is one MIG device. NVIDIA's plugin works out the "5gb" of a resource name by itself, from
// the share of the card's memory, so TotalMiB should agree with Profile.
type MIG struct {
	UUID      string
	Profile   string // such as "1g.5gb"
	TotalMiB  uint64
	UsedMiB   uint64
	Processes []Process
}

// NewCard returns a card whose UUID and PCI address follow from its index.
func NewCard(index int, name string, totalMiB uint64) Card {
	return Card{
		UUID:       fmt.Sprintf("GPU-%08x-0000-4000-8000-000000000000", index),
		Name:       name,
		TotalMiB:   totalMiB,
		PCIAddress: fmt.Sprintf("0000:%02x:00.0", 0xa0+index),
		PCIDevice:  0x1eb8,
	}
}

// Region is the card's name in a cgroup's dmem files. The library keeps a hard limit in dmem.max and a soft one in
// dmem.min, and reports dmem.current as the charged use. A plain directory serves as well as a cgroup.
func (c Card) Region() string {
	domain, rest, _ := strings.Cut(strings.ToLower(c.PCIAddress), ":")
	return fmt.Sprintf("nvidia/%08s:%s/vidmem", domain, rest)
}

// Write replaces the file at path in one step, so that the library never reads half of it.
func (c Config) Write(path string) error {
	text, err := c.encode()
	if err != nil {
		return fmt.Errorf("describe the stand-in's cards: %w", err)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".fake-nvml")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// MIGMinors returns what the driver would show in /proc/driver/nvidia-caps/mig-minors.
// NVIDIA's plugin reads that file, and refuses a MIG device that is not in it.
func (c Config) MIGMinors() string {
	var text strings.Builder
	minor := 0
	for i, card := range c.Cards {
		for j := range card.MIGs {
			fmt.Fprintf(&text, "gpu%d/gi%d/access %d\n", i, j+1, minor)
			fmt.Fprintf(&text, "gpu%d/gi%d/ci0/access %d\n", i, j+1, minor+1)
			minor += 2
		}
	}
	return text.String()
}

var (
	driverForm  = regexp.MustCompile(`^\S{1,31}$`)
	uuidForm    = regexp.MustCompile(`^\S{1,95}$`)
	nameForm    = regexp.MustCompile(`^\S.{0,63}$`)
	addressForm = regexp.MustCompile(`^[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}\.[0-7]$`)
	profileForm = regexp.MustCompile(`^[12347]g\.\d{1,4}gb$`)
)

// encode gives the lines that csrc/state.c parses.
func (c Config) encode() (string, error) {
	if len(c.Cards) > maxCards {
		return "", fmt.Errorf("%d cards are more than the limit of %d", len(c.Cards), maxCards)
	}
	var text strings.Builder
	if c.InitFails {
		text.WriteString("init-fails\n")
	}
	driver := cmp.Or(c.Driver, "580.0.0")
	if c.Early535 {
		driver = "535.54.03"
	}
	if !driverForm.MatchString(driver) {
		return "", fmt.Errorf("the driver needs a version such as %s, not %q", DriverWithLimits, driver)
	}
	fmt.Fprintf(&text, "driver %s\n", driver)
	if c.Hang != "" {
		fmt.Fprintf(&text, "hang %s\n", c.Hang)
	}
	for i, card := range c.Cards {
		if err := card.encode(&text); err != nil {
			return "", fmt.Errorf("card %d: %w", i, err)
		}
	}
	if n := strings.Count(text.String(), "\nprocess "); n > maxProcesses {
		return "", fmt.Errorf("%d processes are more than the limit of %d", n, maxProcesses)
	}
	return text.String(), nil
}

func encodeProcesses(text *strings.Builder, uuid string, processes []Process) {
	for _, p := range processes {
		fmt.Fprintf(text, "process %s %d %d %d %d %d\n", uuid, p.PID, p.MiB, cmp.Or(p.Lists, Compute), p.Busy, p.Encoder)
	}
}

func (c Card) encode(text *strings.Builder) error {
	switch {
	case !uuidForm.MatchString(c.UUID), !nameForm.MatchString(c.Name), !addressForm.MatchString(c.PCIAddress):
		return fmt.Errorf("needs a UUID, a name and a PCI address as NewCard gives, not %q, %q and %q", c.UUID, c.Name, c.PCIAddress)
	case c.ReservedMiB+c.UsedMiB > c.TotalMiB:
		return fmt.Errorf("uses %d MiB of only %d", c.ReservedMiB+c.UsedMiB, c.TotalMiB)
	case len(c.MIGs) > maxMIGs:
		return fmt.Errorf("%d MIG devices are more than the limit of %d", len(c.MIGs), maxMIGs)
	}
	bit := map[bool]int{true: 1}
	fmt.Fprintf(text, "card %s %s %04x %d %d %d %d %d %d %d %d %d %s\n",
		c.UUID, c.PCIAddress, c.PCIDevice, c.TotalMiB, c.ReservedMiB, c.UsedMiB, bit[c.MemoryUnsupported], bit[c.Lost], c.Xid,
		c.Busy, bit[c.ProcessesFail], bit[c.LimitsUnsupported], c.Name)
	encodeProcesses(text, c.UUID, c.Processes)

	// NVML's numbers for the profiles of each width. One slice comes in two sizes of memory.
	unused := map[int][]int{1: {0, 9}, 2: {1}, 3: {2}, 4: {3}, 7: {4}}
	kinds := map[string]int{}
	for _, mig := range c.MIGs {
		if !uuidForm.MatchString(mig.UUID) || !profileForm.MatchString(mig.Profile) || mig.UsedMiB > mig.TotalMiB {
			return fmt.Errorf("MIG device %+v needs a UUID, a profile like 1g.5gb, and no more memory used than it has", mig)
		}
		slices := int(mig.Profile[0] - '0')
		if _, known := kinds[mig.Profile]; !known {
			if len(unused[slices]) == 0 {
				return fmt.Errorf("profile %s is one size too many for %dg", mig.Profile, slices)
			}
			kinds[mig.Profile], unused[slices] = unused[slices][0], unused[slices][1:]
		}
		fmt.Fprintf(text, "mig %s %s %d %d %d %d\n", mig.UUID, mig.Profile, kinds[mig.Profile], slices, mig.TotalMiB, mig.UsedMiB)
		encodeProcesses(text, mig.UUID, mig.Processes)
	}
	return nil
}
