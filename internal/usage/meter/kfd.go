package meter

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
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

// boundByKFD lowers a process's uses, by card, to what it surely has on each, if fdinfo has counted
// more than it has in all. Counted is the sum of fdinfo's figures.
func boundByKFD(uses map[string]Use, counted int64, figures []int64) {
	var total int64
	for _, bytes := range figures {
		total += bytes
	}
	for card, u := range uses {
		switch {
		case figures == nil:
			u.NoFigure = true
		case counted <= total:
		case len(uses) == 1: // the GPUs are partitions of this card
			u.Bytes = min(u.Bytes, total)
		default:
			u.Bytes = min(u.Bytes, slices.Min(figures))
		}
		u.SharedBytes = min(u.SharedBytes, u.Bytes)
		uses[card] = u
	}
}
