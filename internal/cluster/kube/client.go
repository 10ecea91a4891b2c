// Package kube makes the kubectl plugin's calls to the API server.
package kube

import (
	"errors"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	resourcev1client "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/rest"
)

// Client has only the API groups that the plugin uses. Both speak protobuf.
type Client struct {
	config   *rest.Config
	core     *corev1client.CoreV1Client
	resource *resourcev1client.ResourceV1Client
}

// New makes no call yet.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = 50 // the default of 5 would make a cleanup of 5,000 nodes take half an hour
	config.Burst = 300
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	core, coreErr := corev1client.NewForConfigAndClient(config, connection)
	resource, resourceErr := resourcev1client.NewForConfigAndClient(config, connection)
	return &Client{config: config, core: core, resource: resource}, errors.Join(coreErr, resourceErr)
}
