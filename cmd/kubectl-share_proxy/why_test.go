package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheArgumentsOfWhy(t *testing.T) {
	for args, want := range map[string]string{
		"":                    `"" "" <nil>`,
		"web":                 `"" "web" <nil>`,
		"po/web":              `"" "web" <nil>`,
		"pods web":            `"" "web" <nil>`,
		"deployment.apps/web": `"Deployment" "web" <nil>`,
		"cj web":              `"CronJob" "web" <nil>`,
		"team/web":            `"team" is not a kind that can be explained`,
		"deploy/":             "write POD or KIND/NAME",
		"deploy/a deploy/b":   "does not name one object",
	} {
		kind, name, err := parseSubject(strings.Fields(args))
		if got := fmt.Sprintf("%q %q %v", kind, name, err); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", args, got, want)
		}
	}
}
