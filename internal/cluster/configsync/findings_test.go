package configsync

import (
	"reflect"
	"strings"
	"testing"
)

// findingsVersion1 is a released format.
const findingsVersion1 = `{"version":1,"largestCardMiB":40960,"complete":true,"names":["a.io/t4"],"elsewhere":{"a.io/gpu":"other"}}`

func TestOnlyFindingsOfThisVersionAreRead(t *testing.T) {
	for text, want := range map[string]findings{
		findingsVersion1: {LargestCardMiB: 40960, Complete: true, Names: []string{"a.io/t4"}, Elsewhere: map[string]string{"a.io/gpu": "other"}},
		strings.Replace(findingsVersion1, ":1,", ":2,", 1): {},
		findingsVersion1[:40]:                              {},
	} {
		if got := parseFindings(text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads as %+v, want %+v", text, got, want)
		}
	}
}
