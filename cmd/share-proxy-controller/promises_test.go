package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/test/promises"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const promisesFile = "testdata/promises.txt"

var addPromises = flag.Bool("promise", false, "add what is new to "+promisesFile+"; nothing is ever removed")

func TestNothingThatWasReleasedIsLost(t *testing.T) {
	var parent cobra.Command
	parent.AddCommand(newRoot())
	now := slices.Concat(promises.CommandLine(&parent), metricsAndRoutes(t),
		promises.JSONFields("annotation "+reservation.Annotation, reflect.TypeFor[reservation.Reservation]()),
		promises.JSONFields("annotation "+reservation.HistoryAnnotation, reflect.TypeFor[reservation.History]()),
		promises.JSONFields("annotation "+reservation.WarningAnnotation, reflect.TypeFor[reservation.IdleWarning]()))
	promises.Check(t, promisesFile, now, *addPromises)
}

// metricsAndRoutes asks a replica that stands by, which must be ready too, and must end in good order.
func metricsAndRoutes(t *testing.T) (lines []string) {
	metrics, probes := freeAddresses(t)
	cmd := program(t, emptyCluster, "--lease-namespace=a", "--metrics-address="+metrics, "--probes-address="+probes)
	cmd.Stderr = t.Output()
	testkit.Must(t, cmd.Start())
	defer func() {
		testkit.Must(t, cmd.Process.Signal(syscall.SIGTERM))
		testkit.Must(t, cmd.Wait())
	}()

	for route, address := range map[string]string{"/livez": probes, "/readyz": probes, "/metrics": metrics} {
		awaitPage(t, address+route)
		lines = append(lines, "route "+route)
	}
	text := awaitPage(t, metrics+"/metrics")
	for _, m := range regexp.MustCompile(`(?m)^# TYPE (share_proxy_.*)`).FindAllStringSubmatch(text, -1) {
		lines = append(lines, "metric "+m[1])
	}
	for _, series := range regexp.MustCompile(`(?m)^(share_proxy_\w+)\{(.*)\}`).FindAllStringSubmatch(text, -1) {
		for _, label := range regexp.MustCompile(`(\w+)="([^"]*)"`).FindAllStringSubmatch(series[2], -1) {
			lines = append(lines, fmt.Sprintf("metric %s label %s=%s", series[1], label[1], label[2]))
		}
	}
	return lines
}

func freeAddresses(t *testing.T) (first, second string) {
	t.Helper()
	var addresses []string
	for range 2 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testkit.Must(t, err)
		defer func() { testkit.Must(t, listener.Close()) }()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses[0], addresses[1]
}

func awaitPage(t *testing.T, page string) string {
	t.Helper()
	var body []byte
	err := wait.PollUntilContextCancel(testkit.Context(t), 20*time.Millisecond, true, func(context.Context) (bool, error) {
		response, err := http.Get("http://" + page)
		if err != nil {
			return false, nil // it does not listen yet
		}
		defer func() { _ = response.Body.Close() }()
		body, err = io.ReadAll(response.Body)
		return response.StatusCode == http.StatusOK, err
	})
	if err != nil {
		t.Fatalf("%s: %v\n%s", page, err, body)
	}
	return string(body)
}
