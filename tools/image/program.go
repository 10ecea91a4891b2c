package image

import (
	"debug/elf"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const programDir = "/usr/bin/"

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// nvmlNeeds are the parts of glibc that the driver's libnvidia-ml.so.1 links to. That library
// arrives only at run time, so ldd cannot see them.
var nvmlNeeds = []string{"libpthread.so.0", "libdl.so.2", "libm.so.6", "librt.so.1"}

// Program returns an image that runs binary as /usr/bin/<command>.
func Program(name, binary, command string) (Image, error) {
	im := Image{Name: name, Entrypoint: []string{programDir + command}, Files: map[string]string{}, Links: map[string]string{}}
	if err := im.AddProgram(binary, command); err != nil {
		return Image{}, err
	}
	return im, nil
}

// AddProgram adds binary as /usr/bin/<command>. A dynamic binary gets this machine's copies of
// its libraries, and of those that NVML needs.
func (im *Image) AddProgram(binary, command string) error {
	file, err := elf.Open(binary)
	if err != nil {
		return fmt.Errorf("read %s as a Linux program (build it with GOOS=linux): %w", binary, err)
	}
	defer func() { _ = file.Close() }()
	architecture, known := architectures[file.Machine]
	switch {
	case !known:
		return fmt.Errorf("%s is built for %v; build it for amd64 or arm64", binary, file.Machine)
	case im.Architecture != "" && im.Architecture != architecture:
		return fmt.Errorf("%s is built for %s; build it for %s, like the rest of the image", binary, architecture, im.Architecture)
	}

	im.Architecture = architecture
	im.Files[programDir+command] = binary
	if !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil
	}
	libraries, err := librariesOf(binary)
	if err != nil {
		return err
	}
	for _, library := range libraries {
		im.Files[library] = library
	}
	return nil
}

func librariesOf(binary string) ([]string, error) {
	out, err := exec.Command("ldd", binary).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("list the libraries of %s (do this on a Linux machine of its architecture): %w: %s", binary, err, out)
	}
	var libraries []string
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		if strings.Contains(line, "not found") {
			return nil, fmt.Errorf("%s needs %s, which this machine lacks; install it", binary, words[0])
		}
		i := slices.IndexFunc(words, filepath.IsAbs)
		if i < 0 {
			continue // the kernel's own vDSO
		}
		libraries = append(libraries, words[i])
		if dir, base := filepath.Split(words[i]); base == "libc.so.6" {
			for _, name := range nvmlNeeds {
				libraries = append(libraries, dir+name)
			}
		}
	}
	return libraries, nil
}
