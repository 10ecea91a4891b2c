package deviceplugin

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// The sleeps in this file move synctest's clock, and take no time.

func TestAnIDThatWentAndCameBackIsGrantedOnlyOnceTheKubeletCanHaveSeenIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sharing := func(replicas int) *config.Config {
			return &config.Config{Rules: []config.Rule{{From: []string{"*"}, Offers: []config.Offer{{Replicas: replicas}}}}}
		}
		c, sent := core.New(sharing(4), nil, 0), &sentLists{name: "n", propagation: time.Second}
		c.SetVendor("n", core.Vendor{Answers: true, Devices: map[string]rename.Device{"a": {Resource: "n", ID: "a"}}})
		want := func(when, id string, wait time.Duration, refused bool) {
			t.Helper()
			plan, _ := c.Plan()
			if from, refusal := sent.grantableAt(plan, []string{id}); max(time.Until(from), 0) != wait || (refusal != nil) != refused {
				t.Errorf("%s, %s: got %v and %v", when, id, from, refusal)
			}
		}
		sent.next(c)
		sent.done(false)
		testkit.Must(t, c.SetConfig(sharing(2)))
		sent.next(c)
		testkit.Must(t, c.SetConfig(sharing(4)))
		want("while the short list is being sent", "a::3", 0, true)
		want("while the short list is being sent", "a::1", 0, false)

		sent.done(false)
		sent.next(c)
		time.Sleep(time.Hour)
		want("while the full list is being sent", "a::3", time.Second, false)
		sent.done(false)
		time.Sleep(time.Second / 4)
		want("just after", "a::3", 3*time.Second/4, false)
		time.Sleep(time.Second)
		want("later", "a::3", 0, false)
	})
}
