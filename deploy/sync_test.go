package deploy

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const withControllersPolicies = withController + ",configSync.policies=true"

func TestTheSyncJobHasTheControllersPoliciesOnlyWhereTheyCanWork(t *testing.T) {
	for name, tc := range map[string]struct {
		values, version string
		want            bool
	}{
		"with both values":       {values: withControllersPolicies, version: "1.36.0-eks-1", want: true},
		"on an older Kubernetes": {values: withControllersPolicies, version: "1.35.9"},
		"without the policies":   {values: withController, version: "1.37.1"},
		"without the controller": {values: "configSync.policies=true,controller=null", version: "1.37.1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, err := render(t, "--set", tc.values, "--kube-version", tc.version, "--show-only", "templates/config-sync.yaml")
			testkit.Must(t, err)
			for _, part := range []string{`"--controller"`, "mutatingadmissionpolicies", "resourcequotas", "name: gpus-share-proxy-controller-policies"} {
				if has := strings.Contains(out, part); has != tc.want {
					t.Errorf("that the chart has %s is %t", part, has)
				}
			}
		})
	}
}

func TestTheSyncJobMayWriteEachGeneratedPolicyByName(t *testing.T) {
	const prefix = "gpus-share-proxy"
	out, err := render(t, "--set", withControllersPolicies, "--kube-version", "1.37.1", "--show-only", "templates/config-sync.yaml")
	testkit.Must(t, err)
	var rules []rbacv1.PolicyRule
	for document := range strings.SplitSeq(out, "\n---\n") {
		var role rbacv1.ClusterRole
		testkit.Must(t, yaml.Unmarshal([]byte(document), &role))
		rules = append(rules, role.Rules...)
	}
	expectRight := func(verb, kind, name string) {
		resource := strings.Replace(strings.ToLower(kind)+"s", "policys", "policies", 1)
		allows := func(r rbacv1.PolicyRule) bool {
			return slices.Contains(r.Verbs, verb) && slices.Contains(r.Resources, resource) && slices.Contains(r.ResourceNames, name)
		}
		if !slices.ContainsFunc(rules, allows) {
			t.Errorf("the Job may not %s the %s %s", verb, kind, name)
		}
	}

	generated, err := manifests.Generate(parse(t, "kustomize/overlays/dra/config.yaml"), manifests.Options{Controller: true, PolicyPrefix: prefix})
	testkit.Must(t, err)
	for document := range strings.SplitSeq(string(generated.YAML), "\n---\n") {
		var object metav1.PartialObjectMetadata
		testkit.Must(t, yaml.Unmarshal([]byte(document), &object))
		if strings.Contains(object.Kind, "AdmissionPolicy") {
			expectRight("create", object.Kind, object.Name)
		}
		if strings.HasPrefix(object.Kind, "Validating") && !strings.HasSuffix(object.Name, "-warnings") {
			expectRight("delete", object.Kind, strings.Replace(object.Name, prefix, prefix+".next", 1))
		}
	}
}
