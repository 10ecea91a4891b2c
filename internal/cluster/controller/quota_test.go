package controller

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// quotaRig has a quota of 20 GiB in the namespace default. Its watch shows only what the test has let it see.
type quotaRig struct {
	t      *testing.T
	client *fake.Clientset
	world  *rt.World
	// watched is the namespace as the watch has it.
	watched *inventory.Cluster
	keeper  *quotaKeeper
}

func newQuotaRig(t *testing.T) *quotaRig {
	r := &quotaRig{t: t, world: rt.New(time.Now())}
	r.world.AddNode("node", rt.DRA, 16)
	r.client = fake.NewClientset(
		&corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "gpus"},
			Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{api.QuotaResource: resource.MustParse("20Gi")}},
		},
		&admissionv1.MutatingAdmissionPolicyBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "share-proxy-quota", Labels: map[string]string{api.GeneratedLabel: "true"}},
		})
	r.changeLeader()
	return r
}

func (r *quotaRig) changeLeader() {
	r.keeper = newQuotaKeeper(false, r, r.client, events.NewRecorder(r.client.CoreV1(), Name))
}

func (r *quotaRig) Snapshot(...inventory.Kind) *inventory.Cluster { return r.world.Inventory() }

func (r *quotaRig) InNamespace(string, ...inventory.Kind) *inventory.Cluster { return r.watched }

func (r *quotaRig) List(ctx context.Context, scope inventory.Scope, _ ...inventory.Kind) (*inventory.Cluster, error) {
	pods, podErr := r.client.CoreV1().Pods(scope.Namespace).List(ctx, metav1.ListOptions{})
	claims, claimErr := r.client.ResourceV1().ResourceClaims(scope.Namespace).List(ctx, metav1.ListOptions{})
	quotas, quotaErr := r.client.CoreV1().ResourceQuotas(scope.Namespace).List(ctx, metav1.ListOptions{})
	testkit.Must(r.t, errors.Join(podErr, claimErr, quotaErr))
	c := &inventory.Cluster{}
	for _, pod := range pods.Items {
		c.Add(&pod)
	}
	for _, claim := range claims.Items {
		c.Add(&claim)
	}
	for _, q := range quotas.Items {
		c.Add(&q)
	}
	return c, nil
}

// catchUp lets the watch see everything.
func (r *quotaRig) catchUp() {
	r.watched, _ = r.List(r.t.Context(), inventory.Scope{Namespace: "default"})
}

// addCardPod adds a gated pod that asks for the whole card.
func (r *quotaRig) addCardPod(name string, options ...rt.Option) *corev1.Pod {
	pod := rt.New(time.Now()).Pending(name, rt.Cards(1), options...).Pod
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: api.QuotaGate}}
	testkit.Must(r.t, r.client.Tracker().Add(pod))
	return pod
}

// expectWrites runs a pass, and checks its writes and whether it failed.
func (r *quotaRig) expectWrites(fails bool, want ...string) {
	r.t.Helper()
	r.client.ClearActions()
	if err := r.keeper.pass(r.t.Context(), "default"); (err != nil) != fails {
		r.t.Errorf("the pass gave the error %v", err)
	}
	var got []string
	for _, action := range r.client.Actions() {
		switch a := action.(type) {
		case clienttesting.PatchActionImpl:
			got = append(got, a.Resource.Resource+"/"+a.Name)
		case clienttesting.CreateActionImpl:
			event := a.Object.(*corev1.Event)
			got = append(got, event.InvolvedObject.Name+" "+event.Reason+": "+event.Message)
		}
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		r.t.Errorf("the writes were %q, want %q", got, want)
	}
}

func (r *quotaRig) failOnce(verb, kind string, err error) {
	failed := false
	r.client.PrependReactor(verb, kind, func(clienttesting.Action) (bool, runtime.Object, error) {
		first := !failed
		failed = true
		return first, nil, err
	})
}

func TestAQuotaWritesOnlyWhatHasChanged(t *testing.T) {
	r := newQuotaRig(t)
	r.addCardPod("a")
	r.addCardPod("b")
	r.catchUp()
	r.expectWrites(false, "pods/a", "resourcequotas/gpus", "b WaitingForQuota: The pod waits because it may book 16Gi")
	r.catchUp()
	r.expectWrites(false)
	if used := r.watched.Quotas[0].Used[api.QuotaResource]; used.String() != "16Gi" {
		t.Errorf("status.used is %v, want 16Gi", &used)
	}

	testkit.Must(t, r.client.CoreV1().ResourceQuotas("default").Delete(t.Context(), "gpus", metav1.DeleteOptions{}))
	r.catchUp()
	r.expectWrites(false, "pods/b")
}

func TestAStaleWatchNeverGivesTheSameRoomTwice(t *testing.T) {
	for name, between := range map[string]func(*quotaRig){"to one leader": func(*quotaRig) {}, "to the next": (*quotaRig).changeLeader} {
		t.Run(name, func(t *testing.T) {
			r := newQuotaRig(t)
			r.addCardPod("a")
			r.catchUp()
			r.expectWrites(false, "pods/a", "resourcequotas/gpus")
			between(r)
			r.watched.Add(r.addCardPod("urgent", rt.Priority(1))) // beside a, which still has its gate there
			r.expectWrites(false, "urgent WaitingForQuota")
		})
	}
}

func TestALiftWithoutAnAnswerKeepsItsRoom(t *testing.T) {
	r := newQuotaRig(t)
	r.addCardPod("a")
	r.catchUp()
	r.failOnce("patch", "pods", context.DeadlineExceeded)
	r.expectWrites(true, "pods/a", "resourcequotas/gpus")
	r.addCardPod("urgent", rt.Priority(1))
	r.catchUp()
	r.expectWrites(false, "pods/a", "urgent WaitingForQuota")
}

func TestALiftThatIsRefusedKeepsNoRoom(t *testing.T) {
	r := newQuotaRig(t)
	r.addCardPod("a")
	r.catchUp()
	r.failOnce("patch", "pods", apierrors.NewBadRequest("a webhook says no"))
	r.expectWrites(true, "pods/a", "resourcequotas/gpus")
	r.addCardPod("urgent", rt.Priority(1))
	r.catchUp()
	r.expectWrites(false, "pods/urgent", "a WaitingForQuota")
}

func TestAClaimIsHeldBeforeTheGateGoesAndUntilItsPodDoes(t *testing.T) {
	r := newQuotaRig(t)
	testkit.Must(t, r.client.Tracker().Add(&resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "c", Finalizers: []string{"example.com/other"}},
	}))
	r.addCardPod("a", func(p *rt.Pod) {
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "c", ResourceClaimName: new("c")}}
	})
	r.catchUp()
	r.failOnce("patch", "resourceclaims", apierrors.NewConflict(schema.GroupResource{}, "c", errors.New("it was replaced")))
	r.expectWrites(false, "resourceclaims/c", "resourcequotas/gpus")
	r.expectWrites(false, "resourceclaims/c", "pods/a")
	r.expectWrites(false) // although the watch still shows the gate

	testkit.Must(t, r.client.CoreV1().Pods("default").Delete(t.Context(), "a", metav1.DeleteOptions{}))
	r.catchUp()
	r.expectWrites(false, "resourceclaims/c", "resourcequotas/gpus")
	claim, err := r.client.ResourceV1().ResourceClaims("default").Get(t.Context(), "c", metav1.GetOptions{})
	testkit.Must(t, err)
	if !slices.Equal(claim.Finalizers, []string{"example.com/other"}) {
		t.Errorf("the claim has the finalizers %q", claim.Finalizers)
	}
}

func TestADryRunSaysWhichPodWouldWait(t *testing.T) {
	r := newQuotaRig(t)
	r.keeper.dryRun = true
	r.addCardPod("a")
	r.addCardPod("b")
	r.catchUp()
	r.expectWrites(false, "pods/a", "pods/b", "resourcequotas/gpus", "b WouldWaitForQuota: Without --dry-run the pod would wait because it may book 16Gi")
}

func TestAQuotaThatIsNotEnforcedSaysWhatItNeeds(t *testing.T) {
	const start = "gpus QuotaNotEnforced: share-proxy.io/memory is counted, but holds no pod back: it needs "
	r := newQuotaRig(t)
	r.catchUp()
	r.failOnce("list", "mutatingadmissionpolicybindings", apierrors.NewNotFound(schema.GroupResource{}, ""))
	r.expectWrites(false, "resourcequotas/gpus", start+"Kubernetes 1.36 or later")

	r.catchUp()
	r.changeLeader()
	testkit.Must(t, r.client.AdmissionregistrationV1().MutatingAdmissionPolicyBindings().Delete(t.Context(), "share-proxy-quota", metav1.DeleteOptions{}))
	r.expectWrites(false, start+"the policies that share-proxy manifests --controller prints")
}
