// Package kube makes the kubectl plugin's calls to the API server.
package kube

import (
	"errors"

	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	batchv1client "k8s.io/client-go/kubernetes/typed/batch/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	resourcev1client "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/rest"
)

// Client has only the API groups that the plugin uses. All speak protobuf.
type Client struct {
	config   *rest.Config
	core     *corev1client.CoreV1Client
	resource *resourcev1client.ResourceV1Client
	apps     *appsv1client.AppsV1Client
	batch    *batchv1client.BatchV1Client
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
	apps, appsErr := appsv1client.NewForConfigAndClient(config, connection)
	batch, batchErr := batchv1client.NewForConfigAndClient(config, connection)
	client := &Client{config: config, core: core, resource: resource, apps: apps, batch: batch}
	return client, errors.Join(coreErr, resourceErr, appsErr, batchErr)
}
