package events_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving/reservingtest"
	"github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

func about(pod, message string) events.Event {
	return events.Event{About: corev1.ObjectReference{Namespace: "team", Name: pod, UID: types.UID(pod)}, Reason: "Tested", Message: message}
}

func keyed(e events.Event, key string) events.Event {
	e.Key = key
	return e
}

func newAPI() *reservingtest.API { return reservingtest.New(roomtest.New(time.Now())) }

func TestTwoLeadersRaiseOneEventForOneThing(t *testing.T) {
	for name, tc := range map[string]struct {
		first, second events.Event
		want          int
	}{
		"the same message":              {about("a", "hello"), about("a", "hello"), 1},
		"another message":               {about("a", "hello"), about("a", "goodbye"), 2},
		"another object":                {about("a", "hello"), about("b", "hello"), 2},
		"the same key, in other words":  {keyed(about("a", "hello"), "k"), keyed(about("a", "goodbye"), "k"), 1},
		"another key, in the same ones": {keyed(about("a", "hello"), "k"), keyed(about("a", "hello"), "l"), 2},
	} {
		a := newAPI()
		err := errors.Join(a.Executor().Events.Raise(t.Context(), tc.first), a.Executor().Events.Raise(t.Context(), tc.second))
		if err != nil || len(a.Events) != tc.want {
			t.Errorf("%s: got %d Events and the error %v, want %d", name, len(a.Events), err, tc.want)
		}
	}
}

func TestAnEventIsValidAndPlainWhateverItIsAbout(t *testing.T) {
	a := newAPI()
	longest := strings.Repeat("a.", 126) + "a"
	if err := a.Executor().Events.Raise(t.Context(), about(longest, "a user's \x1b[2J text")); err != nil {
		t.Fatal(err)
	}
	if faults := validation.IsDNS1123Subdomain(a.Events[0].Name); len(faults) > 0 || strings.Contains(a.Events[0].Message, "\x1b") {
		t.Errorf("the name has the faults %v, and the message is %q", faults, a.Events[0].Message)
	}
}

func TestRaiseSomeCallsOnlyForWhatIsNotRaisedYet(t *testing.T) {
	a := newAPI()
	recorder := a.Executor().Events
	all := []events.Event{about("a", "hello"), about("b", "hello"), about("c", "hello")}
	a.Before = func(reservingtest.Write) error {
		a.Before = nil
		return errors.New("the API server is busy")
	}
	for i, want := range [][]string{{"a", "b"}, {"a", "c"}, nil} {
		a.Calls = nil
		err := recorder.RaiseSome(t.Context(), "scope", all, 2)
		var got []string
		for _, call := range a.Calls {
			got = append(got, call.Name)
		}
		if !slices.Equal(got, want) || (err != nil) != (i == 0) {
			t.Errorf("call %d asked for %v with the error %v, want %v", i+1, got, err, want)
		}
	}
}
