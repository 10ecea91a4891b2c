package upstream

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Missing returns an error if a plugin whose socket's name has this prefix has lost its stream and not registered again.
// Intel's plugin can stay up like that for good, and only a restart of its container helps.
// The complaint lapses with the grace period, since a resource may also have gone for a good reason.
func (v *Vendors) Missing(prefix string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forgetLapsed()
	for _, socket := range slices.Sorted(maps.Keys(v.missing)) {
		if strings.HasPrefix(socket, prefix) {
			return fmt.Errorf("the plugin that served %q has not registered again; restart its container", socket)
		}
	}
	return nil
}

func (v *Vendors) noteMissing(socket string) {
	v.forgetLapsed()
	v.missing[socket] = time.Now()
}

func (v *Vendors) forgetLapsed() {
	maps.DeleteFunc(v.missing, func(_ string, since time.Time) bool { return time.Since(since) >= v.Timing.Grace })
}
