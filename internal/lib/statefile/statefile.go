// Package statefile reads and writes the small JSON files of the state directory, each of which has a "version".
package statefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/share-proxy/share-proxy/internal/lib/atomicfile"
)

// Read returns the content of a file of that version, or the zero value if there is no file.
func Read[T any](path string, version int) (T, error) {
	content, err := ReadExisting[T](path, version)
	if errors.Is(err, fs.ErrNotExist) {
		return content, nil
	}
	return content, err
}

// ReadExisting is [Read] for a file that must be there.
func ReadExisting[T any](path string, version int) (content T, _ error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return content, err
	}
	// The version comes first, since the rest of another version may not fit T.
	var header struct{ Version int }
	if err := json.Unmarshal(data, &header); err != nil {
		return content, err
	}
	if header.Version != version {
		return content, fmt.Errorf("it has version %d of the format, and this release reads %d", header.Version, version)
	}
	err = json.Unmarshal(data, &content)
	return content, err
}

// Write replaces the file in one step, and returns only when the content is on disk.
func Write[T any](path string, content T) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return atomicfile.WriteDurably(path, data)
}

// WriteWithoutSync is [Write] without the wait for the disk. The content outlives the process, but not a loss of power.
func WriteWithoutSync[T any](path string, content T) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}
