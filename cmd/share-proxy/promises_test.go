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

	"github.com/spf13/pflag"

	"github.com/share-proxy/share-proxy/internal/view/preview"
	"github.com/share-proxy/share-proxy/internal/view/status"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const promisesFile = "testdata/promises.txt"

var addPromises = flag.Bool("promise", false, "add what is new to "+promisesFile+"; nothing is ever removed")

// TestNothingThatWasReleasedIsLost compares the product's interface with the list of all that a
// release has had. An addition fails too until it is in the list, so that each is made on purpose.
func TestNothingThatWasReleasedIsLost(t *testing.T) {
	now := slices.Concat(
		goAPI(t, "config", "pkg/proxy", "pkg/rename", "pkg/replicas"), commandLine(), configKeys(t), metricsAndRoutes(t),
		jsonFields("json status", reflect.TypeFor[status.Report]()), jsonFields("json plan", reflect.TypeFor[preview.Result]()))
	text, err := os.ReadFile(promisesFile)
	testkit.Must(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	for _, line := range promised {
		if !slices.Contains(now, line) {
			t.Errorf("lost or changed: %s", line)
		}
	}
	if *addPromises {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, now))))
		testkit.Must(t, os.WriteFile(promisesFile, []byte(strings.Join(all, "\n")+"\n"), 0o600))
		return
	}
	for _, line := range now {
		if !slices.Contains(promised, line) {
			t.Errorf("new: %s; if it is to stay for good, run this test with -promise", line)
		}
	}
}

func commandLine() (lines []string) {
	for _, cmd := range newRoot().Commands() {
		lines = append(lines, "command "+cmd.Name())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			line := fmt.Sprintf("flag %s --%s", cmd.Name(), f.Name)
			lines = append(lines, fmt.Sprintf("%s default %q", line, f.DefValue))
			if f.Shorthand != "" {
				lines = append(lines, line+" short -"+f.Shorthand)
			}
			for accepted := range strings.SplitSeq(f.Value.Type(), "|") {
				lines = append(lines, line+" takes "+accepted)
			}
		})
	}
	return lines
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
			if slices.Contains([]string{"health", "state", "reason", "result"}, label[1]) { // those with fixed values
				line += "=" + label[2]
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func jsonFields(path string, typ reflect.Type) (lines []string) {
	switch typ.Kind() {
	case reflect.Pointer:
		return jsonFields(path, typ.Elem())
	case reflect.Slice:
		return jsonFields(path+"[]", typ.Elem())
	case reflect.Struct:
		for field := range typ.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Anonymous {
				lines = append(lines, jsonFields(path, field.Type)...)
			} else if field.IsExported() && name != "-" {
				if lines = append(lines, jsonFields(path+"."+name, field.Type)...); options == "" {
					lines = append(lines, path+"."+name+" is always there")
				}
			}
		}
	}
	if lines == nil {
		lines = []string{path + " " + typ.String()}
	}
	return lines
}
