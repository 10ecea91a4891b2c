package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/node/report/preview"
	"github.com/share-proxy/share-proxy/test/promises"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const promisesFile = "testdata/promises.txt"

var addPromises = flag.Bool("promise", false, "add what is new to "+promisesFile+"; nothing is ever removed")

func TestNothingThatWasReleasedIsLost(t *testing.T) {
	now := slices.Concat(
		goAPI(t, "config", "pkg/proxy", "pkg/rename", "pkg/replicas"), promises.CommandLine(newRoot()), configKeys(t), metricsAndRoutes(t),
		promises.JSONFields("json status", reflect.TypeFor[status.Report]()), promises.JSONFields("json plan", reflect.TypeFor[preview.Result]()),
		promises.JSONFields("annotation "+podstatus.Annotation, reflect.TypeFor[podstatus.Pod]()),
		promises.JSONFields("annotation "+summary.Annotation, reflect.TypeFor[summary.Node]()))
	promises.Check(t, promisesFile, now, *addPromises)
}

// schema is the part of a JSON schema that says which keys and words a file may have.
type schema struct {
	Ref          string `json:"$ref"`
	Definitions  map[string]*schema
	Properties   map[string]*schema
	Items        *schema
	AnyOf, AllOf []*schema
	Enum         []json.RawMessage
}

// UnmarshalJSON takes the schemas true and false for empty ones.
func (s *schema) UnmarshalJSON(data []byte) error {
	type plain schema
	if data[0] != '{' {
		return nil
	}
	return json.Unmarshal(data, (*plain)(s))
}

// configKeys reads the schema, which the tests of package config hold equal to the parser.
func configKeys(t *testing.T) (lines []string) {
	data, err := os.ReadFile("../../config/schema.json")
	testkit.Must(t, err)
	var root schema
	testkit.Must(t, json.Unmarshal(data, &root))
	var walk func(path string, s *schema)
	walk = func(path string, s *schema) {
		if s == nil {
			return
		}
		name := s.Ref[strings.LastIndex(s.Ref, "/")+1:]
		for _, same := range slices.Concat(s.AnyOf, s.AllOf, []*schema{s.Items, root.Definitions[name]}) {
			walk(path, same)
		}
		for _, word := range s.Enum {
			lines = append(lines, fmt.Sprintf("config %s takes %s", path, word))
		}
		for key, value := range s.Properties {
			lines = append(lines, "config "+path+"."+key)
			walk(path+"."+key, value)
		}
	}
	walk("", &root)
	return lines
}

func metricsAndRoutes(t *testing.T) (lines []string) {
	h := busyHost(t)
	for _, route := range []string{"/startupz", "/livez", "/livez/vendor/nvidia", "/readyz", "/metrics"} {
		h.get(route, http.StatusOK)
		lines = append(lines, "route "+route)
	}
	text := everyMetric(h)
	for _, m := range regexp.MustCompile(`(?m)^# TYPE (share_proxy_.*)`).FindAllStringSubmatch(text, -1) {
		lines = append(lines, "metric "+m[1])
	}
	for _, series := range regexp.MustCompile(`(?m)^(share_proxy_\w+)\{(.*)\}`).FindAllStringSubmatch(text, -1) {
		for _, label := range regexp.MustCompile(`(\w+)="([^"]*)"`).FindAllStringSubmatch(series[2], -1) {
			line := fmt.Sprintf("metric %s label %s", series[1], label[1])
			if slices.Contains([]string{"health", "state", "reason", "result", "held_by"}, label[1]) { // those with fixed values
				line += "=" + label[2]
			}
			lines = append(lines, line)
		}
	}
	return lines
}
