// Package kubeapi has what the proxy's clients of the API server share.
package kubeapi

import (
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// CallTimeout is the deadline of a request that is not a watch.
const CallTimeout = 10 * time.Second

// Denied reports whether trying again soon is pointless. Admission policies deny as invalid.
func Denied(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err)
}

// Explain adds the likely fix to the error of a task, which is worded to follow "cannot". It returns nil for nil.
func Explain(task string, err error) error {
	if err == nil {
		return nil
	}
	fix := "check that the API server can be reached from this pod"
	if Denied(err) {
		fix = "apply the RBAC rules that ship with the manifests, and run under their service account"
	} else if apierrors.IsNotFound(err) {
		fix = "set --node-name from the pod's spec.nodeName"
	}
	return fmt.Errorf("cannot %s: %w; %s", task, err, fix)
}
