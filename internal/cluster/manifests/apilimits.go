package manifests

import (
	"fmt"
	"slices"
	"unicode/utf8"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"sigs.k8s.io/yaml"
)

const (
	// maxExpression is the most characters that the API server's CEL parser takes.
	maxExpression = 100_000
	// maxObject leaves room for the key of the annotation in which kubectl apply keeps a copy of the object.
	maxObject = apivalidation.TotalAnnotationSizeLimitB - 1024
)

const shortenConfig = "use fewer names in the config, above all within one rule"

// checkExpressions refuses a policy that the API server could not compile.
func checkExpressions(name string, spec policySpec) error {
	for _, v := range slices.Concat(spec.MatchConditions, spec.Variables) {
		length := utf8.RuneCountInString(v.Expression)
		if length > maxExpression {
			return fmt.Errorf("the policy %s would have an expression (%s) of %d characters, and the API server takes at most %d; %s",
				name, v.Name, length, maxExpression, shortenConfig)
		}
	}
	return nil
}

// checkApplicable refuses an object, given as YAML, that is too large for kubectl apply.
func checkApplicable(name string, text []byte) error {
	asJSON, err := yaml.YAMLToJSON(text)
	if err != nil {
		return err
	}
	if len(asJSON) > maxObject {
		return fmt.Errorf("the policy %s would take %d bytes, and kubectl apply takes at most %d; %s",
			name, len(asJSON), maxObject, shortenConfig)
	}
	return nil
}
