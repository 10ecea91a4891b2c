package dra

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"google.golang.org/grpc"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
)

// plugin is the driver as upstream's helper calls it for the kubelet, during one registration.
type plugin struct {
	core     *core.Core
	preparer *preparer
	server   *server
	node     string
	log      *slog.Logger
	// readFailed is rung when the helper cannot read a claim that the kubelet asks for.
	readFailed wait.Bell
}

// PrepareResourceClaims gives each claim an outcome of its own.
func (p plugin) PrepareResourceClaims(
	ctx context.Context, claims []*resourceapi.ResourceClaim,
) (map[types.UID]kubeletplugin.PrepareResult, error) {
	results := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		cdiNames, err := p.preparer.prepare(ctx, claim)
		result := kubeletplugin.PrepareResult{Err: err}
		for _, r := range ourResults(claim) {
			result.Devices = append(result.Devices, kubeletplugin.Device{
				Requests:     []string{r.Request},
				PoolName:     r.Pool,
				DeviceName:   r.Device,
				ShareID:      r.ShareID,
				CDIDeviceIDs: cdiNames[r.Request],
			})
			delete(cdiNames, r.Request) // the request's first device carries them for all
		}
		results[claim.UID] = result
	}
	return results, nil
}

// UnprepareResourceClaims gives each claim an outcome of its own.
func (p plugin) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results := map[types.UID]error{}
	for _, claim := range claims {
		results[claim.UID] = p.preparer.unprepare(string(claim.UID))
	}
	return results, nil
}

// HandleError hears of the end of a gRPC server, and of errors that the helper gets over.
func (p plugin) HandleError(_ context.Context, err error, msg string) {
	if errors.Is(err, kubeletplugin.ErrRecoverable) {
		p.log.Warn("the DRA driver met an error that it gets over", "during", msg, "error", err)
		return
	}
	p.server.update(func(s *serverState) { s.died = fmt.Errorf("%s: %w; the driver registers again", msg, err) })
}

// observe is a gRPC interceptor. It sees what the helper does not pass on: whether the kubelet has accepted
// the driver, and that a claim could not be read.
func (p plugin) observe(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	reply, err := next(ctx, req)
	switch req := req.(type) {
	case *registerapi.RegistrationStatus:
		if req.PluginRegistered {
			p.log.Info("registered with the kubelet", "driver", api.Driver)
		}
		p.server.update(func(s *serverState) {
			s.accepted = req.PluginRegistered
			s.refusal = explainVerdict(req)
		})
	case *drapb.NodePrepareResourcesRequest:
		if err != nil {
			p.readFailed.Ring()
		}
	}
	return reply, err
}

// explainVerdict adds the fix to the kubelet's refusal of the driver. The kubelet gives its reason only as text,
// and nothing but the wording of the fix depends on that.
func explainVerdict(status *registerapi.RegistrationStatus) error {
	switch {
	case status.PluginRegistered:
		return nil
	case strings.Contains(status.Error, "no handler registered"):
		return errors.New("this node's kubelet has no DRA; " + fixVersion)
	}
	return fmt.Errorf("the kubelet did not accept the driver: %s; the driver registers again, so if this lasts, see the kubelet's log",
		status.Error)
}
