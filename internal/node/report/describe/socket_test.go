package describe

import (
	"encoding/json"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestStalledReadersDelayNobodyAndAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, begun := testkit.NewPipeListener(), time.Now()
		go Serve(t.Context(), listener, func(Request) State { return State{Report: status.Report{Node: "n"}} })
		ask := func() net.Conn {
			conn := listener.Dial()
			testkit.Must(t, json.NewEncoder(conn).Encode(Request{}))
			return conn
		}
		stalled := ask()
		for range 20 {
			listener.Dial()
		}
		var got State
		testkit.Must(t, json.NewDecoder(ask()).Decode(&got))
		if waited := time.Since(begun); got.Report.Node != "n" || waited > 0 {
			t.Errorf("got %+v after %v", got, waited)
		}
		time.Sleep(timeout + time.Second)
		if late, err := io.ReadAll(stalled); len(late) > 0 || err != nil {
			t.Errorf("a stalled reader was not dropped: %q, %v", late, err)
		}
	})
}
