package upstream

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/unixrpc"
)

const checkContainer = "its container may be in a restart back-off, so see kubectl describe pod and that container's log"

// noteStopped keeps a problem for a vendor whose last resource has been forgotten, until it is back.
func (v *Vendors) noteStopped(resource string) {
	domain, _, _ := strings.Cut(resource, "/")
	if v.resources[resource] == nil && len(v.relatives(resource)) == 0 {
		v.stopped[domain] = fmt.Errorf("the vendor's plugin for %s has stopped and not come back; %s", resource, checkContainer)
	} else {
		delete(v.stopped, domain)
	}
	v.core.SetProblem("vendor "+domain, v.stopped[domain])
}

// WhyNone explains a node on which no vendor is registered.
func (v *Vendors) WhyNone() error {
	v.mu.Lock()
	stopped := maps.Clone(v.stopped)
	v.mu.Unlock()
	if len(stopped) > 0 {
		return stopped[slices.Min(slices.Collect(maps.Keys(stopped)))]
	}
	none := "no vendor's plugin has registered at " + v.registry.path
	others := pluginsIn(v.KubeletDir)
	if len(others) == 0 {
		return fmt.Errorf("%s, nor with the kubelet; it may have found no device, or %s", none, checkContainer)
	}
	return fmt.Errorf("%s; if one of the sockets in the kubelet's directory is its own (%s), it still talks to the real kubelet: "+
		"mount %s as its /var/lib/kubelet/device-plugins, or set its KUBELET_SOCKET; otherwise %s",
		none, strings.Join(others, ", "), v.Dir, checkContainer)
}

// pluginsIn returns the sockets on which other device plugins serve in the kubelet's directory.
func pluginsIn(dir string) (plugins []string) {
	sockets, _ := unixrpc.Sockets(dir) // the front end reports a directory that cannot be read
	for _, path := range sockets {
		name := filepath.Base(path)
		if name != api.KubeletSocket && !strings.HasPrefix(name, api.SocketPrefix) && unixrpc.Answers(path) {
			plugins = append(plugins, name)
		}
	}
	return plugins
}
