package main

import (
	"fmt"
	"net/http"
	"testing"

	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

func TestTheMetricCountsTheProblemsThatStatusShows(t *testing.T) {
	h := newHost(t)
	h.run(shareFour, h.refusingAPI(http.StatusForbidden)...)
	h.startVendor(fakevendor.Options{}, "a")
	h.await(shared, 4)
	h.write("config.yaml", "version: v1\nrule: []")
	h.log.Await(t, "the last good config stays in use")
	h.log.Await(t, "cannot read the Node")
	problems := h.status().Problems
	if len(problems) != 2 {
		t.Errorf("want the config and the Node as problems, got %q", problems)
	}
	expectSeries(t, h.get("/metrics", http.StatusOK), fmt.Sprint("problems ", len(problems)))
}
