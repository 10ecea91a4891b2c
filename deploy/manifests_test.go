package deploy

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
)

func TestTheDRAOverlaysManifestsAreThoseOfItsConfig(t *testing.T) {
	const dir = "kustomize/overlays/dra/"
	want, err := manifests.Generate(parse(t, dir+"config.yaml"), manifests.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want.YAML), string(read(t, dir+"manifests.yaml"))); diff != "" {
		t.Errorf("run: go run ./cmd/share-proxy manifests --config deploy/%sconfig.yaml >deploy/%[1]smanifests.yaml\n%s", dir, diff)
	}
}
