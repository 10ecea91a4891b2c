package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

const (
	execTimeout    = 30 * time.Second
	maxReportBytes = 32 << 20
)

// Status runs share-proxy status in the proxy's pod on a node. The format is text or json, and the
// namespace may be empty.
func (c *Client) Status(ctx context.Context, node, namespace string, format term.Format) ([]byte, error) {
	pod, err := c.proxyOn(ctx, node, namespace)
	if err != nil {
		return nil, err
	}
	text, err := c.exec(ctx, pod, "share-proxy", "status", "-o", string(format))
	if state := proxyState(pod); err != nil && state != nil && state.Waiting != nil && state.Waiting.Reason != "" {
		return nil, fmt.Errorf("the proxy in %s/%s is not running (%s); see kubectl describe pod --namespace %[1]s %[2]s",
			pod.Namespace, pod.Name, state.Waiting.Reason)
	}
	if err == nil && format == term.FormatJSON && !json.Valid(text) {
		err = fmt.Errorf("its output is not JSON: %.80q", text)
	}
	if err != nil {
		return nil, fmt.Errorf("run share-proxy status in %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return text, nil
}

// Report is [Client.Status] as a value.
func (c *Client) Report(ctx context.Context, node, namespace string) (status.Report, error) {
	text, err := c.Status(ctx, node, namespace, term.FormatJSON)
	if err != nil {
		return status.Report{}, err
	}
	return parseReport(text, node)
}

// parseReport takes the output of any release. A key that an older proxy lacks stays zero, and one that a newer proxy adds is skipped.
func parseReport(text []byte, node string) (status.Report, error) {
	var report status.Report
	if err := json.Unmarshal(text, &report); err != nil {
		return status.Report{}, fmt.Errorf("read the status of the proxy on %s: %w", node, err)
	}
	return report, nil
}

func (c *Client) exec(ctx context.Context, pod *corev1.Pod, command ...string) ([]byte, error) {
	options := &corev1.PodExecOptions{Container: proxyContainer, Command: command, Stdout: true, Stderr: true}
	url := c.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	webSocket, webSocketErr := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, url.String())
	spdy, spdyErr := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, url)
	if err := errors.Join(webSocketErr, spdyErr); err != nil {
		return nil, err
	}
	executor, err := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, execTimeout)
	defer cancel()
	stdout := capped{most: maxReportBytes}
	stderr := capped{most: 1 << 10}
	if err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr}); err != nil {
		if ctx.Err() == nil && len(stderr.text) > 0 { // after a timeout the streams may still be writing
			err = fmt.Errorf("%w: %s", err, strings.TrimSpace(string(stderr.text)))
		}
		return nil, err
	}
	return stdout.text, nil
}

// capped keeps the start of what is written.
type capped struct {
	text []byte
	most int
}

func (c *capped) Write(p []byte) (int, error) {
	c.text = append(c.text, p[:min(len(p), c.most-len(c.text))]...)
	return len(p), nil
}
