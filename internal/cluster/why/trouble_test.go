package why

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
)

func TestAPodThatHasItsDevices(t *testing.T) {
	type step = func(*Input, *summary.Node)
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	deleted := func(graceLeft time.Duration) step {
		return func(in *Input, _ *summary.Node) { in.Pod.DeletionTimestamp = new(metav1.NewTime(now.Add(graceLeft))) }
	}
	claimOf := func(driver string) step {
		return func(in *Input, _ *summary.Node) {
			results := []resourcev1.DeviceRequestAllocationResult{{Driver: driver}}
			in.Claims = []resourcev1.ResourceClaim{{Status: resourcev1.ResourceClaimStatus{
				Allocation: &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: results}},
			}}}
		}
	}
	fault := func(card int, fault string) step {
		return func(_ *Input, s *summary.Node) {
			s.Cards[card].Fault = fault
			s.Cards[card].Offers[0].Free = 0
		}
	}
	slot := func(id corev1.ResourceID) step {
		return func(in *Input, _ *summary.Node) {
			in.Pod.Status.ContainerStatuses[0].AllocatedResourcesStatus = []corev1.ResourceStatus{{Name: fake.SharedGPU, Resources: []corev1.ResourceHealth{{ResourceID: id}}}}
		}
	}
	waiting := func(reason, message string) step {
		return func(in *Input, _ *summary.Node) {
			in.Pod.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
		}
	}
	exit137 := func(reason string) step {
		return func(in *Input, _ *summary.Node) {
			in.Pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 137, Reason: reason}
		}
	}
	kill := func(in *Input, _ *summary.Node) {
		in.Events = []corev1.Event{{Reason: api.ReasonKilled, Message: "This pod used 9 MiB", LastTimestamp: metav1.NewTime(now.Add(-5 * time.Second))}}
	}
	retired := func(_ *Input, s *summary.Node) {
		for i := range s.Cards {
			s.Cards[i].Offers[0].Kind = summary.Retired
		}
	}
	stopped := func(_ *Input, s *summary.Node) { s.Stopped = true }
	failed := func(in *Input, _ *summary.Node) { in.Pod.Status.Phase = corev1.PodFailed }
	claimed := func(in *Input, _ *summary.Node) { in.ClaimedIDs = []string{"GPU-1"} }
	noEvents := func(in *Input, _ *summary.Node) { in.EventsUnread = true }
	finalizer := func(in *Input, _ *summary.Node) { in.Pod.Finalizers = []string{"example.com/keep"} }
	unreadClaim := func(in *Input, s *summary.Node) { in.ClaimsUnread, s.Cards[0].Offers[0].Via = true, summary.ViaDRA }
	for name, tc := range map[string]struct {
		given       []step
		want, shows string
	}{
		"deleted while the proxy is down": {[]step{deleted(time.Minute), claimOf(api.Driver), stopped}, "share-proxy: terminating", "a: the proxy has stopped"},
		"with a claim that is not read":   {[]step{deleted(-time.Minute), unreadClaim, stopped}, "share-proxy: terminating", "Check the proxy's pod on a."},
		"with another driver's claim":     {[]step{deleted(-time.Minute), claimOf("example.com"), stopped}, "other:", "needs nothing of share-proxy"},
		"overdue under a current summary": {[]step{deleted(-time.Minute), claimOf(api.Driver)}, "unknown: terminating", "is overdue"},
		"within its grace period":         {[]step{deleted(20 * time.Second), claimOf(api.Driver)}, "other:", "20s left"},
		"held by a finalizer":             {[]step{deleted(-time.Minute), finalizer}, "other:", "example.com/keep"},
		"ended, and held by a finalizer":  {[]step{deleted(-time.Minute), finalizer, failed, unreadClaim, stopped}, "other:", "example.com/keep"},

		"on a faulty card":                  {[]step{fault(1, "unhealthy"), slot("GPU-1::2")}, "share-proxy: faulty", "card 1 is faulty (unhealthy)"},
		"under a retired name":              {[]step{retired, fault(1, "unhealthy"), slot("GPU-1::2")}, "share-proxy: faulty", "Its card is faulty"},
		"through a claim":                   {[]step{fault(1, "gone"), claimed}, "share-proxy: faulty", "Its card is faulty"},
		"beside a faulty card":              {[]step{fault(1, "unhealthy"), slot("GPU-0::2")}, "none:", ""},
		"on one of two, of which one is":    {[]step{fault(1, "unhealthy")}, "unknown: faulty", "It may be on a faulty card"},
		"on one of two that both are":       {[]step{fault(0, "unhealthy"), fault(1, "unhealthy")}, "share-proxy: faulty", ""},
		"while the vendor's plugin is down": {[]step{fault(1, summary.VendorAway), slot("GPU-1::2")}, "none:", ""},

		"killed":                          {[]step{kill}, "share-proxy: killed", "5s ago: This pod used 9 MiB"},
		"killed for good":                 {[]step{kill, failed}, "share-proxy: killed", ""},
		"killed on a faulty card":         {[]step{kill, fault(1, "unhealthy"), claimed}, "share-proxy: faulty killed", "Its card is faulty"},
		"killed, and Events are not read": {[]step{exit137("Error"), noEvents}, "unknown:", "you may not list them"},
		"killed by the kernel":            {[]step{exit137("OOMKilled"), noEvents}, "none:", ""},
		"crashing":                        {[]step{waiting("CrashLoopBackOff", "")}, "other:", "The kubelet says: CrashLoopBackOff"},
		"refused at a restart":            {[]step{waiting("PreStartHookError", "share-proxy [vendor_away]: x")}, "share-proxy: vendor_away", ""},
	} {
		t.Run(name, func(t *testing.T) {
			in := Input{Pod: fake.Pod("p", fake.SharedGPU, "1"), Now: now}
			in.Pod.Spec.NodeName = "a"
			in.Pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{}}}
			s := fake.Summary(fake.Card(fake.Shared(1, 3)), fake.Card(fake.Shared(1, 0)))
			for _, step := range tc.given {
				step(&in, &s)
			}
			in.Nodes = []Candidate{Consider(in.Pod, fake.Node("a", s))}
			expect(t, Explain(in), tc.want, tc.shows)
		})
	}
}
