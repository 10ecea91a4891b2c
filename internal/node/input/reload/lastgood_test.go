package reload

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

// released is a copy as version 1 of the format writes it. Every later release must read it.
const released = "# share-proxy last-good-config v1 sha256:02c98677374434d891dd89cb1fcaf4e510cf5d9423f734eeb6c5f6956d906adb\n{version: v1, rules: [{from: a.com/b, offer: [{replicas: 4}]}]}"

func TestTheCopyIsWrittenInItsReleasedFormatAndOnlyWhenItChanges(t *testing.T) {
	l := LastGood{filepath.Join(t.TempDir(), "new")}
	if got, err := l.Load(); got.Config != nil || err != nil {
		t.Errorf("without a copy: %v, %v", got.Config, err)
	}
	testkit.Must(t, l.Save(replicas("2")))
	testkit.Must(t, l.Save(replicas("4")))
	before, err := os.Stat(l.Path())
	testkit.Must(t, err)
	testkit.Must(t, l.Save(replicas("4")))
	if after, err := os.Stat(l.Path()); err != nil || !os.SameFile(before, after) {
		t.Errorf("the same config was written again (%v)", err)
	}
	if data, err := os.ReadFile(l.Path()); string(data) != released {
		t.Errorf("the file has %q (%v)", data, err)
	}
	if got, err := l.Load(); err != nil || got.Config.Rules[0].Offers[0].Replicas != 4 || !got.Saved.Equal(before.ModTime()) {
		t.Errorf("loaded %+v, saved at %v: %v", got.Config, got.Saved, err)
	}
}

func TestADamagedCopyIsReportedAndIgnored(t *testing.T) {
	cases := map[string]string{
		strings.Replace(released, "replicas: 4", "replicas: 5", 1): "it is damaged",
		strings.Replace(released, " v1 sha", " v2 sha", 1):         "the format of another release",
		string(bytes.Repeat([]byte{0}, 2*maxCopySize)):             "it is damaged",
		string(withHeader(replicas("many"))):                       "rules[0].offer[0].replicas",
	}
	for length := range len(released) {
		cases[released[:length]] = "is ignored"
	}
	l := LastGood{t.TempDir()}
	for data, want := range cases {
		testkit.Must(t, os.WriteFile(l.Path(), []byte(data), 0o600))
		if got, err := l.Load(); got.Config != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.200q gave %v, want an error with %q", data, err, want)
		}
	}
}

func TestAFailedSaveLeavesTheOldCopy(t *testing.T) {
	l := LastGood{t.TempDir()}
	testkit.Must(t, l.Save(replicas("4")))
	testkit.Must(t, os.Mkdir(l.Path()+".new", 0o700))
	if err := l.Save(replicas("5")); !strings.Contains(fmt.Sprint(err), "mount a writable directory") {
		t.Errorf("got %v", err)
	}
	if got, err := l.Load(); err != nil || got.Config.Rules[0].Offers[0].Replicas != 4 {
		t.Errorf("loaded %+v: %v", got.Config, err)
	}
}
