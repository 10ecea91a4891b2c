// Package names holds the rules for resource names, product names and wildcards.
package names

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/share-proxy/share-proxy/internal/util/pci"
)

// The variables that the proxy adds to a container. The kubelet stores them in its checkpoint,
// which is how a restarted proxy recognises its own grants.
const (
	EnvPrefix    = "SHARE_PROXY_"
	EnvResource  = EnvPrefix + "RESOURCE"
	EnvMemoryMiB = EnvPrefix + "MEMORY_MIB"
	// EnvSliceMiB is the offer's replicaMemory.
	EnvSliceMiB = EnvPrefix + "SLICE_MIB"
	// EnvShareKiB is what each of the container's replicas, or slices on several cards, booked at the grant.
	EnvShareKiB = EnvPrefix + "SHARE_KIB"
	// EnvWholeCards lists, with commas, the IDs that look like a vendor's share but stand for a whole card.
	EnvWholeCards = EnvPrefix + "WHOLE_CARDS"
)

// EnvVisibleDevices is the variable in which NVIDIA's plugin lists a container's devices.
const EnvVisibleDevices = "NVIDIA_VISIBLE_DEVICES"

// The files in the kubelet's device plugin directory.
const (
	KubeletSocket  = "kubelet.sock"
	CheckpointFile = "kubelet_internal_checkpoint"
	// SocketPrefix starts the names of the proxy's own sockets.
	SocketPrefix = "share-proxy-"
)

// The names in the DRA driver's objects.
const (
	Driver = "share-proxy.io"
	// ResourceAttribute has the offer's name. A DeviceClass selects by it.
	ResourceAttribute = "resource"
	// IDAttribute has the vendor's ID.
	IDAttribute = "id"
	// MemoryCapacity is what a claim asks of a memory offer.
	MemoryCapacity = "memory"
)

// AMDPartitionPrefix starts the IDs of an AMD card's partitions, except the first.
const AMDPartitionPrefix = "amdgpu_xcp_"

// VRAMCounter starts the names of the capacities that node.vramCounters publishes.
const VRAMCounter = "share-proxy.io/vram"

// The placeholders of a config.
const (
	Product        = "{product}"
	MemoryMiB      = "{memoryMiB}"
	MemoryFraction = "{memoryFraction}"
)

// CheckResource says why the kubelet would refuse name as an extended resource.
func CheckResource(name string) error {
	domain, rest, found := strings.Cut(name, "/")
	switch {
	case !found:
		return fmt.Errorf("%q has no domain; write it like nvidia.com/sharedgpu", name)
	case strings.HasSuffix(domain, "kubernetes.io") || strings.HasPrefix(domain, "requests."):
		return fmt.Errorf("%q is in a domain that Kubernetes reserves; use the vendor's or your own", name)
	case len(rest) > 63:
		return fmt.Errorf("%q has more than 63 characters after the slash; shorten it", name)
	case len(validation.IsQualifiedName("requests."+name)) > 0:
		return fmt.Errorf("%q is not a resource name; write a lower-case domain, a slash, "+
			"then letters and digits joined by hyphens, dots or underscores", name)
	}
	return nil
}

// CheckLabel says why key cannot be the key of a label.
func CheckLabel(key string) error {
	if len(validation.IsQualifiedName(key)) > 0 {
		return errors.New("not a label key; write it like share-proxy.io/replicas")
	}
	return nil
}

// IsNVIDIA reports whether id is the UUID of an NVIDIA card or MIG device, or starts with one.
func IsNVIDIA(id string) bool { return strings.HasPrefix(id, "GPU-") || strings.HasPrefix(id, "MIG-") }

// Unreplicated returns the UUID in an ID that NVIDIA's own time-slicing or MPS lists, and reports
// whether id is such a one. Any other is returned as it is.
func Unreplicated(id string) (string, bool) {
	if uuid, n, ok := strings.Cut(id, "::"); ok && IsNVIDIA(id) && isNumber(n) {
		return uuid, true
	}
	return id, false
}

// Card returns the card in an ID that a vendor's own sharing lists, and reports whether id is such a
// share: NVIDIA's GPU-<uuid>::3, or Intel's card0-3 and accel0-3. Any other is returned as it is.
func Card(id string) (string, bool) {
	for _, prefix := range []string{"card", "accel"} {
		if rest, ok := strings.CutPrefix(id, prefix); ok {
			if card, share, _ := strings.Cut(rest, "-"); isNumber(card) && isNumber(share) {
				return id[:len(prefix)+len(card)], true
			}
		}
	}
	return Unreplicated(id)
}

// IdentifiesCard reports whether an ID means the same device whichever plugin lists it, as a UUID or a PCI address does.
func IdentifiesCard(id string) bool {
	if IsNVIDIA(id) {
		return true
	}
	_, ok := pci.Address(id)
	return ok
}

// Hardware returns a key that is the same for all the devices of one card, and for no others.
func Hardware(resource, id string) string {
	if card, isShare := Card(id); isShare || IdentifiesCard(id) {
		return card
	}
	return resource + "/" + id
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

var notSlug = regexp.MustCompile(`[^a-z0-9]+`)

// Slug turns a product name into a part of a resource name or label: "Tesla T4" gives "tesla-t4".
func Slug(product string) string {
	return strings.Trim(notSlug.ReplaceAllString(strings.ToLower(product), "-"), "-")
}

// Match reports whether all of s fits pattern, in which * stands for any text, slashes included.
func Match(pattern, s string) bool {
	head, pattern, wild := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, head)
	if !ok || !wild {
		return ok && s == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(s, part)
		}
		if _, s, ok = strings.Cut(s, part); !ok {
			return false
		}
		pattern = rest
	}
}

// MatchAny reports whether s fits one of the patterns.
func MatchAny(patterns []string, s string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return Match(p, s) })
}
