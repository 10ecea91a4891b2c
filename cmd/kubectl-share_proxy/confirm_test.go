package main

import (
	"strings"
	"testing"
)

func TestOnlyAYesConfirmsACleanup(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, " YES\r\n": true, "\n": false, "": false, "no\n": false, "yes please\n": false} {
		var out strings.Builder
		err := confirmCleanup(strings.NewReader(answer), &out, []string{"a", "b"})
		if (err == nil) != want || !strings.Contains(out.String(), "from 2 nodes: a, b.") {
			t.Errorf("the answer %q gives %v, after %q", answer, err, &out)
		}
	}
}
