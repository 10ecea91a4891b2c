package main

import (
	"flag"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/cluster/drain"
	"github.com/share-proxy/share-proxy/internal/cluster/makeroom"
	"github.com/share-proxy/share-proxy/internal/cluster/offers"
	"github.com/share-proxy/share-proxy/internal/cluster/overview"
	"github.com/share-proxy/share-proxy/internal/cluster/top"
	"github.com/share-proxy/share-proxy/internal/cluster/why"
	"github.com/share-proxy/share-proxy/test/promises"
	"github.com/share-proxy/share-proxy/test/testkit"
)

var addPromises = flag.Bool("promise", false, "add what is new to testdata/promises.txt; nothing is ever removed")

func TestNothingThatWasReleasedIsLost(t *testing.T) {
	now := slices.Concat(
		promises.CommandLine(newRoot()),
		promises.JSONFields("json drain", reflect.TypeFor[drain.Report]()),
		promises.JSONFields("json make-room", reflect.TypeFor[makeroom.Report]()),
		promises.JSONFields("json offers", reflect.TypeFor[offers.Report]()),
		promises.JSONFields("json status", reflect.TypeFor[overview.Report]()),
		promises.JSONFields("json top", reflect.TypeFor[top.Report]()),
		promises.JSONFields("json top --by namespace", reflect.TypeFor[top.NamespaceReport]()),
		promises.JSONFields("json why", reflect.TypeFor[why.Report]()),
		promises.JSONFields("json why (no argument)", reflect.TypeFor[why.PendingReport]()),
		promises.JSONFields("json why KIND/NAME", reflect.TypeFor[why.WorkloadReport]()),
	)
	// The proxy's own report is among the proxy's promises.
	now = slices.DeleteFunc(now, func(line string) bool { return strings.Contains(line, ".live[]") })
	promises.Check(t, "testdata/promises.txt", now, *addPromises)
}

func TestNeitherProgramLinksTheOthersLibraries(t *testing.T) {
	for program, want := range map[string]bool{".": true, "../share-proxy": false} {
		packages, err := exec.Command("go", "list", "-deps", program).Output()
		testkit.Must(t, err)
		if want && strings.Contains(string(packages), "go-nvml") {
			t.Error("the plugin links NVML, so it does not start if it is built with cgo")
		}
		for _, heavy := range []string{"sigs.k8s.io/controller-runtime", "k8s.io/client-go/kubernetes\n"} {
			if want && strings.Contains(string(packages), heavy) {
				t.Errorf("the plugin links %q", heavy)
			}
		}
		for _, library := range []string{"k8s.io/cli-runtime/", "sigs.k8s.io/kustomize/", "client-go/tools/remotecommand", "internal/cluster/kube"} {
			if got := strings.Contains(string(packages), library); got != want {
				t.Errorf("%s links %s: %v, want %v", program, library, got, want)
			}
		}
	}
}
