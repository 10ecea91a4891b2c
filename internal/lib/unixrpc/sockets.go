package unixrpc

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

// Answers reports whether something listens on a socket.
func Answers(socket string) bool {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

// Sockets returns the paths of the sockets in dir. It goes by file type, because the names of AMD's
// sockets do not end in .sock.
func Sockets(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if e.Type() == fs.ModeSocket {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths, err
}

// RemoveSockets deletes the chosen sockets in dir.
func RemoveSockets(dir string, chosen func(path string) bool) error {
	paths, err := Sockets(dir)
	for _, path := range paths {
		if !chosen(path) {
			continue
		}
		if failed := os.Remove(path); !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	return err
}
