//go:build linux

package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheckStatus(t *testing.T) {
	const first, pod = `{"command": "gpu-0", "usedMiB": 3}`, `{"name": "default/a"}`
	for name, tc := range map[string]struct{ second, pods, want string }{
		"each process has its figure":    {`{"command": "gpu-1", "usedMiB": 3}`, pod, "<nil>"},
		"an old figure":                  {`{"command": "gpu-1", "usedMiB": 2}`, pod, "does not show gpu-1 with 3 MiB"},
		"a PID whose process is unknown": {`{"usedMiB": 3}`, pod, "does not show gpu-1"},
		"no holder":                      {`{"command": "gpu-1", "usedMiB": 3}`, "", "of 0 pods, want 1"},
	} {
		t.Run(name, func(t *testing.T) {
			text := fmt.Sprintf(`{"devices": [{"usage": {"unbooked": [%s]}}, {"usage": {"unbooked": [%s], "pods": [%s]}}]}`, first, tc.second, tc.pods)
			if got := fmt.Sprint(checkStatus([]byte(text), 2, 3, 1)); !strings.Contains(got, tc.want) {
				t.Errorf("checkStatus(%s) = %s, want %q in it", text, got, tc.want)
			}
		})
	}
}
