package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

// quotaPod is a workload and what it really books, which the test knows from its own cards.
type quotaPod struct {
	cluster.Workload
	// gib is by node.
	gib map[string]int
}

// quotaJudge follows every change of the pods, and adds up what the bound ones have booked. It shares no code with the product.
type quotaJudge struct {
	t       *testing.T
	n       *cluster.Node
	version string
	known   map[string]quotaPod
	pods    map[string]cluster.Pod
	ran     map[string]bool
	peakGiB int
}

func newQuotaJudge(t *testing.T, n *cluster.Node) *quotaJudge {
	var list struct {
		Metadata struct{ ResourceVersion string }
	}
	if err := n.API.Get(defaultPods, &list); err != nil {
		t.Fatal(err)
	}
	return &quotaJudge{t: t, n: n, version: list.Metadata.ResourceVersion,
		known: map[string]quotaPod{}, pods: map[string]cluster.Pod{}, ran: map[string]bool{}}
}

func (j *quotaJudge) create(p quotaPod) cluster.Pod {
	pod := j.n.Create(p.Workload)
	j.known[pod.Metadata.Name] = p
	return pod
}

// catchUp takes a second, and judges the state after each change since the last call.
func (j *quotaJudge) catchUp() {
	for line := range strings.Lines(string(j.n.Send(http.MethodGet, defaultPods+"?watch=true&timeoutSeconds=1&resourceVersion="+j.version, nil))) {
		var event struct {
			Type   string
			Object cluster.Pod
		}
		var position struct {
			Object struct {
				Metadata struct{ ResourceVersion string }
			}
		}
		if json.Unmarshal([]byte(line), &event) != nil || json.Unmarshal([]byte(line), &position) != nil {
			j.t.Fatalf("the watch has failed: %s", line)
		}
		j.version = position.Object.Metadata.ResourceVersion
		j.see(event.Object, event.Type == "DELETED")
	}
}

func (j *quotaJudge) see(pod cluster.Pod, gone bool) {
	name := pod.Metadata.Name
	j.pods[name] = pod
	if pod.Running() {
		j.ran[name] = true
	}
	if pod.Failed() && !j.ran[name] {
		j.t.Fatalf("a pod has failed: %v", pod)
	}
	if gone || pod.Failed() || pod.Status.Phase == "Succeeded" {
		delete(j.pods, name)
	}
	j.peakGiB = max(j.peakGiB, j.bookedGiB())
	if j.peakGiB > quotaGiB {
		j.t.Fatalf("the namespace has %d GiB, with the pods %v", j.peakGiB, j.pods)
	}
}

// bookedGiB counts a shared claim once.
func (j *quotaJudge) bookedGiB() (sum int) {
	counted := map[string]bool{}
	for name, pod := range j.pods {
		p := j.known[name]
		if pod.Spec.NodeName != "" && (p.SharedClaim == "" || !counted[p.SharedClaim]) {
			sum += p.gib[pod.Spec.NodeName]
			counted[p.SharedClaim] = true
		}
	}
	return sum
}

// unexplained returns an error unless each pod that is at the gate has an Event that says so.
func (j *quotaJudge) unexplained() error {
	var events struct {
		Items []struct{ InvolvedObject struct{ UID string } }
	}
	if err := j.n.API.Get("/api/v1/namespaces/default/events?fieldSelector=reason=WaitingForQuota", &events); err != nil {
		return err
	}
	told := map[string]bool{}
	for _, e := range events.Items {
		told[e.InvolvedObject.UID] = true
	}
	for _, pod := range j.pods {
		if atGate(pod) && !told[pod.Metadata.UID] {
			return fmt.Errorf("%v has no Event", pod)
		}
	}
	return nil
}

func atGate(pod cluster.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Reason == "SchedulingGated" {
			return true
		}
	}
	return false
}
