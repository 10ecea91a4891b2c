package admission

import (
	"testing"

	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

func TestACordonTaintsACardButItsClaimsAreStillPrepared(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	scheduled := r.schedule("pod", sharedName, 1)
	r.proxy.SetCordon([]string{"a"})
	r.awaitDevices("a cordoned", "b", "a cordoned", "b")
	if got := r.prepare(scheduled).Env[fakevendor.VisibleDevices]; got != "a" {
		t.Errorf("the pod that was scheduled before the cordon has %q, want a", got)
	}
	r.proxy.SetCordon(nil)
	r.awaitDevices("a", "b", "a", "b")
}
