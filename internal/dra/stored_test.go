package dra

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

// A key that was renamed or dropped would otherwise be skipped in silence.
func TestEveryKeyThatTheSecondReleaseStoredIsRead(t *testing.T) {
	paths, err := filepath.Glob("../../test/testdata/second-release/state/dra/*.json")
	if err != nil || len(paths) != 5 {
		t.Fatalf("found %q, %v", paths, err)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		testkit.Must(t, err)
		strict := json.NewDecoder(bytes.NewReader(data))
		strict.DisallowUnknownFields()
		if err := strict.Decode(new(record)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
