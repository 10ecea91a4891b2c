package top

import (
	"fmt"
	"math"
	"strings"
)

// gauge compares use with booking. It covers only the cards on which both are known.
type gauge struct {
	usedMiB, bookedMiB float64
	// overrun is set if some use above a booking is not on loan.
	overrun bool
}

// add compares a pod of a shared claim with its own part of the booking.
func (g *gauge) add(c Card) {
	if c.BookedMiB == nil || c.UsedMiB == nil {
		return
	}
	used := float64(*c.UsedMiB)
	booked := float64(*c.BookedMiB) * c.ownPart()
	g.usedMiB += used
	g.bookedMiB += booked
	if c.isOver() || (used > booked && c.LoanMiB == 0) {
		g.overrun = true
	}
}

func (f Figures) isOver() bool { return f.OverMiB != nil && *f.OverMiB > 0 }

// bar draws the use within the booking as #, and the rest of the booking as dots. Use above the booking
// is + if it is all on loan, and otherwise !. It shows as empty or full only what is exactly so.
func (t Total) bar() string {
	const width = 12
	g := t.gauge
	if g.bookedMiB == 0 {
		return unknownCell
	}
	filled := width
	if g.usedMiB != g.bookedMiB {
		part := min(g.usedMiB, g.bookedMiB) / max(g.usedMiB, g.bookedMiB)
		filled = min(int(math.Ceil(part*width)), width-1)
	}
	rest := "!"
	switch {
	case g.usedMiB <= g.bookedMiB:
		rest = "."
	case !g.overrun:
		rest = "+"
	}
	return fmt.Sprintf("[%s%s] %.0f%%", strings.Repeat("#", filled), strings.Repeat(rest, width-filled), 100*g.usedMiB/g.bookedMiB)
}
