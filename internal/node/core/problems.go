package core

import (
	"maps"
	"slices"
)

// This file is the one home of a node's problems. Each part of the proxy reports here what needs an
// admin's attention. The log, the metric, status and the Node's summary all read [Snapshot.Problems].

// ProblemID is the same for as long as a problem lasts, even if its text changes.
type ProblemID struct {
	subject, text string
	// serial tells urgent problems apart, and is 0 for any other.
	serial int
}

// IsUrgent reports whether the problem came from [Core.SetUrgentProblem].
func (id ProblemID) IsUrgent() bool { return id.serial > 0 }

// Replaces reports whether both are urgent problems of one subject, which has thus not been mended in between.
func (id ProblemID) Replaces(earlier ProblemID) bool {
	return id.IsUrgent() && earlier.IsUrgent() && id.subject == earlier.subject
}

// problem is what is wrong with one subject.
type problem struct {
	id   ProblemID
	text string
}

// SetProblem records what is wrong with a subject, with the cause and the fix. Another text is
// another problem. Nil clears it.
func (c *Core) SetProblem(subject string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.clearProblem(subject)
		return
	}
	c.setProblem(problem{id: ProblemID{subject: subject, text: err.Error()}, text: err.Error()})
}

// SetChangingProblem is [Core.SetProblem] for a text that changes while the problem lasts, because it
// has a figure or the latest error in it. That is still one problem, which is logged once.
func (c *Core) SetChangingProblem(subject string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.clearProblem(subject)
		return
	}
	c.setProblem(problem{id: ProblemID{subject: subject}, text: err.Error()})
}

// SetUrgentProblem is [Core.SetProblem] for the outcome of an admin's own act, such as a bad edit. That
// will not pass by itself, so it is logged at once, and again each time that it is set.
func (c *Core) SetUrgentProblem(subject, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.urgentProblems++
	c.setProblem(problem{id: ProblemID{subject: subject, text: text, serial: c.urgentProblems}, text: text})
}

func (c *Core) setProblem(p problem) {
	before, had := c.problems[p.id.subject]
	c.problems[p.id.subject] = p
	if !had || before.id != p.id {
		c.announce()
	}
}

func (c *Core) clearProblem(subject string) {
	if _, had := c.problems[subject]; had {
		delete(c.problems, subject)
		c.announce()
	}
}

// addProblems gives a snapshot the problems that were reported, and those that follow from the state.
func (c *Core) addProblems(snap *Snapshot) {
	snap.ProblemsByID = map[ProblemID]string{}
	for _, p := range c.problems {
		snap.ProblemsByID[p.id] = p.text
	}
	texts := slices.Concat(c.layout.Problems, snap.Faults, c.limitProblems())
	for _, fault := range snap.DriverFaults {
		texts = append(texts, fault.Error())
	}
	for _, fault := range c.dra.replyFaults {
		texts = append(texts, fault.Error())
	}
	snap.AddProblems(texts...)
}

// AddProblems is for the caller of [Core.Snapshot], before it passes the snapshot on.
func (s *Snapshot) AddProblems(texts ...string) {
	for _, text := range texts {
		s.ProblemsByID[ProblemID{text: text}] = text
	}
	s.Problems = slices.Compact(slices.Sorted(maps.Values(s.ProblemsByID)))
}
