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
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// RemoveSockets deletes the chosen sockets in dir. It goes by file type, because the names of AMD's
// sockets do not end in .sock.
func RemoveSockets(dir string, chosen func(path string) bool) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); e.Type() == fs.ModeSocket && chosen(path) {
			if failed := os.Remove(path); !errors.Is(failed, fs.ErrNotExist) {
				err = errors.Join(err, failed)
			}
		}
	}
	return err
}
