package kube

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// ReadConfigs gives each node the revision of the config in its proxy's ConfigMap. Call it after
// [Client.Verify], which finds that ConfigMap. One that is missing or forbidden gives no revision.
func (c *Client) ReadConfigs(ctx context.Context, all ...*nodes.Node) error {
	bySource := map[nodes.ConfigSource][]*nodes.Node{}
	for _, n := range all {
		if n.ConfigSource != (nodes.ConfigSource{}) {
			bySource[n.ConfigSource] = append(bySource[n.ConfigSource], n)
		}
	}
	for source, group := range bySource {
		revision, err := c.revisionOf(ctx, source)
		if err != nil {
			return err
		}
		for _, n := range group {
			n.ConfigMapRevision = revision
		}
	}
	return nil
}

func (c *Client) revisionOf(ctx context.Context, source nodes.ConfigSource) (string, error) {
	configMap, err := c.core.ConfigMaps(source.Namespace).Get(ctx, source.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("read the ConfigMap %s/%s: %w", source.Namespace, source.Name, err)
	}
	if text, ok := configMap.Data[source.Key]; ok {
		return summary.ConfigRevision([]byte(text)), nil
	}
	if text, ok := configMap.BinaryData[source.Key]; ok { // kubectl puts a file there that is not UTF-8
		return summary.ConfigRevision(text), nil
	}
	return "", nil
}

// configSourceOf follows the proxy's config file to a ConfigMap that is mounted whole, as in the
// shipped manifests. For any other set-up it returns the zero value.
func configSourceOf(pod *corev1.Pod) nodes.ConfigSource {
	proxy := proxyContainerOf(&pod.Spec)
	if proxy == nil {
		return nodes.ConfigSource{}
	}
	file := configPath(proxy)
	var volume string
	for _, mount := range proxy.VolumeMounts {
		if path.Clean(mount.MountPath) == path.Dir(file) && mount.SubPath == "" {
			volume = mount.Name
		}
	}
	for _, v := range pod.Spec.Volumes {
		if v.Name == volume && v.ConfigMap != nil && len(v.ConfigMap.Items) == 0 {
			return nodes.ConfigSource{Namespace: pod.Namespace, Name: v.ConfigMap.Name, Key: path.Base(file)}
		}
	}
	return nodes.ConfigSource{}
}

// configPath returns the variable that names the config file, or "" if a flag overrides it.
func configPath(proxy *corev1.Container) (file string) {
	isFlag := func(arg string) bool { return strings.HasPrefix(arg, "--config") }
	if slices.ContainsFunc(slices.Concat(proxy.Command, proxy.Args), isFlag) {
		return ""
	}
	for _, variable := range proxy.Env {
		if variable.Name == api.EnvPrefix+"CONFIG" {
			file = variable.Value
		}
	}
	return file
}
