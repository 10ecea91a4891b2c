package probes

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/test/testkit"
)

type healthy struct{}

func (healthy) Alive() error             { return nil }
func (healthy) Ready() error             { return nil }
func (healthy) VendorAlive(string) error { return nil }

func TestAnHTTPClientThatStallsIsDropped(t *testing.T) {
	for name, request := range map[string]string{
		"before its request": "",
		"in its header":      "GET /livez HTTP/1.1\r\nHost: a\r\n",
		"in its body":        "GET /livez HTTP/1.1\r\nHost: a\r\nContent-Length: 10\r\n\r\nhalf",
		"between chunks":     "POST /metrics HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n",
		"after its answer":   "GET /livez HTTP/1.1\r\nHost: a\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				listener := testkit.NewPipeListener()
				go Serve(t.Context(), listener, healthy{}, http.NotFoundHandler())
				conn := listener.Dial()
				defer func() { _ = conn.Close() }()
				testkit.Must(t, conn.SetDeadline(time.Now().Add(5*time.Minute)))
				_, err := io.WriteString(conn, request)
				testkit.Must(t, err)
				if _, err := io.ReadAll(conn); err != nil {
					t.Errorf("the connection is still open: %v", err)
				}
			})
		})
	}
}
