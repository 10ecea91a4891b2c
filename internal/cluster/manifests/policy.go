package manifests

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// policy is a ValidatingAdmissionPolicy with its binding. The CEL of all policies is fixed text:
// what comes from a config enters it only through literal.
type policy struct {
	name  string
	warns bool // set if the policy warns instead of rejecting
	on    resourceRule
	// perQuota has it run once for each ResourceQuota of the object's namespace, which its CEL reads as params.
	perQuota bool
	// concerns tells whether an object uses one of our names. Nothing else is evaluated for other
	// objects, so no mistake in a check can affect them.
	concerns  string
	variables []variable
	checks    []variable
	required  []validation
}

type variable struct {
	Name       string `yaml:"name"`
	Expression string `yaml:"expression"`
}

type resourceRule struct {
	APIGroups   []string `yaml:"apiGroups,flow"`
	APIVersions []string `yaml:"apiVersions,flow"`
	Operations  []string `yaml:"operations,flow"`
	Resources   []string `yaml:"resources,flow"`
}

// creationOf matches the creation of the resources. Updates need no check, since what a pod or a claim asks for cannot change.
func creationOf(group string, resources ...string) resourceRule {
	return resourceRule{
		APIGroups:   []string{group},
		APIVersions: []string{"v1"},
		Operations:  []string{"CREATE"},
		Resources:   resources,
	}
}

// define adds a variable that later expressions can read.
func (p *policy) define(name, expression string) {
	p.variables = append(p.variables, variable{Name: name, Expression: strings.TrimSpace(expression)})
}

// check adds an expression that gives a message for each mistake that it finds.
func (p *policy) check(name, expression string) {
	p.checks = append(p.checks, variable{Name: name, Expression: strings.TrimSpace(expression)})
}

// require adds an expression that must hold. Unlike a check it may ask the authorizer, which the expression for a message cannot.
func (p *policy) require(expression, message string) {
	p.required = append(p.required, validation{Expression: strings.TrimSpace(expression), Message: message})
}

const admissionVersion = "admissionregistration.k8s.io/v1"

// scope is the part of a spec that validating and mutating policies have in common.
type scope struct {
	ParamKind        *paramKind `yaml:"paramKind,omitempty"`
	MatchConstraints struct {
		ResourceRules []resourceRule `yaml:"resourceRules"`
	} `yaml:"matchConstraints"`
	MatchConditions []variable `yaml:"matchConditions"`
	Variables       []variable `yaml:"variables,omitempty"`
}

func scopeOf(on resourceRule, concerns string, variables []variable, perQuota bool) scope {
	s := scope{Variables: variables}
	s.MatchConstraints.ResourceRules = []resourceRule{on}
	s.MatchConditions = []variable{{Name: "uses-share-proxy", Expression: strings.TrimSpace(concerns)}}
	if perQuota {
		s.ParamKind = &paramKind{APIVersion: "v1", Kind: "ResourceQuota"}
	}
	return s
}

type policySpec struct {
	FailurePolicy string `yaml:"failurePolicy"`
	scope         `yaml:",inline"`
	Validations   []validation `yaml:"validations"`
}

type validation struct {
	Expression        string `yaml:"expression"`
	Message           string `yaml:"message,omitempty"`
	MessageExpression string `yaml:"messageExpression,omitempty"`
}

type bindingSpec struct {
	PolicyName        string    `yaml:"policyName"`
	ParamRef          *paramRef `yaml:"paramRef,omitempty"`
	ValidationActions []string  `yaml:"validationActions,flow"`
}

func (p *policy) spec() policySpec {
	spec := policySpec{FailurePolicy: "Fail", scope: scopeOf(p.on, p.concerns, slices.Concat(p.variables, p.checks), p.perQuota)}
	if p.warns {
		spec.FailurePolicy = "Ignore"
	}
	for _, c := range p.checks {
		spec.Validations = append(spec.Validations, validation{
			Expression:        fmt.Sprintf("size(variables.%s) == 0", c.Name),
			MessageExpression: fmt.Sprintf("string(variables.%s[0])", c.Name),
		})
	}
	spec.Validations = append(spec.Validations, p.required...)
	// A policy with nothing to check is printed all the same, to replace that of an earlier config.
	if len(spec.Validations) == 0 {
		spec.MatchConditions[0].Expression = "false"
		spec.Variables = nil
		spec.Validations = []validation{{Expression: "true"}}
	}
	return spec
}

func (p *policy) objects() []object {
	action := "Deny"
	if p.warns {
		action = "Warn"
	}
	binding := bindingSpec{PolicyName: p.name, ValidationActions: []string{action}}
	if p.perQuota {
		binding.ParamRef = &paramRef{ParameterNotFoundAction: "Allow"}
	}
	return []object{
		newObject(admissionVersion, "ValidatingAdmissionPolicy", p.name, p.spec()),
		newObject(admissionVersion, "ValidatingAdmissionPolicyBinding", p.name, binding),
	}
}

// constant is a value whose JSON is also its CEL.
type constant interface {
	bool | string | int | int64 | []string | []int
}

func literal[V constant](value V) string {
	text, _ := json.Marshal(value) // it cannot fail for these types
	return string(text)
}

// andAdvice returns the CEL that adds a sentence to the message before it.
func andAdvice(advice string) string {
	if advice == "" {
		return ""
	}
	return " + " + literal(". "+advice)
}

// table writes a map as CEL, with one entry a line.
func table[V constant](values map[string]V) string {
	return tableOf(values, func(value V) V { return value })
}

// tableOf is like table, for one field of each value.
func tableOf[V any, F constant](values map[string]V, field func(V) F) string {
	var lines []string
	for _, key := range keys(values) {
		lines = append(lines, "  "+literal(key)+": "+literal(field(values[key])))
	}
	return "{\n" + strings.Join(lines, ",\n") + "\n}"
}

func keys[V any](values map[string]V) []string { return slices.Sorted(maps.Keys(values)) }

// union returns the texts of all the lists, sorted and each once.
func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
