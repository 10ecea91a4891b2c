package api

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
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

var notSlug = regexp.MustCompile(`[^a-z0-9]+`)

// Slug turns a product name into a part of a resource name or label: "Tesla T4" gives "tesla-t4".
func Slug(product string) string {
	return strings.Trim(notSlug.ReplaceAllString(strings.ToLower(product), "-"), "-")
}
