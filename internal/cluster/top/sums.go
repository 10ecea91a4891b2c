package top

import "math"

// sum adds up the parts of a figure, of which some may be unknown.
type sum struct {
	value                float64
	anyKnown, anyUnknown bool
}

// addPart takes nil for a part that is unknown.
func addPart[T int64 | float64](s *sum, part *T, weight float64) {
	if part == nil {
		s.anyUnknown = true
		return
	}
	s.anyKnown = true
	s.value += float64(*part) * weight
}

// whole is nil if no part is known.
func (s sum) whole() *int64 {
	if !s.anyKnown {
		return nil
	}
	return new(int64(math.Round(s.value)))
}

// noteIn adds the sum's key to those that are incomplete, if it is.
func (s sum) noteIn(t *Total, key string) {
	if s.anyKnown && s.anyUnknown {
		t.Incomplete = append(t.Incomplete, key)
	}
}

// tally adds up the figures of cards.
type tally struct {
	share, booked, used, peak, over sum
	loanMiB                         float64
	gauge                           gauge
}

// add counts only that part of the figures that the pods of a claim have together. The gauge always takes the pod's own part.
func (t *tally) add(c Card, part float64) {
	addPart(&t.share, c.Share, part)
	addPart(&t.booked, c.BookedMiB, part)
	addPart(&t.used, c.UsedMiB, 1)
	addPart(&t.peak, c.PeakMiB, 1)
	addPart(&t.over, c.OverMiB, 1)
	t.loanMiB += float64(c.LoanMiB) * part
	t.gauge.add(c)
}

// ownPart is the pod's part of the booking, which is below 1 for a shared claim.
func (c Card) ownPart() float64 { return 1 / float64(max(c.SharedBy, 1)) }

func (t tally) total() Total {
	total := Total{
		Figures: Figures{
			BookedMiB: t.booked.whole(),
			UsedMiB:   t.used.whole(),
			PeakMiB:   t.peak.whole(),
			LoanMiB:   int64(math.Round(t.loanMiB)),
			OverMiB:   t.over.whole(),
		},
		gauge: t.gauge,
	}
	if t.share.anyKnown {
		total.Share = new(math.Round(t.share.value*1e6) / 1e6) // a sum of floats has stray digits
	}
	t.share.noteIn(&total, keyShare)
	t.booked.noteIn(&total, keyBooked)
	t.used.noteIn(&total, keyUsed)
	t.peak.noteIn(&total, keyPeak)
	t.over.noteIn(&total, keyOver)
	return total
}

// total is that of the card alone.
func (c Card) total() Total {
	var alone tally
	alone.add(c, 1)
	return alone.total()
}

// byNamespace takes pods that are sorted by namespace.
func byNamespace(pods []Pod) (namespaces []Namespace) {
	for len(pods) > 0 {
		end := 1
		for end < len(pods) && pods[end].Namespace == pods[0].Namespace {
			end++
		}
		namespaces = append(namespaces, sumUp(pods[:end]))
		pods = pods[end:]
	}
	return namespaces
}

// sumUp takes the pods of one namespace.
func sumUp(pods []Pod) Namespace {
	n := Namespace{Name: pods[0].Namespace, Pods: len(pods)}
	var all tally
	var idlePods sum
	for _, p := range pods {
		if p.Unknown != nil {
			n.UnknownPods++
			all.add(Card{}, 1)
		}
		if p.SharedBy > 1 {
			n.sharingPods++
		}
		for _, c := range p.Cards {
			all.add(c, c.ownPart())
		}
		switch p.Activity {
		case idle:
			idlePods.value++
			idlePods.anyKnown = true
		case active:
			idlePods.anyKnown = true
		case unknownActivity:
			idlePods.anyUnknown = true
		}
	}
	n.Total = all.total()
	n.IdlePods = idlePods.whole()
	idlePods.noteIn(&n.Total, keyIdlePods)
	return n
}
