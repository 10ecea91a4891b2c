// Package probes serves the proxy's HTTP routes: the kubelet's probes, and the metrics.
package probes

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

// Proxy is what the probes ask.
type Proxy interface {
	Alive() error
	Ready() error
	VendorAlive(socketPrefix string) error
}

// Serve serves probes and metrics until ctx ends. If it stops early, the liveness probe fails.
func Serve(ctx context.Context, listener net.Listener, p Proxy, metrics http.Handler) {
	routes := http.NewServeMux()
	// The vendor's container waits for the start-up probe, so that one must not wait for the vendor.
	routes.Handle("GET /startupz", probe(p.Alive))
	routes.Handle("GET /livez", probe(p.Alive))
	routes.Handle("GET /readyz", probe(p.Ready))
	routes.HandleFunc("GET /livez/vendor/{prefix}", func(w http.ResponseWriter, r *http.Request) {
		probe(func() error { return p.VendorAlive(r.PathValue("prefix")) }).ServeHTTP(w, r)
	})
	routes.Handle("GET /metrics", metrics)
	server := &http.Server{
		Handler:      routes,
		ReadTimeout:  5 * time.Second,
		WriteTimeout: 30 * time.Second,
		IdleTimeout:  2 * time.Minute,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	_ = server.Serve(listener)
}

func probe(check func() error) http.Handler {
	answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	return http.TimeoutHandler(answer, 3*time.Second, "the proxy is stuck\n")
}
