package enforce

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// afterAProxy has a proxy that has seen a (PID 1) borrow 10000 MiB, b (2) of a higher priority 5000, and the owner (3) use 300.
// It has stopped, and stored that file.
func afterAProxy(t *testing.T, test func(n *node, file string)) {
	onStoppedNode(t, lending, func(n *node) {
		n.Options.StateDir = t.TempDir()
		n.Record(core.Update{Complete: true})
		n.StartMonitor()
		for i, pod := range []string{"a", "b", "owner"} {
			n.Admit(pod, cardA, []int{i})
			n.setPriority(pod, 0)
		}
		n.setPriority("b", 1000)
		n.RunProcess(3, "owner", 300)
		n.After(time.Minute)
		n.RunProcess(1, "a", 10000)
		n.RunProcess(2, "b", 5000)
		n.expectKilled(time.Minute)
		n.stopProxy()
		test(n, filepath.Join(n.Options.StateDir, "processes.json"))
	})
}

func TestAnIdleBorrowerStaysProvenAcrossARestart(t *testing.T) {
	edit := func(old, text string) func(*node, string) {
		return func(n *node, file string) {
			content, err := os.ReadFile(file)
			testkit.Must(n, err)
			testkit.Must(n, os.WriteFile(file, []byte(strings.ReplaceAll(string(content), old, text)), 0o600))
		}
	}
	// Without proof of a's PID, b goes in its place.
	const a, b = 1, 2
	for name, tc := range map[string]struct {
		meanwhile func(n *node, file string)
		killed    int
	}{
		"after a day": {killed: a, meanwhile: func(n *node, _ string) { n.After(24 * time.Hour) }},
		"from the first version of the file": {killed: a, meanwhile: func(n *node, file string) {
			const text = `{"version":1,"bootID":"first","processes":[{"card":"GPU-a","pid":1,"start":5}]}`
			testkit.Must(n, os.WriteFile(file, []byte(text), 0o600))
		}},
		"after proxies that started or stopped while the vendor's plugin was away": {killed: a, meanwhile: func(n *node, _ string) {
			n.StartMonitor()
			n.listAMD()
			n.After(time.Minute)
			n.stopProxy()
			n.StartMonitor()
			n.stopProxy()
			n.listAMD(cardA, cardB)
		}},
		"not after a boot":                   {killed: b, meanwhile: func(n *node, _ string) { n.Options.Host.BootID = "second" }},
		"not if another process has its PID": {killed: b, meanwhile: func(n *node, _ string) { n.Spawn(1, "a") }},
		"not if it was on another card":      {killed: b, meanwhile: edit(cardA, cardB)},
		"not from a newer file":              {killed: b, meanwhile: edit(`"version":1`, `"version":2`)},
		"not from a damaged file":            {killed: b, meanwhile: edit(`]}`, ``)},
		"not if the last proxy had no proof": {killed: b, meanwhile: func(n *node, file string) {
			testkit.Must(n, os.Remove(file))
			n.StartMonitor()
			n.stopProxy()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			afterAProxy(t, func(n *node, file string) {
				tc.meanwhile(n, file)
				n.StartMonitor()
				n.Use(2, 5002)
				n.expectKilled(ever) // the owner's process is not new, though it is so to this proxy
				if !strings.HasPrefix(n.Shown(), "ns/a 10000/4096") {
					t.Errorf("the first card is %s", n.Shown())
				}
				n.Use(3, 302)
				n.expectKilled(promised, tc.killed)
			})
		})
	}
}

func TestNoProcessesAreStoredWithoutUsageOrABootID(t *testing.T) {
	for name, change := range map[string]func(*usage.Options){
		"without --usage":   func(o *usage.Options) { o.Processes = false },
		"without a boot ID": func(o *usage.Options) { o.Host.BootID = "" },
	} {
		afterAProxy(t, func(n *node, file string) {
			testkit.Must(t, os.Remove(file))
			change(&n.Options)
			n.StartMonitor()
			n.stopProxy()
			if _, err := os.Stat(file); err == nil {
				t.Errorf("%s, the file is written", name)
			}
		})
	}
}

func TestAFailureToStoreTheProcessesNamesTheFix(t *testing.T) {
	afterAProxy(t, func(n *node, file string) {
		n.Options.StateDir = file
		n.NewMonitor()
		if err := n.Monitor.SaveProven(); err == nil || !strings.Contains(err.Error(), "mount a writable directory") {
			t.Errorf("the error is %v", err)
		}
	})
}
