//go:build linux

package main

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
)

const resourceGroup = "/apis/resource.k8s.io/"

// resourceAPI is the part of the API server that DRA needs. The proxy creates slices, and reads
// claims and one class. A request to change or delete a slice is refused, and counts as a write.
type resourceAPI struct {
	mu      sync.Mutex
	slices  []resourceapi.ResourceSlice // in the order of their creation, which gives their versions
	created chan struct{}               // closed and replaced at each new slice
	claims  map[string]*resourceapi.ResourceClaim
}

func newResourceAPI(routes *http.ServeMux) *resourceAPI {
	a := &resourceAPI{created: make(chan struct{}), claims: map[string]*resourceapi.ResourceClaim{}}
	routes.HandleFunc("GET /version", serveVersion)
	routes.HandleFunc("POST "+resourceGroup+"v1/resourceslices", a.createSlice)
	routes.HandleFunc("GET "+resourceGroup+"v1/resourceslices", a.listSlices)
	routes.HandleFunc("GET "+resourceGroup+"v1/deviceclasses", listClasses)
	routes.HandleFunc("GET "+resourceGroup+"v1/namespaces/default/resourceclaims/{name}", a.getClaim)
	return a
}

// serveVersion names a release on which the proxy runs DRA.
func serveVersion(w http.ResponseWriter, _ *http.Request) {
	_, _ = w.Write(encode(object{"gitVersion": "v1.37.1"}))
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: kind}
}

func (a *resourceAPI) createSlice(w http.ResponseWriter, r *http.Request) {
	var slice resourceapi.ResourceSlice
	body, err := io.ReadAll(r.Body)
	if err == nil {
		// With a scheme that knows no types, this decodes straight into the slice.
		scheme := runtime.NewScheme()
		_, _, err = protobuf.NewSerializer(scheme, scheme).Decode(body, nil, &slice)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	slice.TypeMeta = typeMeta("ResourceSlice")
	if !r.URL.Query().Has("dryRun") {
		a.mu.Lock()
		version := strconv.Itoa(len(a.slices) + 1)
		slice.Name, slice.UID, slice.ResourceVersion = slice.GenerateName+version, types.UID("slice-"+version), version
		a.slices = append(a.slices, slice)
		close(a.created)
		a.created = make(chan struct{})
		a.mu.Unlock()
	}
	_, _ = w.Write(encode(slice))
}

func (a *resourceAPI) currentSlices() (all []resourceapi.ResourceSlice, created <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.slices, a.created
}

// listSlices serves a list, or a watch that starts with one.
func (a *resourceAPI) listSlices(w http.ResponseWriter, r *http.Request) {
	all, created := a.currentSlices()
	if !serveList(w, r, "ResourceSlice", all) {
		return
	}
	for {
		select {
		case <-created:
		case <-r.Context().Done():
			return
		}
		sent := len(all)
		all, created = a.currentSlices()
		for _, slice := range all[sent:] {
			sendEvent(w, "ADDED", encode(slice))
		}
	}
}

func listClasses(w http.ResponseWriter, r *http.Request) {
	class := resourceapi.DeviceClass{
		TypeMeta: typeMeta("DeviceClass"), ObjectMeta: metav1.ObjectMeta{Name: api.ClassName(resource), ResourceVersion: "1"},
		Spec: resourceapi.DeviceClassSpec{ExtendedResourceName: new(resource)},
	}
	if serveList(w, r, "DeviceClass", []resourceapi.DeviceClass{class}) {
		<-r.Context().Done()
	}
}

// serveList sends the items as a list, or as the first events of a watch, which the caller then keeps open.
func serveList[T any](w http.ResponseWriter, r *http.Request, kind string, items []T) (isWatch bool) {
	group, metadata := resourceapi.SchemeGroupVersion.String(), object{"resourceVersion": strconv.Itoa(len(items))}
	if !r.URL.Query().Has("watch") {
		_, _ = w.Write(encode(object{"apiVersion": group, "kind": kind + "List", "metadata": metadata, "items": items}))
		return false
	}
	for _, item := range items {
		sendEvent(w, "ADDED", encode(item))
	}
	metadata["annotations"] = object{metav1.InitialEventsAnnotationKey: "true"}
	sendEvent(w, "BOOKMARK", encode(object{"apiVersion": group, "kind": kind, "metadata": metadata}))
	return true
}

func (a *resourceAPI) getClaim(w http.ResponseWriter, r *http.Request) {
	if claim := a.claim(r.PathValue("name")); claim != nil {
		_, _ = w.Write(encode(claim))
	} else {
		http.NotFound(w, r)
	}
}

// claim returns nil if there is none of that name.
func (a *resourceAPI) claim(name string) *resourceapi.ResourceClaim {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.claims[name]
}

func (a *resourceAPI) claimNames() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Keys(a.claims))
}

func (a *resourceAPI) addClaim(claim *resourceapi.ResourceClaim) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.claims[claim.Name] = claim
}

func (a *resourceAPI) deleteClaim(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.claims, name)
}
