package reload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func replicas(n string) []byte {
	return []byte("{version: v1, rules: [{from: a.com/b, offer: [{replicas: " + n + "}]}]}")
}

// watch runs a watcher that refuses 13 replicas, and returns a check of its next report.
func watch(t *testing.T, path string, signals chan os.Signal) func(want string) {
	current, err := Load(path)
	testkit.Must(t, err)
	reports, done := make(chan string, 16), make(chan struct{})
	w := &Watcher{
		Path: path, Current: current,
		Keep: func(text []byte) {
			if string(text) == string(replicas("13")) || string(text) == string(replicas("many")) {
				t.Errorf("kept %s, which is not in use", text)
			}
		},
		Apply: func(c *config.Config) error {
			if c.Rules[0].Offers[0].Replicas == 13 {
				return errors.New("unlucky")
			}
			return nil
		},
		Report: func(c *config.Config, err error) { reports <- fmt.Sprint(c.Rules[0].Offers[0].Replicas, " ", err) },
	}
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer close(done)
		w.Run(ctx, signals)
	}()
	t.Cleanup(func() { stop(); <-done })
	return func(want string) {
		t.Helper()
		// Well short of the periodic check, which would hide a watch that does not work.
		ctx, cancel := context.WithTimeout(ctx, recheck*8/10)
		defer cancel()
		select {
		case got := <-reports:
			if !strings.HasPrefix(strings.ReplaceAll(got, path, "FILE"), want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		case <-ctx.Done():
			t.Fatalf("no report, want %q", want)
		}
	}
}

func TestEditsApplyAndBadOnesKeepTheLastGoodConfig(t *testing.T) {
	t.Parallel()
	path, signals := filepath.Join(t.TempDir(), "config.yaml"), make(chan os.Signal)
	write := func(path, n string) { testkit.Must(t, os.WriteFile(path, replicas(n), 0o600)) }
	write(path, "2")
	expect := watch(t, path, signals)
	signals <- syscall.SIGHUP
	expect("2 <nil>")
	write(path, "3")
	expect("3 <nil>")
	write(path+".new", "4")
	testkit.Must(t, os.Rename(path+".new", path))
	expect("4 <nil>")
	write(path, "many")
	expect("4 FILE is not a valid config:\nline 1: rules[0].offer[0].replicas")
	write(path, "13")
	expect("4 unlucky")
	testkit.Must(t, os.Remove(path))
	expect("4 cannot read the config")
	write(path, "4")
	expect("4 <nil>")
}

func TestAConfigMapsLinkSwapApplies(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	publish := func(n string) {
		testkit.Must(t, os.Mkdir(filepath.Join(dir, "..v"+n), 0o700))
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "..v"+n, "config.yaml"), replicas(n), 0o600))
		testkit.Must(t, os.Symlink("..v"+n, filepath.Join(dir, "..data_tmp")))
		testkit.Must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	}
	publish("2")
	testkit.Must(t, os.Symlink("..data/config.yaml", filepath.Join(dir, "config.yaml")))
	expect := watch(t, filepath.Join(dir, "config.yaml"), nil)
	for _, n := range []string{"3", "4", "5"} {
		publish(n)
		expect(n + " <nil>")
	}
}

// endless counts what is read from it.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestAnEndlessFileIsRefusedAfterOneMiB(t *testing.T) {
	source := &endless{}
	if _, err := Read("it", source); err == nil || !strings.Contains(err.Error(), "larger than 1 MiB") || source.read > 1<<20+1 {
		t.Errorf("read %d bytes and returned %v", source.read, err)
	}
}
