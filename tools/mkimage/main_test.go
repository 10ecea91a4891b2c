//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// dynamicProgram stands in for a cgo build.
const dynamicProgram = "/bin/sh"

func untar(t *testing.T, data []byte) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	r := tar.NewReader(bytes.NewReader(data))
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		if err != nil {
			t.Fatal(err)
		}
		if files[header.Name], err = io.ReadAll(r); err != nil {
			t.Fatal(err)
		}
	}
}

func build(t *testing.T) []byte {
	t.Helper()
	output := filepath.Join(t.TempDir(), "image.tar")
	if err := run("localhost/share-proxy:dev", dynamicProgram, dynamicProgram, output); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(output)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestImageHoldsTheProgramsAndWhatNVMLNeeds(t *testing.T) {
	files := untar(t, build(t))
	var manifest []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := json.Unmarshal(files["manifest.json"], &manifest); err != nil {
		t.Fatal(err)
	}
	if got := manifest[0].RepoTags; !slices.Equal(got, []string{"localhost/share-proxy:dev"}) {
		t.Errorf("tags = %v, want the name given", got)
	}
	layer := files[manifest[0].Layers[0]]
	want := fmt.Sprintf(`{"architecture":%q,"config":{"Entrypoint":["/usr/bin/share-proxy"],"Env":["PATH=/usr/bin:/bin"]},`+
		`"os":"linux","rootfs":{"diff_ids":["sha256:%x"],"type":"layers"}}`, runtime.GOARCH, sha256.Sum256(layer))
	if got := string(files[manifest[0].Config]); got != want {
		t.Errorf("config = %s, want %s", got, want)
	}

	sizes := map[string]int{}
	for name, data := range untar(t, layer) {
		sizes[path.Base(name)] = len(data)
	}
	for _, name := range []string{"share-proxy", "share-proxy-controller", "libc.so.6", "libpthread.so.0", "libdl.so.2", "libm.so.6", "librt.so.1"} {
		if sizes[name] == 0 {
			t.Errorf("the layer lacks %s; it has %v", name, sizes)
		}
	}
}

func TestTheSameProgramGivesTheSameImage(t *testing.T) {
	if first, second := build(t), build(t); !bytes.Equal(first, second) {
		t.Error("two builds differ")
	}
}

// foreignProgram is a copy of dynamicProgram whose header names the other architecture.
func foreignProgram(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile(dynamicProgram)
	if err != nil {
		t.Fatal(err)
	}
	const machineOffset = 18
	data[machineOffset] ^= byte(elf.EM_X86_64 ^ elf.EM_AARCH64)
	file := filepath.Join(t.TempDir(), "program")
	if err := os.WriteFile(file, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestMistakesAreNamed(t *testing.T) {
	for name, tc := range map[string]struct{ image, binary, controller, want string }{
		"a missing flag":            {"", dynamicProgram, dynamicProgram, "give all of -name"},
		"a name without a tag":      {"localhost:5000/share-proxy", dynamicProgram, dynamicProgram, "NAME:TAG"},
		"a file that is no program": {"share-proxy:dev", "main.go", dynamicProgram, "GOOS=linux"},
		"a controller that is none": {"share-proxy:dev", dynamicProgram, "main.go", "GOOS=linux"},
		"two architectures":         {"share-proxy:dev", dynamicProgram, foreignProgram(t), "like the rest of the image"},
	} {
		t.Run(name, func(t *testing.T) {
			err := run(tc.image, tc.binary, tc.controller, filepath.Join(t.TempDir(), "image.tar"))
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("run = %v, want an error with %q", err, tc.want)
			}
		})
	}
}
