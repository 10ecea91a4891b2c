package kubeapi

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Client is client-go's clientset, with the config that it was made from.
type Client struct {
	kubernetes.Interface

	config rest.Config
}

// Connect returns a client with the credentials of a kubeconfig, or if that is empty, of the pod's service account.
func Connect(kubeconfig, userAgent string) (*Client, error) {
	cfg, err := loadConfig(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("--node-name needs the API server, but there are no credentials for it: %w; "+
			"mount a service account token or give --kubeconfig, or use --node-label in place of --node-name", err)
	}
	cfg.UserAgent = userAgent
	cfg.ContentType = runtime.ContentTypeProtobuf
	return NewClient(*cfg)
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		return rest.InClusterConfig()
	}
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
}

// NewClient returns a client for a server.
func NewClient(cfg rest.Config) (*Client, error) {
	// Each caller makes one request at a time and backs off. The client's own limit of 5 a second
	// would hold back a count that the scheduler needs at once.
	cfg.QPS = -1
	clientset, err := kubernetes.NewForConfig(&cfg)
	if err != nil {
		return nil, fmt.Errorf("use the credentials for the API server: %w", err)
	}
	return &Client{Interface: clientset, config: cfg}, nil
}
