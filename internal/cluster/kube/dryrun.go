package kube

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DryRun is the value of kubectl's flag.
type DryRun string

// Under DryRunClient nothing is sent that would write. Under DryRunServer it is sent, and not kept.
const (
	DryRunNone   DryRun = "none"
	DryRunClient DryRun = "client"
	DryRunServer DryRun = "server"
)

// Suffix ends a line that reports a change.
func (d DryRun) Suffix() string {
	switch d {
	case DryRunClient:
		return " (dry run)"
	case DryRunServer:
		return " (server dry run)"
	}
	return ""
}

func (d DryRun) option() []string {
	if d == DryRunServer {
		return []string{metav1.DryRunAll}
	}
	return nil
}
