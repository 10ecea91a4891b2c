//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"time"
)

// visitor is something that disturbs an idle proxy on a real node.
type visitor struct {
	everySeconds int
	visit        func() error
}

type visitors struct {
	rig *rig
	all []visitor
	// scrape fails unless the metrics have a text in them.
	scrape func(want string) error
}

var loggedAddress = regexp.MustCompile(`http=(127\.0\.0\.1:\d+)`)

func newVisitors(r *rig) (visitors, error) {
	log, err := os.ReadFile(r.proxy.Log())
	address := loggedAddress.FindSubmatch(log)
	if address == nil {
		return visitors{}, r.explain(errors.Join(errors.New("the proxy has not logged its HTTP address"), err))
	}
	base := "http://" + string(address[1])
	// The kubelet connects anew for each probe. Prometheus keeps its connection, and asks for gzip.
	kubelet := &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	prometheus := &http.Client{Timeout: patience, Transport: &http.Transport{}}
	scrape := func(want string) error { return fetch(prometheus, base+"/metrics", want) }
	return visitors{r, []visitor{
		// The probes have the periods of the shipped manifests.
		{5, func() error { return fetch(kubelet, base+"/readyz", "ok") }},
		{10, func() error { return fetch(kubelet, base+"/livez", "ok") }},
		{15, func() error { return scrape(resource) }},
		// A quiet kubelet reports every five minutes, but other controllers write to a Node too.
		{60, r.api.heartbeat},
	}, scrape}, nil
}

func (v visitors) visitAll() (err error) {
	for _, each := range v.all {
		err = errors.Join(err, each.visit())
	}
	return err
}

// visitFor has each visitor come in the middle of its period, so that none falls on the window's edge.
func (v visitors) visitFor(window time.Duration) error {
	begun := time.Now()
	for second := range int(window.Seconds()) {
		if err := v.rig.sleep(time.Until(begun.Add(time.Duration(second) * time.Second))); err != nil {
			return err
		}
		for _, each := range v.all {
			if second%each.everySeconds != each.everySeconds/2 {
				continue
			}
			if err := each.visit(); err != nil {
				return err
			}
		}
	}
	return v.rig.sleep(time.Until(begun.Add(window)))
}

func fetch(client *http.Client, url, want string) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || !bytes.Contains(body, []byte(want))) {
		err = fmt.Errorf("%s answered %s with %.200q, want 200 and %q in it", url, response.Status, body, want)
	}
	return err
}
