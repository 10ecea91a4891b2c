package main

import (
	"net/http"
	"testing"

	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

func TestAVendorsProbeAsksAboutItsOwnPluginAlone(t *testing.T) {
	h := newHost(t)
	h.run(shareFour)
	h.startVendor(fakevendor.Options{}, "a")
	h.await(shared, 4)
	h.get("/livez?vendor=nvidia.com", http.StatusOK)
	h.get("/livez?vendor=example.com", http.StatusServiceUnavailable)
	h.get("/livez", http.StatusOK)
}
