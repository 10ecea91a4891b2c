package cgroup

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	fakecgroup "github.com/share-proxy/share-proxy/test/fake-cgroup"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestATreeIsWritableWithoutCapabilitiesThoughItsRootIsNot(t *testing.T) {
	root := fakecgroup.New(t, "").Root
	makeReadOnly := func(dir string) {
		testkit.Must(t, os.Chmod(dir, 0o555))
		t.Cleanup(func() { testkit.Must(t, os.Chmod(dir, 0o755)) })
	}
	// The thread loses its capabilities for good, and ends with the test because it stays locked.
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	testkit.Must(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))

	makeReadOnly(root)
	if err := Tree(root).CheckWritable(); err != nil {
		t.Errorf("with a root as the kernel makes it: %v", err)
	}
	makeReadOnly(filepath.Join(root, "kubepods.slice"))
	if err := Tree(root).CheckWritable(); err == nil || !strings.Contains(err.Error(), "memory-limit-dmem") {
		t.Errorf("with nothing writable: got %v, want the component named", err)
	}
}
