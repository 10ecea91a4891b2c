package kubeapi

import (
	"encoding/base64"
	"encoding/json"
	"strings"
)

// OwnPod returns the pod to which the client's service account token is bound. Under other
// credentials the UID is empty.
func (c *Client) OwnPod() (namespace, uid string) {
	parts := strings.Split(c.config.BearerToken, ".")
	if len(parts) != 3 {
		return "", ""
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil {
		return "", ""
	}
	var claims struct {
		Kubernetes struct {
			Namespace string `json:"namespace"`
			Pod       struct {
				UID string `json:"uid"`
			} `json:"pod"`
		} `json:"kubernetes.io"`
	}
	if err := json.Unmarshal(payload, &claims); err != nil {
		return "", ""
	}
	return claims.Kubernetes.Namespace, claims.Kubernetes.Pod.UID
}
