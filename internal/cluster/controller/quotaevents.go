package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/quota"
)

// tell raises each Event once: for each cause of a pod's waiting, and for each fault of a quota.
func (k *quotaKeeper) tell(ctx context.Context, namespace string, decision quota.Decision) (err error) {
	var lack string
	if len(decision.Usage) > 0 {
		lack, err = k.policies.lack(ctx, k.client)
	}
	var all []events.Event
	for _, u := range decision.Usage {
		for _, mistake := range u.Mistakes {
			all = append(all, events.Event{About: u.Quota.Reference(), Warning: true, Reason: api.ReasonInvalidQuota, Message: mistake})
		}
		if lack != "" {
			all = append(all, events.Event{About: u.Quota.Reference(), Warning: true, Reason: api.ReasonQuotaNotEnforced,
				Message: api.QuotaResource + " is counted, but holds no pod back: it needs " + lack})
		}
	}
	for _, w := range decision.Waiting {
		if w.Cause != quota.ClaimNotMade && w.Cause != quota.OtherGate {
			all = append(all, k.waitEvent(w))
		}
	}
	k.measure(namespace, decision, lack != "")
	return errors.Join(err, k.events.RaiseSome(ctx, "quota/"+namespace, all, quotaEventsPerPass))
}

func (k *quotaKeeper) waitEvent(w quota.Wait) events.Event {
	e := events.Event{About: w.Pod.Reference(), Warning: w.Cause != quota.NoRoom, Key: string(w.Cause)}
	e.Reason = api.ReasonWaitsForQuota
	e.Message = "The pod waits because " + w.Text
	if k.dryRun {
		e.Reason = api.ReasonWouldWaitForQuota
		e.Message = "Without --dry-run the pod would wait because " + w.Text
	}
	return e
}

// policyCheckAge is how long the answer of a [policyCheck] holds.
const policyCheckAge = 30 * time.Second

// policyCheck finds out whether admission adds the gate.
type policyCheck struct {
	mu      sync.Mutex
	checked time.Time
	lacks   string
}

// lack says what the cluster needs for that, if anything.
func (c *policyCheck) lack(ctx context.Context, client kubernetes.Interface) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.checked) < policyCheckAge {
		return c.lacks, nil
	}
	bindings, err := client.AdmissionregistrationV1().MutatingAdmissionPolicyBindings().List(ctx, metav1.ListOptions{LabelSelector: api.GeneratedLabel})
	switch {
	case apierrors.IsNotFound(err):
		c.lacks = "Kubernetes 1.36 or later, for a MutatingAdmissionPolicy"
	case err != nil:
		return c.lacks, fmt.Errorf("look for the quota's policy: %w", err)
	case slices.ContainsFunc(bindings.Items, func(b admissionv1.MutatingAdmissionPolicyBinding) bool { return strings.HasSuffix(b.Name, "-quota") }):
		c.lacks = ""
	default:
		c.lacks = "the policies that share-proxy manifests --controller prints; apply them, or set the chart's configSync.policies"
	}
	c.checked = time.Now()
	return c.lacks, nil
}
