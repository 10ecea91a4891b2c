package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// Object is a Kubernetes object, or a part of one, on its way to becoming JSON.
type Object = map[string]any

// API is a small client of the API server, cheap enough to poll with.
type API struct {
	client *http.Client
	token  string
}

// StatusError is the API server's refusal.
type StatusError struct {
	Code int
	Body string
}

func (e *StatusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.Code, e.Body) }

func newAPI(socket string) API {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	return API{client: &http.Client{Transport: &http.Transport{DialContext: dial}, Timeout: time.Minute}}
}

// As returns a client that presents the token in place of the administrator's.
func (a API) As(token string) API {
	a.token = token
	return a
}

// Do sends a request with body, unless nil, as JSON. PATCH is a JSON merge patch.
func (a API) Do(method, path string, body Object) ([]byte, error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequest(method, "http://localhost"+path, &content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	response, err := a.client.Do(request)
	if err != nil {
		return nil, err
	}
	reply, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %w", method, path, &StatusError{Code: response.StatusCode, Body: string(reply)})
	}
	return reply, nil
}

// Get decodes the object at path into out.
func (a API) Get(path string, out any) error {
	reply, err := a.Do(http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, out)
}

// Metadata is the part of an object's metadata that tests read.
type Metadata struct {
	Name, Namespace, UID string
	Labels, Annotations  map[string]string
	Finalizers           []string
	DeletionTimestamp    string
}

// ignoreNotFound suits a deletion, whose aim is met if the object is already gone.
func ignoreNotFound(_ []byte, err error) error {
	if isNotFound(err) {
		return nil
	}
	return err
}

func isNotFound(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == http.StatusNotFound
}
