package podwatch

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// The sleeps in this file move synctest's clock, and take no time.

// oldServer is an API server that cannot start a watch with a list, as 1.30's cannot.
type oldServer struct {
	*fake.FakeCoreV1
	denies atomic.Bool
	lists  atomic.Int32
}

func newOldServer(t *testing.T) *oldServer {
	s := &oldServer{FakeCoreV1: &fake.FakeCoreV1{Fake: &clienttesting.Fake{}}}
	objects := clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	check := func(opts metav1.ListOptions) error {
		if opts.FieldSelector != "spec.nodeName=n" {
			t.Errorf("asked for the pods of %q", opts.FieldSelector)
		}
		if s.denies.Load() {
			return apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no"))
		} else if opts.SendInitialEvents != nil {
			return apierrors.NewInvalid(corev1.SchemeGroupVersion.WithKind("ListOptions").GroupKind(), "", nil)
		}
		return nil
	}
	s.AddReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		s.lists.Add(1)
		err := check(action.(clienttesting.ListActionImpl).ListOptions)
		return err != nil, nil, err
	})
	s.AddReactor("*", "*", clienttesting.ObjectReaction(objects))
	s.AddWatchReactor("pods", func(action clienttesting.Action) (bool, watch.Interface, error) {
		if err := check(action.(clienttesting.WatchActionImpl).ListOptions); err != nil {
			return true, nil, err
		}
		events, err := objects.Watch(action.GetResource(), action.GetNamespace())
		return true, events, err
	})
	return s
}

func newPod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID("uid-" + name)}}
}

func TestTheWatchFollowsAPodsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, log := newOldServer(t), testkit.NewLog(t)
		w, api := New(server.Pods(""), "n", slog.New(slog.NewTextHandler(log, nil))), server.Pods("ns")
		go w.Run(t.Context())
		synctest.Wait()
		step := func(what string, want core.Pods, announced bool, change func() error) {
			t.Helper()
			_, _, changed := w.Pods()
			testkit.Must(t, change())
			synctest.Wait()
			got, working, next := w.Pods()
			fresh, err := w.List(t.Context())
			if diff := cmp.Diff(want, got) + cmp.Diff(want, fresh); diff != "" || err != nil || !working || (next != changed) != announced {
				t.Fatalf("%s: working %v, announced %v, %v (-want +got)\n%s", what, working, next != changed, err, diff)
			}
		}
		pod := newPod("p")
		asking := func(count string) corev1.Container {
			return corev1.Container{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{
				"x.io/s": resource.MustParse(count), "cpu": resource.MustParse("1"),
			}}}
		}
		pod.Spec.InitContainers, pod.Spec.Containers = []corev1.Container{asking("2")}, []corev1.Container{asking("1"), asking("0")}
		update := func() error { _, err := api.Update(t.Context(), pod, metav1.UpdateOptions{}); return err }
		want := core.Pod{Name: "ns/p", APIUID: "uid-p", Requests: map[string]int{"x.io/s": 2}, Peaks: map[string]int{"x.io/s": 2}}

		step("created", core.Pods{"uid-p": want}, true, func() error { _, err := api.Create(t.Context(), pod, metav1.CreateOptions{}); return err })
		pod.Status.StartTime, want.Reported = new(metav1.Now()), true
		step("admitted", core.Pods{"uid-p": want}, true, update)
		pod.Annotations = map[string]string{"share-proxy.io/gpu": "{}"}
		want.GPUStatus = "{}"
		pod.Spec.RuntimeClassName = new("nvidia")
		want.RuntimeClass = "nvidia"
		pod.Spec.Containers[0].Name = "main"
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{
			{Name: "main", ContainerID: "containerd://c1", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
		}
		want.Running = []core.Container{{ID: "c1", Resources: []string{"x.io/s"}}}
		step("a container has started", core.Pods{"uid-p": want}, false, update)
		pod.Status.Phase, pod.DeletionTimestamp = corev1.PodRunning, new(metav1.Now())
		want.Deleting = true
		step("still running as it is being deleted", core.Pods{"uid-p": want}, false, update)
		pod.Status.Phase, want.Finished = corev1.PodSucceeded, true
		step("finished", core.Pods{"uid-p": want}, true, update)
		step("deleted", core.Pods{}, true, func() error { return api.Delete(t.Context(), "p", metav1.DeleteOptions{}) })
		if log.String() != "" || w.Notes() != nil {
			t.Errorf("nothing went wrong, but the notes are %q and the log is %s", w.Notes(), log)
		}
	})
}

func TestWithoutPermissionThereIsOneNoteAndFewTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, log := newOldServer(t), testkit.NewLog(t)
		server.denies.Store(true)
		w := New(server.Pods(""), "n", slog.New(slog.NewTextHandler(log, nil)))
		go w.Run(t.Context())
		time.Sleep(time.Hour)
		_, working, _ := w.Pods()
		if notes := w.Notes(); working || len(notes) != 1 || !strings.Contains(notes[0], "--watch-pods=false") ||
			server.lists.Load() > 61 || strings.Count(log.String(), "\n") != 1 {
			t.Errorf("working %v after %d lists, with the notes %q", working, server.lists.Load(), notes)
		}
		server.denies.Store(false)
		time.Sleep(2 * time.Minute)
		if _, working, _ := w.Pods(); !working || w.Notes() != nil {
			t.Errorf("with the permission: working %v, with the notes %q", working, w.Notes())
		}
	})
}

func TestAMirrorPodStandsForAStaticPodOnly(t *testing.T) {
	for annotation, want := range map[string]string{"": "uid-p", "0123abcd": "0123abcd", "uid-victim": "uid-p"} {
		pod := newPod("p")
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: annotation}
		if got := uidOf(pod); got != want {
			t.Errorf("%q: got %q, want %q", annotation, got, want)
		}
	}
}
