package counts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/config"
)

type labels = map[string]string

func TestABadCountKeepsTheLastGoodOne(t *testing.T) {
	const key = "share-proxy.io/replicas"
	var last labels
	for _, step := range []struct {
		set, want labels
		err       string
	}{
		{labels{key: "x"}, labels{key: "x"}, `"x" is not a number of replicas`},
		{labels{key: "4"}, labels{key: "4"}, ""},
		{labels{key: "four", "a": "b"}, labels{key: "4", "a": "b"}, "the last good count, 4, stays in use"},
		{labels{key: "0"}, labels{key: "4"}, `"0" is not a number of replicas`},
		{labels{}, labels{}, ""},
		{labels{key: "x"}, labels{key: "x"}, "is not a number of replicas"},
	} {
		var bad BadLabels
		last, bad = Keep(config.Default().Rules, step.set, last)
		err := bad.Err()
		if !cmp.Equal(last, step.want) || (err == nil) != (step.err == "") || !strings.Contains(fmt.Sprint(err), step.err) {
			t.Errorf("after %v: got %v, %v; want %v, %q", step.set, last, err, step.want, step.err)
		}
	}
}
