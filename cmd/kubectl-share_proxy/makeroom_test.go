package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// serveWorld answers reads, and fails the test on a write. A watch shows no change, the user nobody may list nothing,
// and the user lister may watch nothing.
func serveWorld(t *testing.T, world *rt.World) http.HandlerFunc {
	objects := world.Objects()
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); {
		case r.Method != http.MethodGet:
			t.Errorf("the command writes: %s %s", r.Method, r.URL)
		case r.Header.Get("Impersonate-User") == "nobody", r.Header.Get("Impersonate-User") == "lister" && query.Has("watch"):
			w.WriteHeader(http.StatusForbidden)
		case query.Has("sendInitialEvents"): // the client then lists
			w.WriteHeader(http.StatusBadRequest)
		case query.Has("watch"):
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		default:
			_ = json.NewEncoder(w).Encode(find(objects, r.URL.Path))
		}
	}
}

// find returns the object or the list that a path names.
func find(objects []runtime.Object, urlPath string) any {
	resource := path.Base(urlPath)
	for _, object := range objects {
		if object.(metav1.Object).GetName() == resource {
			return object
		}
	}
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		word := strings.ToLower(kind.Kind)
		if (resource != word+"s" && resource != word+"es") || !strings.Contains(urlPath, kind.GroupVersion().String()+"/") {
			continue
		}
		items := []runtime.Object{}
		for _, object := range objects {
			if reflect.TypeOf(object).Elem() == goType {
				items = append(items, object)
			}
		}
		return map[string]any{"kind": kind.Kind + "List", "apiVersion": kind.GroupVersion().String(), "items": items}
	}
	return metav1.List{}
}

func TestMakeRoomUpToTheQuestion(t *testing.T) {
	world := rt.New(time.Now())
	world.Running("small", world.AddNode("a", rt.Plugin, 24), 0, rt.GiB(4), rt.Deployed)
	world.Running("fixed", world.AddNode("b", rt.Plugin, 24), 0, rt.GiB(8))
	world.Pending("job", rt.Cards(1))
	server := httptest.NewServer(serveWorld(t, world))
	defer server.Close()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	for command, tc := range map[string]struct {
		exitCode int
		want     string
	}{
		"make-room":               {0, "No node has the taint"},
		"make-room job":           {1, "there is one with --allow move"},
		"make-room job --dry-run": {1, "there is no plan for default/job"},
		"make-room pod/job --allow move --dry-run": {0, "default/small   move"},
		"make-room pod job --allow move":           {1, "no terminal to ask at; add --yes"},
		"make-room job --allow move -o yaml":       {1, `ground: "move"`},
		"make-room small":                          {0, "needs no room"},
		"make-room job --as nobody":                {1, "make-room is for an admin"},
		"make-room job --as lister":                {1, "error: watch "},
		"why job --as lister":                      {0, "An admin can run"},
		"make-room deploy/web":                     {1, "does not name one pod"},
		"make-room default/job":                    {1, "give the namespace with -n"},
		"make-room job --allow all":                {1, `--allow has "all"; use move, idle or priority`},
		"make-room job --allow move,":              {1, `--allow has ""`},
		"make-room --allow move":                   {1, "--allow needs the pod"},
		"make-room job --idle 5m":                  {1, "--idle counts only with --allow idle"},
		"make-room job --allow idle --idle -5m":    {1, "use 0 or more"},
		"make-room job --allow idle --idle 1d":     {1, "write a day as 24h"},
		"make-room job -o wide":                    {1, "use one of text, json, yaml"},
		"why job":                                  {0, "An admin can run: kubectl share-proxy make-room -n default job --allow move"},
	} {
		var out strings.Builder
		root := newRoot()
		root.SetIn(strings.NewReader("yes\n"))
		root.SetOut(&out)
		root.SetErr(&out)
		root.SetArgs(append(strings.Fields(command), "--server", server.URL))
		if exitCode := execute(t.Context(), root); exitCode != tc.exitCode || !strings.Contains(out.String(), tc.want) {
			t.Errorf("%s: exit code %d, want %d and %q in:\n%s", command, exitCode, tc.exitCode, tc.want, &out)
		}
	}
}

// TestMakeRoomAndSignals runs the command in a process of its own, which is this test again.
func TestMakeRoomAndSignals(t *testing.T) {
	const argsVariable = "MAKE_ROOM_ARGS"
	if args := os.Getenv(argsVariable); args != "" {
		root := newRoot()
		root.SetArgs(strings.Fields(args))
		os.Exit(execute(t.Context(), root))
	}
	world := rt.New(time.Now())
	world.Running("small", world.AddNode("a", rt.Plugin, 24), 0, rt.GiB(4))
	world.Pending("fits", rt.GiB(4))
	server := httptest.NewServer(serveWorld(t, world))
	defer server.Close()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	start := func(pod string, stdout *os.File, stderr io.Writer) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestMakeRoomAndSignals$")
		cmd.Env = append(os.Environ(), argsVariable+"=make-room -y "+pod+" --server "+server.URL)
		cmd.Stdout = stdout
		cmd.Stderr = stderr
		testkit.Must(t, cmd.Start())
		testkit.Must(t, stdout.Close())
		return cmd
	}

	reader, writer, err := os.Pipe()
	testkit.Must(t, err)
	testkit.Must(t, reader.Close())
	if err := start("small", writer, io.Discard).Wait(); err != nil {
		t.Errorf("with a closed pipe: %v", err)
	}

	if signal.Ignored(syscall.SIGHUP) {
		t.Skip("under nohup the command would inherit that SIGHUP is ignored")
	}
	reader, writer, err = os.Pipe()
	testkit.Must(t, err)
	var stderr strings.Builder
	cmd := start("fits", writer, &stderr)
	_, err = bufio.NewReader(reader).ReadString('\n') // it says that it waits for the scheduler
	testkit.Must(t, err)
	testkit.Must(t, reader.Close())
	testkit.Must(t, cmd.Process.Signal(syscall.SIGHUP))
	if err := cmd.Wait(); !strings.Contains(stderr.String(), "error: interrupted") {
		t.Errorf("after SIGHUP: %v, and %q", err, &stderr)
	}
}

func TestOverridesNeverShortenTheIdleTime(t *testing.T) {
	for idle, seconds := range map[time.Duration]int64{time.Hour: 3600, 1500 * time.Millisecond: 2, 1<<63 - 1: 9223372036} {
		got, err := parseOverrides([]string{"idle", "move", "idle"}, idle)
		want := reservation.Overrides{Allow: []reservation.Ground{reservation.Move, reservation.Idle}, IdleSeconds: seconds}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%v gives %v and %s", idle, err, diff)
		}
	}
}
