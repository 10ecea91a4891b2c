package reload

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestATypoInNVIDIAsFormatDoesNotReplaceAWorkingConfig(t *testing.T) {
	const good = "sharing: {timeSlicing: {renameByDefault: true, resources: [{name: gpu, replicas: 4}]}}"
	parse := func(text string) *config.Config {
		cfg, err := config.Parse([]byte(text))
		testkit.Must(t, err)
		return cfg
	}
	for next, refused := range map[string]bool{
		strings.Replace(good, "timeSlicing", "timeSlicng", 1):         true,
		strings.Replace(good, "renameByDefault", "renamByDefault", 1): true,
		"version: v1\nsharing:":                                       true,
		"flags:\n  rules: []":                                         true,
		strings.Replace(good, "4", "2, x: y", 1):                      false,
		"version: v1":                                                 false,
	} {
		if err := CheckReplaces(parse(good), parse(next)); (err != nil) != refused {
			t.Errorf("%s: got %v", next, err)
		}
	}
}
