package kubeapi

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Client has client-go's typed clients for the kinds that the proxy uses. The generated clientset
// wraps the same ones, but makes a client for every API group, so only DRA asks for one.
type Client struct {
	Nodes *gentype.Client[*corev1.Node]
	// Pods is for every namespace.
	Pods   *gentype.ClientWithList[*corev1.Pod, *corev1.PodList]
	Events func(namespace string) *gentype.Client[*corev1.Event]

	config rest.Config
}

// Clientset returns the generated clientset, which the DRA libraries need. One with fewer groups
// would save nothing, because importing those libraries links and registers the types of every group.
func (c *Client) Clientset() (kubernetes.Interface, error) {
	return kubernetes.NewForConfig(&c.config)
}

// Connect returns a client with the credentials of a kubeconfig, or if that is empty, of the pod's service account.
func Connect(kubeconfig, userAgent string) (*Client, error) {
	cfg, err := rest.InClusterConfig()
	if kubeconfig != "" {
		rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
		cfg, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	}
	if err != nil {
		return nil, fmt.Errorf("--node-name needs the API server, but there are no credentials for it: %w; "+
			"mount a service account token or give --kubeconfig, or use --node-label in place of --node-name", err)
	}
	cfg.UserAgent, cfg.ContentType = userAgent, runtime.ContentTypeProtobuf
	return NewClient(*cfg)
}

// NewClient returns a client for a server.
func NewClient(cfg rest.Config) (*Client, error) {
	// Each caller makes one request at a time and backs off. The client's own limit of 5 a second
	// would hold back a count that the scheduler needs at once.
	cfg.QPS = -1
	plain, scheme := cfg, runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Node{}, &corev1.Pod{}, &corev1.PodList{}, &corev1.Event{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	cfg.APIPath, cfg.GroupVersion = "/api", &corev1.SchemeGroupVersion
	cfg.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	api, err := rest.RESTClientFor(&cfg)
	if err != nil {
		return nil, fmt.Errorf("use the credentials for the API server: %w", err)
	}
	params := runtime.NewParameterCodec(scheme)
	return &Client{
		Nodes: gentype.NewClient("nodes", api, params, "", empty[corev1.Node]),
		Pods:  gentype.NewClientWithList("pods", api, params, metav1.NamespaceAll, empty[corev1.Pod], empty[corev1.PodList]),
		Events: func(namespace string) *gentype.Client[*corev1.Event] {
			return gentype.NewClient("events", api, params, namespace, empty[corev1.Event])
		},
		config: plain,
	}, nil
}

func empty[T any]() *T { return new(T) }
