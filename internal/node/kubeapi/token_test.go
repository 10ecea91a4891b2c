package kubeapi

import (
	"encoding/base64"
	"testing"

	"k8s.io/client-go/rest"
)

func TestOwnPodComesFromABoundToken(t *testing.T) {
	token := func(claims string) string { return "a." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c" }
	for name, tc := range map[string]struct{ token, namespace, uid string }{
		"bound to a pod":  {token: token(`{"kubernetes.io": {"namespace": "gpu", "pod": {"name": "p", "uid": "1-2"}}}`), namespace: "gpu", uid: "1-2"},
		"bound to no pod": {token: token(`{"kubernetes.io": {"namespace": "gpu"}}`), namespace: "gpu"},
		"no token":        {},
		"not base64":      {token: "a.!.c"},
		"not JSON":        {token: token("{")},
	} {
		c := Client{config: rest.Config{BearerToken: tc.token}}
		if namespace, uid := c.OwnPod(); namespace != tc.namespace || uid != tc.uid {
			t.Errorf("%s: got %q and %q, want %q and %q", name, namespace, uid, tc.namespace, tc.uid)
		}
	}
}
