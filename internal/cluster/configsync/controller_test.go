package configsync

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	k8stesting "k8s.io/client-go/testing"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const memoryViaDRA = "{version: v1, rules: [{from: a.io/gpu, via: dra, offer: [{name: a.io/mem, memoryUnit: 1Gi}]}]}"

var (
	mutatingResource        = admissionv1.SchemeGroupVersion.WithResource("mutatingadmissionpolicies")
	mutatingBindingResource = admissionv1.SchemeGroupVersion.WithResource("mutatingadmissionpolicybindings")
)

func withController(t *testing.T, test func(*rig)) {
	withRig(t, func(r *rig) {
		r.options.Given.Controller = true
		r.addHost("a", card(16))
		test(r)
	})
}

func TestTheControllersPoliciesHaveAnOwnerOfTheirOwn(t *testing.T) {
	withController(t, func(r *rig) {
		r.sync(memoryViaDRA)
		r.expectOwners(mutatingResource, "gpus-memory-by-name", "gpus-controller-policies")
		r.expectOwners(mutatingBindingResource, "gpus-quota", "gpus-controller-policies")
		r.expectOwners(policyResource, "gpus-quota-pods", "gpus-controller-policies")
		r.expectOwners(policyResource, "gpus-pods", "gpus-policies")

		// Kubernetes deletes them with that owner, and the Job then has no right to.
		r.options.Given.Controller = false
		r.sync(memoryViaDRA + edited)
		for _, action := range r.client.Actions() {
			if strings.HasPrefix(action.GetResource().Resource, "mutating") {
				r.t.Errorf("without the controller it did %v", action)
			}
		}
		if writes := strings.Join(r.writes(), "\n"); strings.Contains(writes, "quota") {
			r.t.Errorf("without the controller it did:\n%s", writes)
		}
	})
}

func TestAMutatingPolicyChangesBeforeTheNodesAndHasNoInterimCopy(t *testing.T) {
	withController(t, func(r *rig) {
		r.sync(byMemory)
		r.sync(memoryViaDRA)
		got := slices.DeleteFunc(r.writes(), func(line string) bool {
			return !strings.HasSuffix(line, "-quota") && !strings.HasSuffix(line, "-quota-pods") && !strings.Contains(line, " pods/")
		})
		const policy, binding = "patch mutatingadmissionpolicies/gpus-quota", "patch mutatingadmissionpolicybindings/gpus-quota"
		want := []string{
			policy, binding, "patch policies/gpus.next-quota-pods", "patch bindings/gpus.next-quota-pods",
			"patch pods/proxy-a",
			policy, binding, "patch policies/gpus-quota-pods", "patch bindings/gpus-quota-pods",
			"delete policies/gpus.next-quota-pods", "delete bindings/gpus.next-quota-pods",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			r.t.Errorf("writes (-want +got):\n%s", diff)
		}
	})
}

func TestARunThatEndedBetweenAControllersPolicyAndItsBindingIsMended(t *testing.T) {
	withController(t, func(r *rig) {
		r.sync(memoryViaDRA)
		bindings := admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicybindings")
		testkit.Must(r.t, r.client.Tracker().Delete(bindings, "", "gpus-quota-pods"))
		testkit.Must(r.t, r.client.Tracker().Delete(mutatingBindingResource, "", "gpus-quota"))
		r.sync(memoryViaDRA)
		r.expectOwners(bindings, "gpus-quota-pods", "gpus-controller-policies")
		r.expectOwners(mutatingBindingResource, "gpus-quota", "gpus-controller-policies")
	})
}

func TestAMutatingPolicyThatWasAppliedByHandIsNamedAndLeftAlone(t *testing.T) {
	withController(t, func(r *rig) {
		for _, name := range []string{"gpus-memory-by-name", "share-proxy-quota"} {
			byHand := metav1.ObjectMeta{Name: name, Labels: map[string]string{api.GeneratedLabel: "true", api.NeedsControllerLabel: "true"}}
			testkit.Must(r.t, r.client.Tracker().Add(&admissionv1.MutatingAdmissionPolicy{ObjectMeta: byHand}))
		}
		const kinds = "mutatingadmissionpolicy,mutatingadmissionpolicybinding,validatingadmissionpolicy,validatingadmissionpolicybinding"
		r.sync(memoryViaDRA, kinds+" gpus-memory-by-name\n", kinds+" share-proxy-quota\n")
		if writes := strings.Join(r.writes(), "\n"); strings.Contains(writes, "memory-by-name") || strings.Contains(writes, "share-proxy-quota") {
			r.t.Errorf("it did:\n%s", writes)
		}
	})
}

func TestOnAnOlderClusterTheControllersPoliciesSayWhatTheyNeed(t *testing.T) {
	withController(t, func(r *rig) {
		for _, kind := range []string{mutatingResource.Resource, mutatingBindingResource.Resource} {
			r.client.PrependReactor("*", kind, func(k8stesting.Action) (bool, runtime.Object, error) {
				return true, nil, apierrors.NewNotFound(admissionv1.Resource(kind), "")
			})
		}
		r.prepare(byMemory)
		if err := r.options.Run(r.t.Context(), r.client, io.Discard); !strings.Contains(fmt.Sprint(err), "upgrade to Kubernetes 1.36 or later") {
			r.t.Errorf("got %v", err)
		}
		if writes := strings.Join(r.writes(), "\n"); strings.Contains(writes, "patch") {
			r.t.Errorf("before it failed, it did:\n%s", writes)
		}
		r.options.Given.Controller = false
		r.sync(byMemory, "runs on 1 of 1 nodes")
	})
}
