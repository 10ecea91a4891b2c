package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestOnlyAYesConfirmsACleanup(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, " YES\r\n": true, "\n": false, "": false, "no\n": false, "yes please\n": false} {
		var out strings.Builder
		err := confirmCleanup(strings.NewReader(answer), &out, []string{"a", "b"})
		if (err == nil) != want || !strings.Contains(out.String(), "from 2 nodes: a, b.") {
			t.Errorf("the answer %q gives %v, after %q", answer, err, &out)
		}
	}
}

func TestOnlyAYesConfirmsAPlan(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, "n\n": false, "": false} {
		if err := awaitYes(t.Context(), strings.NewReader(answer), io.Discard); (err == nil) != want {
			t.Errorf("the answer %q gives %v", answer, err)
		}
	}
	silent, typist := io.Pipe()
	defer func() { _ = typist.Close() }()
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if err := awaitYes(interrupted, silent, io.Discard); !errors.Is(err, context.Canceled) {
		t.Errorf("Ctrl-C at the question gives %v", err)
	}
}
