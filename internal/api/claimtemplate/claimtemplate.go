// Package claimtemplate has the ResourceClaimTemplates for memory that a pod asks for by name. An admission policy
// writes such a template's name into the pod, and the controller makes the template from that name alone.
package claimtemplate

import (
	"regexp"
	"strconv"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/share-proxy/share-proxy/internal/api"
)

// Suffix ends a template's name, after the class, a dot and the MiB. It has the version of this format.
const Suffix = "mib.v1"

// The reasons of the Events on a pod that names such a template.
const (
	ReasonNotMade = "ClaimTemplateNotMade"
	ReasonDiffers = "ClaimTemplateDiffers"
)

// sizePattern takes so few digits that the bytes cannot overflow.
var sizePattern = `\.([1-9][0-9]{0,11})` + regexp.QuoteMeta(Suffix) + `$`

var anyName = regexp.MustCompile(`^(` + regexp.QuoteMeta(api.ClassName("")) + `.+)` + sizePattern)

// Pattern returns a regular expression for the names of a class's templates.
func Pattern(class string) string { return `^` + regexp.QuoteMeta(class) + sizePattern }

// Request is what a template asks for: some memory of one card.
type Request struct {
	Class string
	MiB   int64
}

// Parse reads a name such as share-proxy.nvidia.com.gpu-memory.10240mib.v1. It returns false for any other kind of name.
func Parse(name string) (Request, bool) {
	match := anyName.FindStringSubmatch(name)
	if match == nil {
		return Request{}, false
	}
	mib, _ := strconv.ParseInt(match[2], 10, 64) // the pattern has checked it
	return Request{Class: match[1], MiB: mib}, true
}

// Spec is that of the template's claims, with the API server's defaults filled in.
func (r Request) Spec() resourcev1.ResourceClaimSpec {
	memory := resource.NewQuantity(r.MiB<<20, resource.BinarySI)
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{
		Name: "gpu",
		Exactly: &resourcev1.ExactDeviceRequest{
			DeviceClassName: r.Class,
			AllocationMode:  resourcev1.DeviceAllocationModeExactCount,
			Count:           1,
			Capacity: &resourcev1.CapacityRequirements{
				Requests: map[resourcev1.QualifiedName]resource.Quantity{api.MemoryCapacity: *memory},
			},
		},
	}}}}
}
