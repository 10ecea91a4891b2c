package inventory

import (
	"cmp"
	"regexp"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/api"
)

// Class is a DeviceClass of any driver.
type Class struct {
	Meta
	// Resource is the extended resource that it serves, if any.
	Resource string
	// Driver and Offer are the only driver, and the only name of share-proxy's, whose devices it selects.
	// Each is empty unless its selectors plainly say so.
	Driver, Offer string
}

var (
	driverTerm = regexp.MustCompile(`^device\.driver=="([^"\\]+)"$`)
	offerTerm  = regexp.MustCompile(`^device\.attributes\["` + regexp.QuoteMeta(api.Driver) + `"\]\.` + api.ResourceAttribute + `=="([^"\\]+)"$`)
	// innermost matches a pair of parentheses that has no other inside.
	innermost = regexp.MustCompile(`\([^()]*\)`)
)

// ReadClass reduces one.
func ReadClass(class *resourcev1.DeviceClass) *Class {
	c := &Class{Meta: metaOf(class), Resource: orZero(class.Spec.ExtendedResourceName)}
	for _, selector := range class.Spec.Selectors {
		for _, term := range requiredTerms(orZero(selector.CEL).Expression) {
			c.Driver = cmp.Or(c.Driver, captured(driverTerm, term))
			c.Offer = cmp.Or(c.Offer, captured(offerTerm, term))
		}
	}
	return c
}

// requiredTerms returns parts of a CEL expression that must all hold, without spaces and without what is in parentheses.
func requiredTerms(expression string) []string {
	expression = strings.ReplaceAll(strings.Join(strings.Fields(expression), ""), "'", `"`)
	for innermost.MatchString(expression) {
		expression = innermost.ReplaceAllString(expression, "_")
	}
	if strings.ContainsAny(expression, "|?") || strings.Contains(expression, "//") {
		return nil
	}
	return strings.Split(expression, "&&")
}

func captured(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
