// Package refusal words the failures of a request that has passed its checks.
package refusal

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/status"

	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// New returns a refusal whose message names the proxy and the reason.
func New(reason replicas.Reason, format string, args ...any) *replicas.Refusal {
	return &replicas.Refusal{Reason: reason, Message: fmt.Sprintf("share-proxy [%s]: %s", reason, fmt.Sprintf(format, args...))}
}

// Of returns err as a refusal, or nil if it is nil. Any error that is not one yet is a vendor's.
func Of(err error) *replicas.Refusal {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*replicas.Refusal](err); ok {
		return refusal
	}
	return New(replicas.VendorError, "the call to the vendor's plugin failed: %s", status.Convert(err).Message())
}
