package enforce

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestTheRightToKillIsCheckedUntilTheKubeletHasBeenTried(t *testing.T) {
	// The test itself plays the kubelet, and gets the null signal.
	dir := testkit.Dir(t)
	listener, err := net.Listen("unix", filepath.Join(dir, "up"))
	testkit.Must(t, err)
	defer func() { _ = listener.Close() }()

	const mayKill = 1 << proc.Kill
	for name, tc := range map[string]struct {
		capabilities  int
		seesProcesses bool
		socket        string
		want          string
		settled       bool
	}{
		"without the capability":         {seesProcesses: true, socket: "up", want: "lacks the capability KILL", settled: true},
		"while no process can be seen":   {capabilities: mayKill, socket: "up", want: "<nil>"},
		"while the kubelet is away":      {capabilities: mayKill, seesProcesses: true, socket: "down", want: "the kubelet is restarting"},
		"once the kubelet takes signals": {capabilities: mayKill, seesProcesses: true, socket: "up", want: "<nil>", settled: true},
	} {
		t.Run(name, func(t *testing.T) {
			fs := t.TempDir()
			self := filepath.Join(fs, strconv.Itoa(os.Getpid()))
			testkit.Must(t, os.Mkdir(self, 0o700))
			testkit.Must(t, os.WriteFile(filepath.Join(self, "status"), fmt.Appendf(nil, "CapEff:\t%016x\n", tc.capabilities), 0o600))
			got := checkAccess(proc.FS(fs), tc.seesProcesses, filepath.Join(dir, tc.socket))
			if !strings.Contains(fmt.Sprint(got.noKill), tc.want) || got.settled != tc.settled {
				t.Errorf("the check gives %v and settled %t, want %s and %t", got.noKill, got.settled, tc.want, tc.settled)
			}
		})
	}
}
