package meter

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/device"
)

// Where ROCm gives GPUs access to each other's memory, fdinfo counts each buffer on all of them.
// AMD's compute driver, the KFD, has the true figure for each GPU. But it names GPUs by numbers that
// only a privileged container can look up, so its figures can only bound those of fdinfo.

// readKFD returns the bytes that a process has on each GPU that it can see, or nil if they cannot be read.
func readKFD(sysfs string, pid int) (figures []int64) {
	files, _ := filepath.Glob(filepath.Join(sysfs, "class/kfd/kfd/proc", strconv.Itoa(pid), "vram_*"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		bytes, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		if err != nil || bytes < 0 || bytes > maxBytes {
			return nil
		}
		figures = append(figures, bytes)
	}
	return figures
}

// boundByKFD lowers a process's uses, by card, to what it surely has on each. Counted is the sum of fdinfo's figures.
func boundByKFD(uses map[device.DriverID]Use, counted int64, figures []int64) {
	excess := counted
	for _, bytes := range figures {
		excess -= bytes
	}
	for card, u := range uses {
		if figures == nil {
			u.NoFigure = true
		} else if excess > 0 {
			// All the excess may be on this card, but it has no less there than on its emptiest GPU.
			sure := min(u.Bytes, max(u.Bytes-excess, slices.Min(figures)))
			u.DoubtfulBytes += u.Bytes - sure
			u.Bytes = sure
			u.SharedBytes = min(u.SharedBytes, sure)
		}
		uses[card] = u
	}
}
