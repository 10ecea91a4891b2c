package statefile

import (
	"errors"
	"io/fs"
	"path/filepath"
	"testing"
)

type note struct {
	Version int    `json:"version"`
	Text    string `json:"text"`
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	for name, write := range map[string]func(string, note) error{"with sync": Write[note], "without": WriteWithoutSync[note]} {
		path := filepath.Join(t.TempDir(), "new directory", "note.json")
		want := note{Version: 1, Text: name}
		if err := write(path, want); err != nil {
			t.Fatal(err)
		}
		if got, err := Read[note](path, 1); got != want || err != nil {
			t.Errorf("read %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestOnlyReadExistingNeedsAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing.json")
	if got, err := Read[note](path, 1); got != (note{}) || err != nil {
		t.Errorf("Read gave %+v, %v", got, err)
	}
	if _, err := ReadExisting[note](path, 1); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("ReadExisting gave %v", err)
	}
}

func TestAnotherVersionIsNamedWhateverElseItHas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "note.json")
	if err := Write(path, map[string]int{"version": 2, "text": 7}); err != nil {
		t.Fatal(err)
	}
	const want = "it has version 2 of the format, and this release reads 1"
	if _, err := Read[note](path, 1); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
