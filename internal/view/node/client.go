package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const callTimeout = 10 * time.Second

// object is the part of a Node that the proxy reads. The typed client would bring in every API
// group, which costs more memory than the rest of the program.
type object struct {
	Metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Labels          map[string]string `json:"labels"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
	Status struct {
		Capacity    map[string]resource.Quantity `json:"capacity"`
		Allocatable map[string]resource.Quantity `json:"allocatable"`
	} `json:"status"`
}

// changes sets keys, or removes those that are nil.
type changes map[string]*string

// patch is a JSON merge patch of a Node.
type patch struct {
	Metadata struct {
		Labels      changes `json:"labels,omitempty"`
		Annotations changes `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	Status struct {
		Capacity    changes `json:"capacity,omitempty"`
		Allocatable changes `json:"allocatable,omitempty"`
	} `json:"status,omitzero"`
}

func (p patch) size() int {
	return len(p.Metadata.Labels) + len(p.Metadata.Annotations) + len(p.Status.Capacity) + len(p.Status.Allocatable)
}

func (c *changes) set(key string, value *string) {
	if *c == nil {
		*c = changes{}
	}
	(*c)[key] = value
}

// apiError is a refusal by the API server.
type apiError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *apiError) Error() string { return e.Message }

func codeOf(err error) int {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e.Code
	}
	return 0
}

// denied reports whether trying again soon is pointless. Admission policies deny with 422.
func denied(err error) bool {
	code := codeOf(err)
	return code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusUnprocessableEntity
}

type client struct {
	http *http.Client
	base *url.URL
	node string
}

func newClient(node, kubeconfig, userAgent string) (*client, error) {
	cfg, err := rest.InClusterConfig()
	if kubeconfig != "" {
		rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
		cfg, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	}
	if err != nil {
		return nil, fmt.Errorf("--node-name needs the API server, but there are no credentials for it: %w; "+
			"mount a service account token or give --kubeconfig, or use --node-label in place of --node-name", err)
	}
	cfg.UserAgent = userAgent
	c := &client{node: node}
	if c.base, _, err = rest.DefaultServerUrlFor(cfg); err == nil {
		c.http, err = rest.HTTPClientFor(cfg)
	}
	if err != nil {
		return nil, fmt.Errorf("use the credentials for the API server: %w", err)
	}
	return c, nil
}

// open sends a request, and returns the body of a successful answer.
func (c *client) open(ctx context.Context, method, path string, query url.Values, body []byte) (io.ReadCloser, error) {
	target := c.base.JoinPath("api/v1", path)
	target.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		defer func() { _ = resp.Body.Close() }()
		failure := &apiError{Code: resp.StatusCode, Message: resp.Status}
		_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<16)).Decode(failure) // the status line will do otherwise
		return nil, failure
	}
	return resp.Body, nil
}

func (c *client) call(ctx context.Context, method, path string, body []byte) (*object, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := c.open(ctx, method, path, nil, body)
	if err != nil {
		return nil, err
	}
	defer func() { _ = answer.Close() }()
	node := &object{}
	return node, json.NewDecoder(answer).Decode(node)
}

func (c *client) get(ctx context.Context) (*object, error) {
	return c.call(ctx, http.MethodGet, "nodes/"+c.node, nil)
}

// patch goes through the status, which takes labels and annotations too but never the spec.
func (c *client) patch(ctx context.Context, p patch) (*object, error) {
	body, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	return c.call(ctx, http.MethodPatch, "nodes/"+c.node+"/status", body)
}

// watch passes on the Node as it is now and then every change, for about as long as given.
func (c *client) watch(ctx context.Context, length time.Duration, see func(*object)) error {
	ctx, cancel := context.WithTimeout(ctx, length+callTimeout)
	defer cancel()
	body, err := c.open(ctx, http.MethodGet, "nodes", url.Values{
		"watch": {"true"}, "fieldSelector": {"metadata.name=" + c.node}, "timeoutSeconds": {strconv.Itoa(int(length.Seconds()))},
	}, nil)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := events.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch event.Type {
		case "ADDED", "MODIFIED":
			node := &object{}
			if err := json.Unmarshal(event.Object, node); err != nil {
				return err
			}
			see(node)
		case "ERROR":
			failure := &apiError{Message: "the watch failed"}
			_ = json.Unmarshal(event.Object, failure)
			return failure
		}
	}
}
