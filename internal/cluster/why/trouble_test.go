package why

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
)

func TestAPodThatHasItsDevices(t *testing.T) {
	type step = func(*input, *summary.Node)
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	deleted := func(graceLeft time.Duration) step {
		return func(in *input, _ *summary.Node) { in.Pod.DeletionTimestamp = new(metav1.NewTime(now.Add(graceLeft))) }
	}
	claimOf := func(driver string) step {
		return func(in *input, _ *summary.Node) {
			results := []resourcev1.DeviceRequestAllocationResult{{Driver: driver}}
			in.Claims = []resourcev1.ResourceClaim{{Status: resourcev1.ResourceClaimStatus{
				Allocation: &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: results}},
			}}}
		}
	}
	fault := func(card int, fault string) step {
		return func(_ *input, s *summary.Node) {
			s.Cards[card].Fault = fault
			s.Cards[card].Offers[0].Free = 0
		}
	}
	slot := func(id corev1.ResourceID) step {
		return func(in *input, _ *summary.Node) {
			in.Pod.Status.ContainerStatuses[0].AllocatedResourcesStatus = []corev1.ResourceStatus{{Name: fake.SharedGPU, Resources: []corev1.ResourceHealth{{ResourceID: id}}}}
		}
	}
	waiting := func(reason, message string) step {
		return func(in *input, _ *summary.Node) {
			in.Pod.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
		}
	}
	exit137 := func(reason string) step {
		return func(in *input, _ *summary.Node) {
			in.Pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 137, Reason: reason}
		}
	}
	kill := func(in *input, _ *summary.Node) {
		in.Events = []corev1.Event{{Reason: api.ReasonKilled, Message: "This pod used 9 MiB", LastTimestamp: metav1.NewTime(now.Add(-5 * time.Second))}}
	}
	retired := func(_ *input, s *summary.Node) {
		for i := range s.Cards {
			s.Cards[i].Offers[0].Kind = summary.Retired
		}
	}
	stopped := func(_ *input, s *summary.Node) { s.Stopped = true }
	failed := func(in *input, _ *summary.Node) { in.Pod.Status.Phase = corev1.PodFailed }
	claimed := func(in *input, _ *summary.Node) { in.ClaimedIDs = []string{"GPU-1"} }
	noEvents := func(in *input, _ *summary.Node) { in.EventsUnread = true }
	finalizer := func(in *input, _ *summary.Node) { in.Pod.Finalizers = []string{"example.com/keep"} }
	unreadClaim := func(in *input, s *summary.Node) { in.ClaimsUnread, s.Cards[0].Offers[0].Via = true, summary.ViaDRA }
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
		"whose advice stands alone":       {[]step{kill}, "share-proxy: killed", "Fix: Follow the advice in that Event, or it can be killed again.\n"},
		"killed for good":                 {[]step{kill, failed}, "share-proxy: killed", ""},
		"killed on a faulty card":         {[]step{kill, fault(1, "unhealthy"), claimed}, "share-proxy: faulty killed", "Its card is faulty"},
		"killed, and Events are not read": {[]step{exit137("Error"), noEvents}, "unknown:", "you may not list them"},
		"killed by the kernel":            {[]step{exit137("OOMKilled"), noEvents}, "none:", ""},
		"crashing":                        {[]step{waiting("CrashLoopBackOff", "")}, "other:", "The kubelet says: CrashLoopBackOff"},
		"refused at a restart":            {[]step{waiting("PreStartHookError", "share-proxy [vendor_away]: x")}, "share-proxy: vendor_away", ""},
	} {
		t.Run(name, func(t *testing.T) {
			in := input{Pod: fake.Pod("p", fake.SharedGPU, "1"), Now: now}
			in.Pod.Spec.NodeName = "a"
			in.Pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{}}}
			s := fake.Summary(fake.Card(fake.Shared(1, 3)), fake.Card(fake.Shared(1, 0)))
			for _, step := range tc.given {
				step(&in, &s)
			}
			in.Fleet = fleetOf(in.Pod, fake.Node("a", s))
			expect(t, explain(in), tc.want, tc.shows)
		})
	}
}

func TestAContainerThatWaitsForItsDevicePlugin(t *testing.T) {
	const (
		other      = "example.com/nic"
		notFound   = "endpoint not found in cache for a registered resource: "
		callFailed = "device plugin PreStartContainer rpc failed with err: "
		broken     = callFailed + "rpc error: code = Unavailable desc = error reading from server: EOF"
		down       = "The kubelet could not reach share-proxy"
	)
	stopped := func(name string) string {
		return callFailed + "endpoint &{{{} {0 0}} " + name + " 0xc0001 {1 2 0x3} <nil>} has been stopped"
	}
	ours, both := []string{fake.SharedGPU}, []string{fake.SharedGPU, other}
	for name, tc := range map[string]struct {
		asks                 []string
		message, want, shows string
	}{
		"the proxy is not registered": {both, notFound + fake.SharedGPU, "share-proxy: refused", down},
		"it has stopped":              {both, stopped(fake.SharedGPU), "share-proxy: refused", down},
		"it stops during the call":    {ours, broken, "share-proxy: refused", down},
		"another is not registered":   {both, notFound + other, "other:", ""},
		"another has stopped":         {both, stopped(other), "other:", ""},
		"the pod has nothing of ours": {[]string{other}, broken, "other:", ""},
		"its limit cannot be set": {
			ours, callFailed + "rpc error: code = FailedPrecondition desc = share-proxy [limit_not_set]: x",
			"share-proxy: limit_not_set", "Fix: See kubectl share-proxy status a.\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := fake.Pod("p", tc.asks[0], "1")
			for _, more := range tc.asks[1:] {
				pod.Spec.Containers = append(pod.Spec.Containers, fake.Pod("p", more, "1").Spec.Containers...)
			}
			state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: tc.message}}
			pod.Spec.NodeName = "a"
			pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{State: state}}}
			s := fake.Summary(fake.Card(fake.Shared(1, 3)))
			s.Stopped = tc.shows == down
			node := fake.Node("a", s)
			node.Status.Capacity[other] = resource.MustParse("1")
			expect(t, explain(input{Pod: pod, Fleet: fleetOf(pod, node)}), tc.want, tc.shows)
		})
	}
}
