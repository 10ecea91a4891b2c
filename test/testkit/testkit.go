// Package testkit has what tests in several packages need.
package testkit

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds a wait for an event. It is only ever used up by a failing test.
const Patience = 30 * time.Second

// Context ends with the test, or when patience runs out.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Dir returns a temporary directory whose path is short enough for Unix sockets.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "sp")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Log collects output, and lets a test wait for a text in it.
type Log struct {
	mu      sync.Mutex
	text    strings.Builder
	written chan struct{}
}

// NewLog returns a log that is printed if the test fails.
func NewLog(t testing.TB) *Log {
	l := &Log{written: make(chan struct{})}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log:\n%s", l)
		}
	})
	return l
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.written)
	l.written = make(chan struct{})
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await returns the first line that has the text.
func (l *Log) Await(t testing.TB, text string) string {
	t.Helper()
	for ctx := Context(t); ; {
		l.mu.Lock()
		all, written := l.text.String(), l.written
		l.mu.Unlock()
		for line := range strings.Lines(all) {
			if strings.Contains(line, text) {
				return line
			}
		}
		select {
		case <-written:
		case <-ctx.Done():
			t.Fatalf("the log never said %q", text)
		}
	}
}
