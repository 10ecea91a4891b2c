package manifests

import "strings"

// mutatingPolicy is a MutatingAdmissionPolicy for new pods, with its binding. It needs Kubernetes 1.36.
// As in a [policy], what comes from a config enters its CEL only through literal.
type mutatingPolicy struct {
	name string
	// perQuota has it run once for each ResourceQuota of the pod's namespace, which its CEL reads as params.
	perQuota bool
	// concerns tells whether a pod is changed at all.
	concerns  string
	variables []variable
	// patches are expressions that each give a list of JSONPatch.
	patches []string
}

type mutatingSpec struct {
	FailurePolicy      string `yaml:"failurePolicy"`
	ReinvocationPolicy string `yaml:"reinvocationPolicy"`
	scope              `yaml:",inline"`
	Mutations          []mutation `yaml:"mutations"`
}

type paramKind struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
}

type mutation struct {
	PatchType string `yaml:"patchType"`
	JSONPatch struct {
		Expression string `yaml:"expression"`
	} `yaml:"jsonPatch"`
}

type mutatingBindingSpec struct {
	PolicyName string    `yaml:"policyName"`
	ParamRef   *paramRef `yaml:"paramRef,omitempty"`
}

// paramRef selects all the objects of the policy's paramKind in the namespace of a request.
type paramRef struct {
	Selector                struct{} `yaml:"selector"`
	ParameterNotFoundAction string   `yaml:"parameterNotFoundAction"`
}

func (p *mutatingPolicy) objects() []object {
	spec := mutatingSpec{
		FailurePolicy:      "Fail",
		ReinvocationPolicy: "IfNeeded",
		scope:              scopeOf(creationOf("", "pods"), p.concerns, p.variables, p.perQuota),
	}
	for _, patch := range p.patches {
		m := mutation{PatchType: "JSONPatch"}
		m.JSONPatch.Expression = strings.TrimSpace(patch)
		spec.Mutations = append(spec.Mutations, m)
	}
	binding := mutatingBindingSpec{PolicyName: p.name}
	if p.perQuota {
		binding.ParamRef = &paramRef{ParameterNotFoundAction: "Allow"}
	}
	return []object{
		newObject(admissionVersion, "MutatingAdmissionPolicy", p.name, spec),
		newObject(admissionVersion, "MutatingAdmissionPolicyBinding", p.name, binding),
	}
}
