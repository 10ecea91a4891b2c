// Package atomicfile replaces a file so that a reader finds the old content or the new, never a part.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write is for content that must outlive the process, but not the machine's power.
func Write(path string, data []byte) error {
	return write(path, data, func(*os.File) error { return nil })
}

// WriteDurably returns only when the content is on disk.
func WriteDurably(path string, data []byte) error { return write(path, data, (*os.File).Sync) }

func write(path string, data []byte, sync func(*os.File) error) error {
	dir := filepath.Dir(path)
	next := path + ".new"
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, sync(file), file.Close())
	if err != nil {
		_ = os.Remove(next) // on a full disk it would keep what little space it got
		return err
	}
	if err := os.Rename(next, path); err != nil {
		return err
	}
	parent, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(sync(parent), parent.Close())
}
