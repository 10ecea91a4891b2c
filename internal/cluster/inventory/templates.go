package inventory

import (
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/share-proxy/share-proxy/internal/api/claimtemplate"
)

// Template is a ResourceClaimTemplate of any driver.
type Template struct {
	Meta
	// Differs is set if its name is one for memory by name, and it asks for something other than that name says.
	Differs bool
}

// ReadTemplate reduces one.
func ReadTemplate(template *resourcev1.ResourceClaimTemplate) *Template {
	request, ours := claimtemplate.Parse(template.Name)
	return &Template{Meta: metaOf(template), Differs: ours && !equality.Semantic.DeepEqual(template.Spec.Spec, request.Spec())}
}
