package search

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"
	admissionapi "k8s.io/api/admissionregistration/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
)

type object = map[string]any

// generated is the output of share-proxy manifests, ready to be evaluated.
type generated struct {
	testing.TB
	cfg      *config.Config
	cardMiB  int64 // the size of card that the limits are for
	classes  classes
	policies map[string]admissionapi.ValidatingAdmissionPolicySpec
	programs map[string][]cel.Program
}

func generate(t testing.TB, cfg *config.Config, options manifests.Options) *generated {
	out, err := manifests.Generate(cfg, options)
	must(t, err)
	g := &generated{
		TB:       t,
		cfg:      cfg,
		cardMiB:  cmp.Or(options.LargestCardMiB, assumedCardMiB),
		classes:  classes{api.ClassName(nic): nicClass},
		policies: map[string]admissionapi.ValidatingAdmissionPolicySpec{},
		programs: map[string][]cel.Program{},
	}
	for text := range strings.SplitSeq(string(out.YAML), "\n---\n") {
		if strings.Contains(text, "\nkind: DeviceClass\n") {
			var class resourceapi.DeviceClass
			must(t, yaml.UnmarshalStrict([]byte(text), &class))
			g.classes[class.Name] = &class
		} else if strings.Contains(text, "\nkind: ValidatingAdmissionPolicy\n") {
			var policy admissionapi.ValidatingAdmissionPolicy
			must(t, yaml.UnmarshalStrict([]byte(text), &policy))
			g.policies[policy.Name] = policy.Spec
		}
	}
	return g
}

// compile returns a program for each variable of a policy. As in the API server, each is checked against the types of those before it.
func (g *generated) compile(policy string) (programs []cel.Program) {
	base := environment.MustBaseEnvSet(version.MajorMinor(1, 30)).NewExpressionsEnv()
	env, err := base.Extend(cel.Variable("object", cel.DynType), cel.Variable("request", cel.DynType))
	must(g, err)
	for _, v := range g.policies[policy].Variables {
		ast, issues := env.Compile(v.Expression)
		must(g, issues.Err())
		program, err := env.Program(ast)
		must(g, err)
		programs = append(programs, program)
		env, err = env.Extend(cel.Variable("variables."+v.Name, ast.OutputType()))
		must(g, err)
	}
	return programs
}

// rejection returns the message with which a policy rejects an object that concerns it, or "" if it admits the object.
func (g *generated) rejection(policy, resource string, o object) string {
	if g.programs[policy] == nil {
		g.programs[policy] = g.compile(policy)
	}
	spec := g.policies[policy]
	input := object{"object": o, "request": object{"resource": object{"resource": resource}}}
	for i, v := range spec.Variables {
		value, _, err := g.programs[policy][i].Eval(input)
		if err != nil {
			g.Fatalf("%v in %s", err, v.Expression)
		}
		input["variables."+v.Name] = value
	}
	// The last variables are the checks, one for each validation. Each is a list of messages.
	for _, check := range spec.Variables[len(spec.Variables)-len(spec.Validations):] {
		messages := input["variables."+check.Name].(traits.Lister)
		if messages.Size() != types.IntZero {
			return fmt.Sprint(messages.Get(types.IntZero))
		}
	}
	return ""
}

type classes map[string]*resourceapi.DeviceClass

func (c classes) Get(name string) (*resourceapi.DeviceClass, error) { return c[name], nil }

func (c classes) List() (all []*resourceapi.DeviceClass, _ error) {
	for _, class := range c {
		all = append(all, class)
	}
	return all, nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
