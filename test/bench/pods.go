//go:build linux

package main

import (
	"maps"
	"net/http"
	"slices"
	"time"

	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

// pods serves a list of the kubelet's pods, or a watch that starts with one.
func (a *apiServer) pods(w http.ResponseWriter, r *http.Request) {
	version := object{"resourceVersion": "1"}
	if !r.URL.Query().Has("watch") {
		state := a.kubelet.State()
		items := slices.AppendSeq(a.podsAwaitingKubelet(state), maps.Values(a.podsOf(state)))
		_, _ = w.Write(encode(object{"apiVersion": "v1", "kind": "PodList", "metadata": version, "items": items}))
		return
	}
	a.count(&a.podWatches, 1)
	defer a.count(&a.podWatches, -1)
	var sent map[string]object
	_ = a.kubelet.Wait(r.Context(), func(s fakekubelet.State) bool { // until the client goes
		now := a.podsOf(s)
		for uid, pod := range now {
			if sent[uid] == nil {
				sendEvent(w, "ADDED", encode(pod))
			} else if (sent[uid]["status"] == nil) != (pod["status"] == nil) {
				sendEvent(w, "MODIFIED", encode(pod))
			}
		}
		for uid, pod := range sent {
			if now[uid] == nil {
				sendEvent(w, "DELETED", encode(pod))
			}
		}
		if sent == nil {
			version["annotations"] = object{"k8s.io/initial-events-end": "true"}
			sendEvent(w, "BOOKMARK", encode(object{"apiVersion": "v1", "kind": "Pod", "metadata": version}))
		}
		sent = now
		return false
	})
}

func (a *apiServer) podsOf(s fakekubelet.State) map[string]object {
	pods := map[string]object{}
	for name, p := range s.Pods {
		pod := object{
			"apiVersion": "v1", "kind": "Pod",
			"metadata": object{"namespace": p.Namespace, "name": name, "uid": p.UID, "resourceVersion": "1"},
			"spec":     object{"containers": []object{{"name": "main", "resources": object{"limits": p.Containers[0].Limits}}}},
		}
		if !p.Admitting {
			status := object{"phase": "Running", "startTime": time.Now().UTC().Format(time.RFC3339)}
			if a.resources.claim(name) != nil {
				status["extendedResourceClaimStatus"] = claimStatus(name)
			}
			pod["status"] = status
		}
		pods[p.UID] = pod
	}
	return pods
}

// podsAwaitingKubelet has a pod for each claim whose pod the kubelet does not run. The proxy releases a claim that no pod has.
func (a *apiServer) podsAwaitingKubelet(s fakekubelet.State) (pods []object) {
	for _, name := range a.resources.claimNames() {
		if p, found := s.Pods[name]; !found || p.Admitting {
			pods = append(pods, object{
				"apiVersion": "v1", "kind": "Pod", "metadata": object{"namespace": "default", "name": name},
				"status": object{"phase": "Pending", "extendedResourceClaimStatus": claimStatus(name)},
			})
		}
	}
	return pods
}

func claimStatus(claim string) object {
	return object{
		"resourceClaimName": claim,
		"requestMappings":   []object{{"containerName": "main", "resourceName": resource, "requestName": claimRequest}},
	}
}
