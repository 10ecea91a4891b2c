package main

import (
	"strings"
	"testing"
)

func TestTheHelpSaysThatAWholeNodeIsMoreThanItsGPUs(t *testing.T) {
	for _, command := range []string{"cordon", "drain"} {
		cmd, _, err := newRoot().Find([]string{command})
		if err != nil || !strings.Contains(cmd.Long, "every device that the proxy lists") {
			t.Errorf("%s gives %v, and the help:\n%s", command, err, cmd.Long)
		}
	}
}
