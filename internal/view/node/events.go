package node

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// The reasons of the proxy's Events.
const (
	InvalidConfig = "InvalidConfig"
	ConfigWarning = "ConfigWarning"
	InvalidLabel  = "InvalidLabel"
	InvalidCordon = "InvalidCordon"
	DamagedState  = "DamagedState"
	DeviceFaulty  = "DeviceFaulty"
	// DeviceWasFaulty is for a card that its vendor reports healthy again.
	DeviceWasFaulty = "DeviceWasFaulty"
)

// Warn raises an Event on the Node. It never blocks; the log has the same news if the Event is lost.
func (a *Agent) Warn(reason, message string) {
	// The kubelet gives a Node's name as its UID, and kubectl describe looks for that.
	a.raise(corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: a.name, UID: types.UID(a.name)}, reason, message)
}

// WarnPod is [Agent.Warn] for a pod, given as namespace/name. One whose name is not known gets no Event.
func (a *Agent) WarnPod(pod, uid, reason, message string) {
	if namespace, name, known := strings.Cut(pod, "/"); known {
		a.raise(corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name, UID: types.UID(uid)}, reason, message)
	}
}

func (a *Agent) raise(about corev1.ObjectReference, reason, message string) {
	const maxMessage = 1024
	now := metav1.Now()
	e := &corev1.Event{
		// Events about Nodes live in the default namespace.
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "share-proxy-", Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault)},
		InvolvedObject: about,
		Source:         corev1.EventSource{Component: "share-proxy", Host: a.name},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: strings.ToValidUTF8(message[:min(len(message), maxMessage)], ""),
		Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}
	select {
	case a.events <- e:
	default:
	}
}

func (a *Agent) sendEvents(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-a.events:
			for pause := kubeapi.Backoff(0); !a.sendEvent(ctx, e) && wait.Sleep(ctx, pause.Next()); {
			}
		}
	}
}

// sendEvent reports false if it is worth trying again.
func (a *Agent) sendEvent(ctx context.Context, e *corev1.Event) (done bool) {
	call, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	_, err := a.api.Events(e.Namespace).Create(call, e, metav1.CreateOptions{})
	if ctx.Err() == nil {
		a.eventFailures.Note("create an Event", err)
	}
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := refusal.Status().Code
		return code < http.StatusInternalServerError && code != http.StatusTooManyRequests
	}
	return err == nil
}
