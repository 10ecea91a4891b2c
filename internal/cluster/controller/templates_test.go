package controller

import (
	"errors"
	"strings"
	"testing"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/templates"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestATemplateThatCannotBeMadeHoldsUpNoOther(t *testing.T) {
	const good, bad = "share-proxy.a.io.mem.1024mib.v1", "share-proxy.a.io.mem.2048mib.v1"
	kind := resourcev1.Resource("resourceclaimtemplates")
	pod := &inventory.Pod{Meta: inventory.Meta{Namespace: "team", Name: "a"}, Claims: []inventory.ClaimRef{{Template: good}, {Template: bad}}}
	plan := templates.Decide([]*inventory.Pod{pod}, nil, []*inventory.Class{{Meta: inventory.Meta{Name: "share-proxy.a.io.mem"}}})
	for name, tc := range map[string]struct {
		answer error
		fails  bool
		retry  time.Duration
		event  string
	}{
		"one that has just been made": {answer: apierrors.NewAlreadyExists(kind, bad)},
		"a refusal is told once":      {answer: apierrors.NewForbidden(kind, bad, errors.New("exceeded quota")), retry: templateRetry, event: "exceeded quota"},
		"a failure is tried again":    {answer: apierrors.NewServiceUnavailable("away"), fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			client := fake.NewSimpleClientset()
			client.PrependReactor("create", kind.Resource, func(action k8stesting.Action) (bool, runtime.Object, error) {
				return action.(k8stesting.CreateAction).GetObject().(metav1.Object).GetName() == bad, nil, tc.answer
			})
			m := templateMaker{client: client.ResourceV1(), events: events.NewRecorder(client.CoreV1(), Name)}
			for range 2 {
				result, err := m.carryOut(t.Context(), "team", plan)
				if (err != nil) != tc.fails || result.RequeueAfter != tc.retry {
					t.Errorf("got %+v and the error %v", result, err)
				}
			}
			_, err := client.ResourceV1().ResourceClaimTemplates("team").Get(t.Context(), good, metav1.GetOptions{})
			testkit.Must(t, err)
			raised, err := client.CoreV1().Events("team").List(t.Context(), metav1.ListOptions{})
			testkit.Must(t, err)
			if len(raised.Items) != min(1, len(tc.event)) || !strings.Contains(raised.String(), tc.event) {
				t.Errorf("the Events are %v, want %q", raised.Items, tc.event)
			}
		})
	}
}
