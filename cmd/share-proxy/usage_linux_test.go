package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestOnlyAProxyWithUsageStoresItsProcessesWhenItStops(t *testing.T) {
	h := newHost(t)
	file := filepath.Join(h.dir, "state", "processes.json")
	h.run(shareFour, "--state-dir", "state")
	h.stop()
	if _, err := os.Stat(file); err == nil {
		t.Error("the file is written without --usage")
	}

	h.run(shareFour, "--state-dir", "state", "--usage")
	h.stop()
	stored, err := os.ReadFile(file)
	testkit.Must(t, err)
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	testkit.Must(t, err)
	if want := `{"version":1,"bootID":"` + strings.TrimSpace(string(boot)) + `"`; !strings.HasPrefix(string(stored), want) {
		t.Errorf("the file is %s, want it to begin with %s", stored, want)
	}
}
