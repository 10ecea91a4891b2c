package top

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

var now = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// fakeCluster ignores label selectors.
type fakeCluster struct {
	pods []*corev1.Pod
	err  error
}

func (c fakeCluster) EachPod(_ context.Context, namespace, _, name string, visit func(*corev1.Pod)) error {
	for _, pod := range c.pods {
		if (namespace == "" || pod.Namespace == namespace) && (name == "" || pod.Name == name) {
			visit(pod)
		}
	}
	return c.err
}

// running takes a name such as team/pod, and has a limit of 1 for each resource.
func running(name string, resources ...string) *corev1.Pod {
	namespace, name, _ := strings.Cut(name, "/")
	limits := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	for _, r := range resources {
		limits[corev1.ResourceName(r)] = resource.MustParse("1")
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID("uid-" + name)},
		Spec:       corev1.PodSpec{NodeName: "gpu-1", Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: limits}}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

func annotated(name, text string) *corev1.Pod {
	pod := running(name)
	pod.Annotations = map[string]string{podstatus.Annotation: text}
	return pod
}

// holding has an annotation that is 5 minutes old.
func holding(name string, cards ...podstatus.Card) *corev1.Pod {
	uid := string(running(name).UID)
	text, _ := json.Marshal(podstatus.Pod{Version: podstatus.Version, UID: uid, WrittenAt: now.Add(-5 * time.Minute), Cards: cards})
	return annotated(name, string(text))
}

func inPhase(phase corev1.PodPhase, pod *corev1.Pod) *corev1.Pod {
	pod.Status.Phase = phase
	return pod
}

type trait func(*podstatus.Card)

// quarter books 4Gi.
func quarter(traits ...trait) podstatus.Card {
	c := podstatus.Card{ID: "GPU-0", Product: "Tesla T4", Resource: fake.SharedGPU, Share: 0.25, BookedMiB: new(int64(4096))}
	for _, apply := range traits {
		apply(&c)
	}
	return c
}

func using(mib int64) trait {
	return func(c *podstatus.Card) { c.UsedMiB, c.PeakMiB = &mib, new(mib+1024) }
}

func limited(mib int64, by status.HeldBy) trait {
	return func(c *podstatus.Card) { c.LimitMiB, c.LimitHeldBy = mib, by }
}

func idleFor(d time.Duration) trait {
	return func(c *podstatus.Card) { c.IdleSince = new(now.Add(-d)) }
}

func borrowing(mib int64) trait { return func(c *podstatus.Card) { c.LoanMiB = mib } }
func sharedBy(pods int) trait   { return func(c *podstatus.Card) { c.SharedBy = pods } }
func busy(c *podstatus.Card)    { c.Active = true }
func second(c *podstatus.Card)  { c.ID = "GPU-1" }

func run(t *testing.T, o Options, pods ...*corev1.Pod) (stdout, stderr string) {
	t.Helper()
	if o.Now.IsZero() {
		o.Now = now
	}
	var out, errOut strings.Builder
	testkit.Must(t, Run(t.Context(), fakeCluster{pods: pods}, o, &out, &errOut))
	return out.String(), errOut.String()
}

func report[T any](t *testing.T, o Options, pods ...*corev1.Pod) (r T) {
	t.Helper()
	o.Format = term.FormatJSON
	out, _ := run(t, o, pods...)
	testkit.Must(t, json.Unmarshal([]byte(out), &r))
	return r
}

func names(r Report) string {
	var all []string
	for _, p := range r.Pods {
		all = append(all, p.Name)
	}
	return strings.Join(all, " ")
}

func sample() []*corev1.Pod {
	return []*corev1.Pod{
		holding("web/server", quarter(using(3072), limited(4096, status.HeldByDriver), busy)),
		holding("lab/borrower", quarter(using(6144), borrowing(2048), limited(16384, status.HeldByKill), busy)),
		holding("lab/greedy", quarter(using(5120), limited(4096, status.HeldByNone), idleFor(90*time.Minute))),
		holding("lab/pair", quarter(using(1024), limited(4096, status.HeldByDriver), idleFor(time.Hour)), quarter(second)),
		annotated("lab/restored", holding("lab/greedy", quarter()).Annotations[podstatus.Annotation]),
		inPhase(corev1.PodSucceeded, holding("lab/done", quarter())),
		running("lab/plain"),
	}
}

func TestEachFormat(t *testing.T) {
	for name, tc := range map[string]struct {
		Options
		want string
	}{
		"text has a row for each pod": {Options{Namespace: "lab"}, `
NAME       SHARE   BOOKED   USED    PEAK    USED/BOOKED           LIMIT                          IDLE     NOTE
borrower   0.25    4Gi      6Gi     7Gi     [########++++] 150%   16Gi (kill)                    active   2Gi on loan
greedy     0.25    4Gi      5Gi     6Gi     [##########!!] 125%   4Gi (not held)                 90m      1Gi over the booking
pair       0.5     8Gi      >=1Gi   >=2Gi   [###.........] 25%    4Gi (driver) on 1 of 2 cards   ?        sums of 2 cards
restored   ?       ?        ?       ?       ?                     ?                              ?        unknown: its annotation was copied from another pod
`},
		"wide has a row for each card": {Options{Namespace: "lab", Pod: "pair", Format: term.FormatWide}, `
NAME   SHARE   BOOKED   USED   PEAK   USED/BOOKED          LIMIT          IDLE   WRITTEN   NODE    RESOURCE               CARD    PRODUCT
pair   0.25    4Gi      1Gi    2Gi    [###.........] 25%   4Gi (driver)   60m    5m ago    gpu-1   nvidia.com/sharedgpu   GPU-0   Tesla T4
pair   0.25    4Gi      ?      ?      ?                    -              ?      5m ago    gpu-1   nvidia.com/sharedgpu   GPU-1   Tesla T4
`},
		"all namespaces": {Options{Idle: new(time.Hour)}, `
NAMESPACE   NAME     SHARE   BOOKED   USED   PEAK   USED/BOOKED           LIMIT            IDLE   NOTE
lab         greedy   0.25    4Gi      5Gi    6Gi    [##########!!] 125%   4Gi (not held)   90m    1Gi over the booking
`},
		"by namespace": {Options{By: ByNamespace}, `
NAMESPACE   PODS   SHARE   BOOKED   USED     PEAK     USED/BOOKED           IDLE-PODS   NOTE
lab         4      >=1     >=16Gi   >=12Gi   >=15Gi   [############] 100%   >=1         2Gi on loan, >=1Gi over the booking, 1 pod unknown
web         1      0.25    4Gi      3Gi      4Gi      [#########...] 75%    0
`},
		"CSV": {Options{Namespace: "lab", Format: term.FormatCSV}, `
namespace,pod,node,resource,card,product,share,bookedMiB,usedMiB,peakMiB,loanMiB,overMiB,sharedBy,limitMiB,limitHeldBy,activity,idleSince,idleSeconds,writtenAt,unknown
"lab","borrower","gpu-1","nvidia.com/sharedgpu","GPU-0","Tesla T4",0.25,4096,6144,7168,2048,0,1,16384,"kill","active",,,2030-01-02T11:55:00Z,
"lab","greedy","gpu-1","nvidia.com/sharedgpu","GPU-0","Tesla T4",0.25,4096,5120,6144,0,1024,1,4096,"none","idle",2030-01-02T10:30:00Z,5400,2030-01-02T11:55:00Z,
"lab","pair","gpu-1","nvidia.com/sharedgpu","GPU-0","Tesla T4",0.25,4096,1024,2048,0,0,1,4096,"driver","idle",2030-01-02T11:00:00Z,3600,2030-01-02T11:55:00Z,
"lab","pair","gpu-1","nvidia.com/sharedgpu","GPU-1","Tesla T4",0.25,4096,,,,,1,,,"unknown",,,2030-01-02T11:55:00Z,
"lab","restored","gpu-1",,,,,,,,,,,,,"unknown",,,,"its annotation was copied from another pod"
`},
		"CSV by namespace": {Options{By: ByNamespace, Format: term.FormatCSV}, `
namespace,pods,unknownPods,idlePods,share,bookedMiB,usedMiB,peakMiB,loanMiB,overMiB,incomplete
"lab",4,1,1,1,16384,12288,15360,2048,1024,"share bookedMiB usedMiB peakMiB overMiB idlePods"
"web",1,0,0,0.25,4096,3072,4096,0,0,
`},
		"YAML": {Options{Namespace: "lab", Pod: "greedy", Format: term.FormatYAML}, `
pods:
- namespace: "lab"
  name: "greedy"
  node: "gpu-1"
  writtenAt: "2030-01-02T11:55:00Z"
  share: 0.25
  bookedMiB: 4096
  usedMiB: 5120
  peakMiB: 6144
  overMiB: 1024
  activity: "idle"
  idleSince: "2030-01-02T10:30:00Z"
  idleSeconds: 5400
  cards:
  - id: "GPU-0"
    product: "Tesla T4"
    resource: "nvidia.com/sharedgpu"
    share: 0.25
    bookedMiB: 4096
    usedMiB: 5120
    peakMiB: 6144
    overMiB: 1024
    limitMiB: 4096
    limitHeldBy: "none"
    activity: "idle"
    idleSince: "2030-01-02T10:30:00Z"
    idleSeconds: 5400
`},
	} {
		if got, _ := run(t, tc.Options, sample()...); "\n"+got != tc.want {
			t.Errorf("%s: got\n%s\nwant%s", name, got, tc.want)
		}
	}
}

func TestJSONAndYAMLAreThePromisedTypes(t *testing.T) {
	for _, format := range []term.Format{term.FormatJSON, term.FormatYAML} {
		for by, into := range map[Grouping]any{ByPod: &Report{}, ByNamespace: &NamespaceReport{}} {
			got, _ := run(t, Options{By: by, Format: format}, sample()...)
			testkit.Must(t, yaml.UnmarshalStrict([]byte(got), into))
			var want strings.Builder
			testkit.Must(t, term.Data(&want, format, into))
			if got != want.String() {
				t.Errorf("%s by %s is\n%s\nand its type gives\n%s", format, by, got, &want)
			}
		}
	}
}

func TestBar(t *testing.T) {
	for want, card := range map[string]podstatus.Card{
		"?":                     quarter(),
		"[............] 0%":     quarter(using(0)),
		"[#...........] 0%":     quarter(using(1)),
		"[######......] 50%":    quarter(using(2048)),
		"[###########.] 100%":   quarter(using(4095)),
		"[############] 100%":   quarter(using(4096)),
		"[###########!] 100%":   quarter(using(4097)),
		"[######++++++] 200%":   quarter(using(8192), borrowing(4096)),
		"[####!!!!!!!!] 300%":   quarter(using(12288), borrowing(4096)),
		"[#!!!!!!!!!!!] 10000%": quarter(using(409600)),
		"[########!!!!] 150%":   quarter(using(3072), sharedBy(2)),
		"[########++++] 150%":   quarter(using(3072), sharedBy(2), borrowing(2048)),
	} {
		if got := readCard(card, now).total().bar(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestANamespaceCountsASharedClaimOnce(t *testing.T) {
	member := quarter(using(2048), sharedBy(3), borrowing(2048), busy)
	got := report[NamespaceReport](t, Options{By: ByNamespace}, holding("a/x", member), holding("a/y", member), holding("a/z", member))
	want := Namespace{Name: "a", Pods: 3, IdlePods: new(int64(0)), Total: Total{Figures: Figures{
		Share: new(0.25), BookedMiB: new(int64(4096)), UsedMiB: new(int64(6144)), PeakMiB: new(int64(9216)), LoanMiB: 2048,
	}}}
	if !reflect.DeepEqual(got.Namespaces, []Namespace{want}) {
		t.Errorf("got %+v, want %+v", got.Namespaces, want)
	}
}

// expectRow compares the first row below the titles, with single spaces between its cells.
func expectRow(t *testing.T, o Options, pods []*corev1.Pod, want string) {
	t.Helper()
	out, _ := run(t, o, pods...)
	if got := strings.Join(strings.Fields(strings.Split(out, "\n")[1]), " "); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTheOverrunOfASharedClaimShowsInTheBarAndHasNoFigure(t *testing.T) {
	member := quarter(using(3072), sharedBy(2), busy)
	pods := []*corev1.Pod{holding("a/x", member), holding("a/y", member)}
	expectRow(t, Options{}, pods, "a x 0.25 4Gi 3Gi 4Gi [########!!!!] 150% - active booking shared by 2 pods")
	expectRow(t, Options{By: ByNamespace}, pods, "a 2 0.25 4Gi 6Gi 8Gi [########!!!!] 150% 0 2 pods with a shared booking")
	expectRow(t, Options{Format: term.FormatCSV}, pods,
		`"a","x","gpu-1","nvidia.com/sharedgpu","GPU-0","Tesla T4",0.25,4096,3072,4096,0,,2,,,"active",,,2030-01-02T11:55:00Z,`)
	expectRow(t, Options{By: ByNamespace, Format: term.FormatCSV}, pods, `"a",2,0,0,0.25,4096,6144,8192,0,,`)

	// Another pod's loan does not cover it.
	pods = append(pods, holding("a/z", quarter(using(6144), borrowing(2048), busy)))
	expectRow(t, Options{By: ByNamespace}, pods, "a 3 0.5 8Gi 12Gi 15Gi [########!!!!] 150% 0 2Gi on loan, 2 pods with a shared booking")
	expectRow(t, Options{By: ByNamespace, Format: term.FormatCSV}, pods, `"a",3,0,0,0.5,8192,12288,15360,2048,0,"overMiB"`)
}

func TestAnUnknownShareIsNotZero(t *testing.T) {
	unknown := quarter(func(c *podstatus.Card) { c.Share = 0 })
	alone := []*corev1.Pod{holding("a/x", unknown)}
	expectRow(t, Options{}, alone, "a x ? 4Gi ? ? ? - ?")
	expectRow(t, Options{By: ByNamespace, Format: term.FormatCSV}, alone, `"a",1,0,,,4096,,,,,`)
	mixed := []*corev1.Pod{holding("a/x", unknown, quarter(second))}
	expectRow(t, Options{}, mixed, "a x >=0.25 8Gi ? ? ? - ? sums of 2 cards")
	expectRow(t, Options{By: ByNamespace}, mixed, "a 1 >=0.25 8Gi ? ? ? ?")
}

func TestWithoutUsageTheUseIsUnknownAndNotZero(t *testing.T) {
	pod := holding("a/x", quarter())
	for _, by := range []Grouping{ByPod, ByNamespace} {
		out, _ := run(t, Options{By: by, Format: term.FormatJSON}, pod)
		for _, key := range []string{"usedMiB", "peakMiB", "idlePods", "idleSeconds"} {
			if strings.Contains(out, key) {
				t.Errorf("there is a figure for %s:\n%s", key, out)
			}
		}
		out, hints := run(t, Options{By: by}, pod)
		if strings.Count(out, "?") != 4 || !strings.Contains(hints, "proxy has started, if the component usage") {
			t.Errorf("by %s, use, peak, bar and idleness should be unknown, with a hint:\n%s%s", by, out, hints)
		}
	}
}

func TestABadAnnotationMakesOnlyItsPodUnknown(t *testing.T) {
	good := holding("a/good", quarter(using(1)))
	for text, want := range map[string]Unknown{
		"":                                     {unreadable, "not the JSON"},
		`{"version":1,"uid":"uid-z","cards":[`: {unreadable, "not the JSON"},
		`{"version":2,"cards":"other"}`:        {unreadable, "update the plugin"},
		`{"version":1,"uid":"uid-z","cards":[{"id":"0","usedMiB":-1}]}`: {unreadable, "impossible figure"},
		`{"version":1,"uid":"uid-z","cards":[]}`:                        {unreadable, "names no card"},
		good.Annotations[podstatus.Annotation]:                          {copied, "copied from another pod"},
	} {
		pods := report[Report](t, Options{}, good, annotated("a/z", text)).Pods
		if len(pods) != 2 || pods[0].Unknown != nil || pods[1].Unknown == nil {
			t.Fatalf("%s gives %+v", text, pods)
		}
		bad := pods[1]
		if bad.Unknown.Cause != want.Cause || !strings.Contains(bad.Unknown.Message, want.Message) || bad.Figures != (Figures{}) || len(bad.Cards) > 0 {
			t.Errorf("%s gives %+v with %+v, want %+v and no figure", text, bad, bad.Unknown, want)
		}
	}
}

func TestAnAnnotationIsMissedOnlyOnRunningPodsThatSeemToHaveAGPU(t *testing.T) {
	claiming := running("a/claim")
	claiming.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "card"}}
	zero := running("a/zero")
	zero.Spec.Containers[0].Resources.Limits[fake.GPU] = resource.MustParse("0")
	known := quarter(using(1))
	known.Resource = "example.com/tesla-t4"
	pods := []*corev1.Pod{
		claiming, zero,
		running("a/gpu", fake.GPU),
		running("a/mig", "nvidia.com/mig-1g.5gb"),
		running("a/class", "deviceclass.resource.kubernetes.io/share-proxy.example.com.card"),
		running("a/product", known.Resource),
		running("a/nic", "rdma/hca", "nvidia.com/hostdev"),
		inPhase(corev1.PodPending, running("a/pending", fake.GPU)),
		inPhase(corev1.PodFailed, running("a/failed", fake.GPU)),
		holding("a/with", known),
	}
	if got, want := names(report[Report](t, Options{}, pods...)), "claim class gpu mig product with"; got != want {
		t.Errorf("listed %s, want %s", got, want)
	}
	const hint = "5 running pods with a GPU or a claim. The component pod-status (chart: podStatus.enabled) may be off, or the claim may be another driver's."
	if _, hints := run(t, Options{}, pods...); !strings.Contains(hints, hint) {
		t.Errorf("the hint is %q", hints)
	}
}

func TestIdleListsOnlyPodsThatAreReportedIdleOnAllCards(t *testing.T) {
	pods := []*corev1.Pod{
		holding("a/exactly", quarter(idleFor(time.Hour))),
		holding("a/both", quarter(idleFor(3*time.Hour)), quarter(second, idleFor(2*time.Hour))),
		holding("a/lately", quarter(idleFor(3*time.Hour)), quarter(second, idleFor(time.Hour-time.Second))),
		holding("a/one-busy", quarter(idleFor(3*time.Hour)), quarter(second, busy)),
		holding("a/one-unknown", quarter(idleFor(3*time.Hour)), quarter(second)),
		holding("a/no-cards"),
		annotated("a/copy", holding("a/both", quarter(idleFor(3*time.Hour))).Annotations[podstatus.Annotation]),
	}
	for least, want := range map[time.Duration]string{0: "both exactly lately", time.Hour: "both exactly", 3 * time.Hour: ""} {
		if got := names(report[Report](t, Options{Idle: &least}, pods...)); got != want {
			t.Errorf("--idle %v lists %q, want %q", least, got, want)
		}
	}
	if _, hints := run(t, Options{Idle: new(time.Hour)}, pods...); !strings.Contains(hints, "Left out 3 pods whose activity is unknown") {
		t.Errorf("the hint is %q", hints)
	}
}

func TestAClockThatIsBehindGivesNoNegativeTime(t *testing.T) {
	o := Options{Now: now.Add(-24 * time.Hour), Format: term.FormatWide}
	pods := []*corev1.Pod{holding("a/x", quarter(idleFor(time.Hour))), holding("a/y", quarter(idleFor(-time.Hour)))}
	got := report[Report](t, o, pods...).Pods
	if *got[0].IdleSeconds != 55*60 || *got[1].IdleSeconds != 0 {
		t.Errorf("idle for %d s and %d s, want the 55 minutes until it was written, and 0", *got[0].IdleSeconds, *got[1].IdleSeconds)
	}
	if out, _ := run(t, o, pods...); strings.Count(out, " 0s ago") != 2 {
		t.Errorf("both should be written 0s ago:\n%s", out)
	}
}

func TestAnEmptyResultSaysWhy(t *testing.T) {
	for want, pods := range map[string][]*corev1.Pod{
		"Found no pod in the namespace a.":                    {holding("b/x", quarter())},
		"Found 1 pod in the namespace a, and none":            {running("a/x")},
		"Finished pods (1) are left out":                      {inPhase(corev1.PodFailed, holding("a/x", quarter()))},
		"do not run yet (1), see kubectl share-proxy why":     {inPhase(corev1.PodPending, running("a/x", fake.GPU))},
		"If example.com/t4 is a GPU, the component":           {running("a/x", "example.com/t4")},
		"none that is reported idle for 60m":                  {holding("a/x", quarter(busy))},
		"if the component usage (chart: usage.enabled) is on": {holding("a/x", quarter())},
	} {
		for format, wantOut := range map[term.Format]string{
			term.FormatText: "",
			term.FormatWide: "",
			term.FormatJSON: "{\n  \"pods\": []\n}\n",
			term.FormatYAML: "pods: []\n",
			term.FormatCSV:  strings.Join(cardColumns, ",") + "\n",
		} {
			out, why := run(t, Options{Namespace: "a", Idle: new(time.Hour), Format: format}, pods...)
			if out != wantOut || !strings.Contains(why, want) {
				t.Errorf("%s prints %q and %q, want %q and %q", format, out, why, wantOut, want)
			}
		}
	}
}

func TestErrors(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no"))
	for want, tc := range map[string]struct {
		Options
		err error
	}{
		"list pods in the namespace a, which the role view gives": {Options{Namespace: "a"}, forbidden},
		"list pods in all namespaces; name one of yours with -n":  {Options{}, forbidden},
		"there is no pod typo in the namespace lab":               {Options{Namespace: "lab", Pod: "typo"}, nil},
		"the second page failed":                                  {Options{}, errors.New("the second page failed")},
	} {
		var out strings.Builder
		err := Run(t.Context(), fakeCluster{pods: sample(), err: tc.err}, tc.Options, &out, &out)
		if err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("got %v after %q, want only %q", err, &out, want)
		}
	}
}

func TestTextFromAnAnnotationStaysText(t *testing.T) {
	const text = "=1+1\x1b[2J\r\n\",\u202e"
	card := quarter(limited(1, text))
	card.ID, card.Product, card.Resource = text, text, text
	pods := []*corev1.Pod{holding("a/x", card), annotated("a/y", `{"version":1,"writtenAt":"\u001b[2J"}`)}
	for _, format := range []term.Format{term.FormatText, term.FormatWide, term.FormatJSON, term.FormatYAML, term.FormatCSV} {
		out, _ := run(t, Options{Format: format}, pods...)
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%s has control characters: %q", format, out)
		}
	}
	out, _ := run(t, Options{Format: term.FormatCSV}, pods...)
	rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
	if err != nil || len(rows) != 3 || strings.Count(out, `"'=1+1`) != 4 {
		t.Errorf("want two rows with four guarded cells: %v\n%s", err, out)
	}
}
