// Package image writes one-layer container images with no registry, daemon or base image.
// The format is that of `docker save`, which containerd, Docker and Podman all load.
package image

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Image is the content of an image. Paths inside it are absolute.
type Image struct {
	Name         string // NAME:TAG
	Architecture string // as GOARCH spells it
	Entrypoint   []string
	Env          []string          // NAME=VALUE, beside PATH
	Files        map[string]string // from a path in the image to the file on this machine
	Links        map[string]string // from a path in the image to the symbolic link's target
}

var nameForm = regexp.MustCompile(`^[a-z0-9][a-z0-9._:/-]*:\w[\w.-]*$`)

// WriteFile writes the image as a tar. The same content always gives the same bytes.
func (im Image) WriteFile(file string) error {
	if !nameForm.MatchString(im.Name) {
		return fmt.Errorf("image name %q is not a lower-case NAME:TAG, such as localhost/share-proxy:dev", im.Name)
	}
	layer, err := im.layer()
	if err != nil {
		return err
	}
	layerSum := fmt.Sprintf("%x", sha256.Sum256(layer))
	config, err := json.Marshal(map[string]any{
		"architecture": im.Architecture,
		"os":           "linux",
		"config":       map[string][]string{"Entrypoint": im.Entrypoint, "Env": append([]string{"PATH=/usr/bin:/bin"}, im.Env...)},
		"rootfs":       map[string]any{"type": "layers", "diff_ids": []string{"sha256:" + layerSum}},
	})
	if err != nil {
		return err
	}
	configName, layerName := fmt.Sprintf("%x.json", sha256.Sum256(config)), layerSum+".tar"
	manifest, err := json.Marshal([]map[string]any{
		{"Config": configName, "RepoTags": []string{im.Name}, "Layers": []string{layerName}},
	})
	if err != nil {
		return err
	}
	data, err := archive(map[string]entry{
		"manifest.json": {kind: tar.TypeReg, mode: 0o644, data: manifest},
		configName:      {kind: tar.TypeReg, mode: 0o644, data: config},
		layerName:       {kind: tar.TypeReg, mode: 0o644, data: layer},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(file, data, 0o644)
}

type entry struct {
	kind byte
	mode int64
	link string
	data []byte
}

func (im Image) layer() ([]byte, error) {
	dir := entry{kind: tar.TypeDir, mode: 0o755}
	// NVIDIA's container runtime writes /etc/ld.so.cache when it adds the driver's libraries.
	entries := map[string]entry{"etc/": dir}
	add := func(name string, e entry) {
		name = strings.TrimPrefix(path.Clean(name), "/")
		entries[name] = e
		for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
			entries[parent+"/"] = dir
		}
	}
	for name, source := range im.Files {
		data, err := os.ReadFile(source)
		if err != nil {
			return nil, fmt.Errorf("add %s to the image: %w", name, err)
		}
		add(name, entry{kind: tar.TypeReg, mode: 0o755, data: data})
	}
	for name, target := range im.Links {
		add(name, entry{kind: tar.TypeSymlink, mode: 0o777, link: target})
	}
	return archive(entries)
}

// archive sorts by name, which puts each directory before its content.
func archive(entries map[string]entry) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		e := entries[name]
		header := &tar.Header{Name: name, Typeflag: e.kind, Mode: e.mode, Linkname: e.link, Size: int64(len(e.data))}
		if err := w.WriteHeader(header); err != nil {
			return nil, fmt.Errorf("archive %s: %w", name, err)
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, fmt.Errorf("archive %s: %w", name, err)
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}
