package scale

import (
	"encoding/json"
	"io"
	"net/http"
	"path"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// apiServer streams a cluster that never changes, as a real one does from Kubernetes 1.34.
type apiServer struct {
	// kinds and objects are by resource.
	kinds   map[string]schema.GroupVersionKind
	objects map[string][]json.RawMessage
	// writes counts those to anything but the Lease.
	writes atomic.Int64

	mu        sync.Mutex
	lease     []byte
	leaseType string
}

func newAPIServer() *apiServer {
	s := &apiServer{kinds: map[string]schema.GroupVersionKind{}, objects: map[string][]json.RawMessage{}}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if kind.Version == "v1" {
			s.kinds[resourceOf(kind)] = kind
		}
	}
	return s
}

func resourceOf(kind schema.GroupVersionKind) string {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural.Resource
}

func (s *apiServer) add(object runtime.Object) error {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return err
	}
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	text, err := json.Marshal(object)
	s.objects[resourceOf(kinds[0])] = append(s.objects[resourceOf(kinds[0])], text)
	return err
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource := path.Base(r.URL.Path)
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	switch {
	case resource == "leases" || path.Base(path.Dir(r.URL.Path)) == "leases":
		s.serveLease(w, r)
	case r.Method != http.MethodGet:
		s.writes.Add(1)
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = w.Write(body)
	case r.URL.Query().Get("watch") == "true":
		s.stream(w, r, resource)
	default: // the controller only asks whether it may list
		kind := s.kinds[resource]
		_ = json.NewEncoder(w).Encode(map[string]string{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind + "List"})
	}
}

func (s *apiServer) serveLease(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Method != http.MethodGet {
		s.lease, _ = io.ReadAll(r.Body)
		s.leaseType = r.Header.Get("Content-Type")
	}
	if s.lease == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", s.leaseType)
	_, _ = w.Write(s.lease)
}

func (s *apiServer) stream(w http.ResponseWriter, r *http.Request, resource string) {
	type event struct {
		Type   string          `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	out := json.NewEncoder(w)
	for _, object := range s.objects[resource] {
		_ = out.Encode(event{Type: "ADDED", Object: object})
	}
	kind := s.kinds[resource]
	end := `{"apiVersion": "` + kind.GroupVersion().String() + `", "kind": "` + kind.Kind +
		`", "metadata": {"resourceVersion": "1", "annotations": {"k8s.io/initial-events-end": "true"}}}`
	_ = out.Encode(event{Type: "BOOKMARK", Object: json.RawMessage(end)})
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}
