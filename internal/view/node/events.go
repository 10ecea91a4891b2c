package node

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// The reasons of the proxy's Events.
const (
	InvalidConfig = "InvalidConfig"
	InvalidLabel  = "InvalidLabel"
)

type event struct {
	Metadata struct {
		GenerateName string `json:"generateName"`
	} `json:"metadata"`
	InvolvedObject map[string]string `json:"involvedObject"`
	Source         map[string]string `json:"source"`
	Type           string            `json:"type"`
	Reason         string            `json:"reason"`
	Message        string            `json:"message"`
	Count          int               `json:"count"`
	FirstTimestamp time.Time         `json:"firstTimestamp"`
	LastTimestamp  time.Time         `json:"lastTimestamp"`
}

// Warn raises an Event on the Node. It never blocks; the log has the same news if the Event is lost.
func (a *Agent) Warn(reason, message string) {
	const maxMessage = 1024
	now, node := time.Now().UTC().Truncate(time.Second), a.api.node
	e := event{
		// The kubelet gives a Node's name as its UID, and kubectl describe looks for that.
		InvolvedObject: map[string]string{"apiVersion": "v1", "kind": "Node", "name": node, "uid": node},
		Source:         map[string]string{"component": "share-proxy", "host": node},
		Type:           "Warning", Reason: reason, Message: strings.ToValidUTF8(message[:min(len(message), maxMessage)], ""),
		Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}
	e.Metadata.GenerateName = "share-proxy-"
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
			body, err := json.Marshal(e)
			for pause := backoff(0); err == nil; {
				_, failed := a.api.call(ctx, http.MethodPost, "namespaces/default/events", body)
				if ctx.Err() != nil {
					return
				}
				a.note(taskEvent, failed)
				if code := codeOf(failed); failed == nil || code/100 == 4 && code != http.StatusTooManyRequests || !wait.Sleep(ctx, pause.next()) {
					break
				}
			}
		}
	}
}
